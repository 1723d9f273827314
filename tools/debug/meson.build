libedit = dependency('libedit', required: false)
if not libedit.found()
  error('tilesim needs libedit. Install pkg-config and libedit-dev with apt, or libedit from conda-forge.')
endif
dependencies += libedit
library_options += {'dependencies': dependencies}

sources += files(
  'array.c',
  'commands.c',
  'expression.c',
  'history.c',
  'inspect.c',
  'motion.c',
  'places.c',
  'prompt.c',
  'show.c',
  'statements.c',
  'traps.c',
  'verb.c',
  'why.c',
)
