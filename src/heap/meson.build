heap_lib = static_library(
  'heap',
  files('accesses.c', 'feed.c', 'flame.c', 'folded.c', 'memprof.c', 'model.c', 'pprof.c', 'sites.c'),
  c_args: strict,
  dependencies: names_dep,
)
heap_dep = declare_dependency(link_with: heap_lib, dependencies: names_dep)
