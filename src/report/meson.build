report_lib = static_library(
  'report',
  files('census.c', 'events.c', 'shares.c'),
  c_args: strict,
  dependencies: library_dep,
)
report_dep = declare_dependency(link_with: report_lib, dependencies: library_dep)
