sources += files(
  'executor.c',
  'journal.c',
  'kernel.c',
  'launch.c',
  'options.c',
  'progress.c',
  'report.c',
  'session.c',
  'tensor.c',
)

subdir('case')
subdir('gpu')
subdir('model')
