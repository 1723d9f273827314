# run.sh sets up the build that these need.
if cc.get_id() != 'clang' or 'address' not in get_option('b_sanitize')
  subdir_done()
endif

foreach name : ['run', 'check', 'case', 'npy', 'ptx']
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    'launch.c',
    'mutate.c',
    dependencies: core_dependency,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
