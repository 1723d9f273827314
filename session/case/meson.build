sources += files(
  'arguments.c',
  'case_read.c',
  'case_write.c',
  'npy.c',
  'stored_types.c',
)
