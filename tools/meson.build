sources += files(
  'emit.c',
  'job.c',
  'journal.c',
  'kernel.c',
  'line_pool.c',
  'options.c',
  'progress.c',
  'range_map.c',
  'record.c',
  'report.c',
  'run.c',
  'session.c',
  'tensor.c',
)

subdir('case')
subdir('check')
subdir('debug')
subdir('diff')
subdir('gpu')
subdir('trace')
