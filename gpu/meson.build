sources += files(
  'axis_info.c',
  'combine.c',
  'compile.c',
  'control.c',
  'dot.c',
  'driver.c',
  'elementwise.c',
  'exchange.c',
  'generate.c',
  'layout.c',
  'memory.c',
  'prefetch.c',
  'ptx.c',
  'reports.c',
  'shapes.c',
  'text.c',
  'values.c',
)

# Each file of device code becomes a string, which the generator puts before the kernel.
foreach name : ['numbers', 'block', 'tensor_cores']
  sources += custom_target(
    input: 'device' / name + '.cuh',
    output: name + '_text.c',
    command: ['sh', files('embed.sh'), 'GPU_' + name.to_upper(), '@INPUT@'],
    capture: true,
  )
endforeach
