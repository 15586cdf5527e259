cachesim_wide = static_library(
  'cachesim_wide',
  files('second_level.c', 'probe.c', 'outer_levels.c', 'splice.c', 'step.c'),
  c_args: [strict, '-DFOR_WIDE_VECTORS', wide_vector_flags],
  dependencies: base_dep,
)
cachesim_lib = static_library(
  'cachesim',
  files(
    'cache.c',
    'config.c',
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
  link_whole: cachesim_wide,
  dependencies: base_dep,
)
cachesim_dep = declare_dependency(link_with: cachesim_lib, dependencies: base_dep)
