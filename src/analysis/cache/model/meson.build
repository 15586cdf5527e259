# Without the last flag, gcc takes the higher of two LRU times in vector registers, which is slower.
cachesim_avx2 = static_library(
  'cachesim_avx2',
  files('second_level.c', 'probe.c', 'outer_levels.c', 'splice.c', 'step.c'),
  c_args: [strict, '-DFOR_AVX2', '-mavx2', '-mbmi', '-mbmi2', '-mprfchw', cc.get_supported_arguments('-mno-stv')],
  dependencies: base_dep,
)
cachesim_lib = static_library(
  'cachesim',
  files(
    'cache.c',
    'config.c',
    'config_tree.c',
    'core.c',
    'second_level.c',
    'directory.c',
    'geometry.c',
    'lru_stack.c',
    'machine.c',
    'outer.c',
    'queues.c',
    'recent.c',
    'reuse.c',
    'outer_levels.c',
    'step.c',
  ),
  c_args: strict,
  link_whole: cachesim_avx2,
  dependencies: base_dep,
)
cachesim_dep = declare_dependency(link_with: cachesim_lib, dependencies: base_dep)
