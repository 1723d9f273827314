sources += files(
  'checker.c',
  'conflicts.c',
  'facts.c',
  'hints.c',
  'ordering.c',
  'sarif.c',
  'sinks.c',
  'sources.c',
  'taint.c',
  'verb.c',
  'views.c',
)
