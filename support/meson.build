sources += files(
  'arena.c',
  'diagnostic.c',
  'element.c',
  'file.c',
  'number.c',
  'table.c',
)
