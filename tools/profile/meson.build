sources += files('report.c', 'verb.c')
