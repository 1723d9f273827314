check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

harness = static_library('harness', 'harness.c', dependencies: [check, core_dependency])
# Each test_NAME.c is a program of its own.
names = run_command('sh', '-c', 'cd "$0" && ls test_*.c', meson.current_source_dir(), check: true).stdout().split()
foreach name : names
  program = executable(name.split('.')[0], name, link_with: harness, dependencies: [check, core_dependency])
  test(name.split('.')[0], program, workdir: meson.project_source_root(), timeout: 600)
endforeach
