cachesim_avx2 = static_library(
  'cachesim_avx2',
  files('descend.c', 'merge_fetches.c', 'note_fetches.c', 'probe.c', 'settle.c', 'step.c'),
  c_args: [strict, '-DFOR_AVX2', '-mavx2', '-mbmi', '-mbmi2'],
  dependencies: base_dep,
)
cachesim_avx512 = static_library(
  'cachesim_avx512',
  files('bulk_drain.c', 'bulk_pages.c', 'bulk_sets.c'),
  c_args: [strict, '-DFOR_AVX2', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-fno-tree-vectorize', '-mbmi', '-mbmi2'],
  dependencies: base_dep,
)
cachesim_lib = static_library(
  'cachesim',
  files(
    'bulk.c',
    'cache.c',
    'coherence.c',
    'config.c',
    'config_tree.c',
    'core.c',
    'descend.c',
    'directory.c',
    'geometry.c',
    'lent_code.c',
    'lru_stack.c',
    'machine.c',
    'outer.c',
    'recent.c',
    'reuse.c',
    'settle.c',
    'sorted.c',
    'step.c',
  ),
  c_args: strict,
  link_whole: [cachesim_avx2, cachesim_avx512],
  dependencies: base_dep,
)
cachesim_dep = declare_dependency(link_with: cachesim_lib, dependencies: base_dep)
