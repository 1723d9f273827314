sources += files('registers.c')
