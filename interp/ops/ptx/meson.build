sources += files('conversions.c', 'instructions.c', 'parse.c', 'registers.c')
