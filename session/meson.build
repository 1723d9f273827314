sources += files(
  'baseline.c',
  'coverage.c',
  'executor.c',
  'findings.c',
  'journal.c',
  'kernel.c',
  'launch.c',
  'options.c',
  'outputs.c',
  'progress.c',
  'report.c',
  'session.c',
  'tensor.c',
)

subdir('case')
subdir('gpu')
subdir('model')
