sources += files('triton_compiler.c')
