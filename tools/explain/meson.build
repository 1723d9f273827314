sources += files('exact.c', 'replay.c', 'sources.c', 'wide.c', 'wide_memory.c')
