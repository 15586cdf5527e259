stats_lib = static_library(
  'stats',
  files('statistics.c', 'events.c', 'shares.c'),
  c_args: strict,
  dependencies: library_dep,
)
stats_dep = declare_dependency(link_with: stats_lib, dependencies: library_dep)
