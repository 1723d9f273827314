sources += files('log.c', 'on_gpu.c')
