sources += files(
  'verb.c',
)
