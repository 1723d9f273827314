sources += files(
  '../cpu/approximate_tables.c',
  'atomics.c',
  'block.c',
  'compute.c',
  'contract.c',
  'convert.c',
  'copies.c',
  'decode.c',
  'floats.c',
  'integers.c',
  'launch.c',
  'link.c',
  'matrices.c',
  'mbarriers.c',
  'memory.c',
  'messages.c',
  'parse_body.c',
  'parse_module.c',
  'paths.c',
  'scan.c',
  'tensor_maps.c',
  'traffic.c',
  'warps.c',
  'wgmma_waits.c',
)

foreach tier, flags : tier_flags
  tiers += static_library('ptx_' + tier, 'tier_loops.c', c_args: ['-DTIER=' + tier] + flags, pic: true, kwargs: library_options)
endforeach
