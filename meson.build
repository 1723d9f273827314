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
  cc.get_supported_arguments('-Wno-pass-failed'),
  '-Wno-missing-field-initializers',
  language: 'c',
)

dependencies = [cc.find_library('m'), dependency('threads')]
foreach name, packages : {
  'openmp': ['libomp-dev (with clang)', 'llvm-openmp'],
  'sleef': ['libsleef-dev', 'sleef'],
  'jansson': ['libjansson-dev', 'jansson'],
}
  found = dependency(name, required: false)
  if not found.found()
    error('tilesim needs @0@. Install pkg-config and @1@ with apt, or @2@ from conda-forge.'.format(name, packages[0], packages[1]))
  endif
  dependencies += found
endforeach

root = include_directories('.')
library_options = {'include_directories': root, 'dependencies': dependencies, 'gnu_symbol_visibility': 'hidden'}

sources = []
subdir('support')
subdir('ir')
subdir('cpu')
subdir('interp')
subdir('gpu')
subdir('tools')
sources += files('api/error.c', 'api/launch.c', 'api/session.c')
command_sources = files('cli/command.c', 'cli/usage.c')

core = static_library('core', sources, link_whole: tiers, pic: true, kwargs: library_options)
core_dependency = declare_dependency(link_with: core, include_directories: root, dependencies: dependencies)

is_for_python = get_option('python')
command = executable('tilesim', command_sources, 'cli/main.c', dependencies: core_dependency, install: not is_for_python)
if is_for_python
  subdir('python')
else
  tilesim = shared_library('tilesim', link_whole: core, version: meson.project_version(), install: true, kwargs: library_options)
  install_headers('include/tilesim.h')
  import('pkgconfig').generate(tilesim, description: 'Runs Triton kernels on the CPU')
endif
subdir('tests/c')
subdir('tests/fuzz')
