sources += files('on_gpu.c')
