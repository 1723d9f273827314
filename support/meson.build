sources += files(
  'arena.c',
  'diagnostic.c',
  'element.c',
  'file.c',
  'line_pool.c',
  'number.c',
  'os.c',
  'range_map.c',
  'table.c',
  'targets.c',
)
