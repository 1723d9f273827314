sources += files('on_model.c', 'own_code.c', 'profile.c', 'triton_code.c', 'triton_compiler.c')
