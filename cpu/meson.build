sources += files(
  'lanes.c',
  'libdevice.c',
  'select.c',
  'special.c',
)

tier_sources = files(
  'tier_combiners.c',
  'tier_dots.c',
  'tier_elementwise.c',
  'tier_exponentials.c',
  'tier_fill.c',
  'tier_fused.c',
  'tier_math.c',
  'tier_rows.c',
  'tier_scattered.c',
  'tier_shapes.c',
  'tier_tensor_cores.c',
)

tier_flags = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512']
  tier_flags += {'avx2': avx2, 'avx512': avx2 + avx512}
elif host_machine.cpu_family() == 'aarch64'
  tier_flags += {'neon': ['-DHAS_NEON']}
endif

tiers = []
foreach tier, flags : tier_flags
  tiers += static_library(
    tier,
    tier_sources,
    c_args: ['-DTIER=' + tier] + flags,
    pic: true,
    kwargs: library_options,
  )
endforeach
