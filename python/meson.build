python = import('python').find_installation(pure: false)
python.extension_module(
  '_core',
  'core.c',
  'launches.c',
  'unwritten.c',
  command_sources,
  dependencies: core_dependency,
  limited_api: '3.10',
  link_args: '-Wl,--exclude-libs,ALL',
  subdir: 'tilesim',
  install: true,
)
install_subdir('tilesim', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
