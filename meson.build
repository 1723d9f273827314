project(
  'tilesim',
  'c',
  version: '0.1.0',
  meson_version: '>= 1.3',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
# Every tier must give the same bits, so nothing may be fused unless the code says so.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTILESIM_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-strict-aliasing',
  '-fno-trapping-math',
  '-Wshadow',
  '-Werror=switch', # a new family of ops must not be passed over
  cc.get_supported_arguments('-Wno-pass-failed'),
  '-Wno-missing-field-initializers',
  language: 'c',
)

dependencies = [cc.find_library('m'), cc.find_library('dl', required: false), dependency('threads')]
missing = {'names': [], 'apt': [], 'conda': []}
foreach name, packages : {
  'openmp': ['libomp-dev', 'llvm-openmp'], # gcc has its own
  'sleef': ['libsleef-dev', 'sleef'],
  'jansson': ['libjansson-dev', 'jansson'],
  'libedit': ['libedit-dev', 'libedit'],
}
  found = dependency(name, required: false)
  dependencies += found
  if not found.found()
    missing = {'names': missing['names'] + name, 'apt': missing['apt'] + packages[0], 'conda': missing['conda'] + packages[1]}
  endif
endforeach
if missing['names'].length() > 0
  error(
    'tilesim needs @0@. Try `apt install pkg-config @1@`, or `conda install -c conda-forge pkg-config @2@`.'.format(
      ', '.join(missing['names']),
      ' '.join(missing['apt']),
      ' '.join(missing['conda']),
    ),
  )
endif

root = include_directories('.')
library_options = {'include_directories': root, 'dependencies': dependencies, 'gnu_symbol_visibility': 'hidden'}

sources = []
subdir('support')
subdir('ir')
subdir('cpu')
subdir('ptx')
subdir('interp')
subdir('gpu')
subdir('session')
subdir('tools')
sources += files('api/adapter.c', 'api/error.c', 'api/launch.c', 'api/session.c')
command_sources = files('cli/command.c', 'cli/usage.c')

core = static_library('core', sources, link_whole: tiers, pic: true, kwargs: library_options)
core_dependency = declare_dependency(link_with: core, include_directories: root, dependencies: dependencies)

is_for_python = get_option('python')
command = executable('tilesim', command_sources, 'cli/main.c', dependencies: core_dependency, install: not is_for_python)
if is_for_python
  subdir('python')
else
  tilesim = shared_library(
    'tilesim',
    link_whole: core,
    link_args: '-Wl,--version-script=' + meson.project_source_root() / 'api/exports.map',
    link_depends: 'api/exports.map',
    version: meson.project_version(),
    install: true,
    kwargs: library_options,
  )
  install_headers('include/tilesim.h')
  import('pkgconfig').generate(tilesim, description: 'Runs Triton kernels on the CPU')
endif
executable('add', 'examples/add.c', include_directories: 'include', dependencies: core_dependency, build_by_default: false)
subdir('tests/c')
subdir('tests/fuzz')
