heap_lib = static_library(
  'heap',
  files('accesses.c', 'feed.c', 'memprof.c', 'model.c', 'sites.c'),
  c_args: strict,
  dependencies: names_dep,
)
heap_dep = declare_dependency(link_with: heap_lib, dependencies: names_dep)
