sources += files(
  'blocks.c',
  'heap.c',
  'outline.c',
  'page.c',
  'recorder.c',
  'replay.c',
  'tensors.c',
  'traffic.c',
  'verb.c',
)

sources += custom_target(
  input: ['embed.py', 'page/page.html'],
  output: 'page_text.c',
  depend_files: files(
    'page/app.js',
    'page/data.js',
    'page/findings.js',
    'page/format.js',
    'page/layouts.js',
    'page/map.js',
    'page/page.css',
    'page/panels.css',
    'page/programs.js',
    'page/source.js',
    'page/tensors.js',
    'page/variables.js',
  ),
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'],
)
