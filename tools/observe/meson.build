sources += files('formula.c', 'observer.c', 'parts.c', 'shadows.c', 'snapshot.c', 'write_log.c')
