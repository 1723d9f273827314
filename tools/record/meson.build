sources += files('verb.c')
