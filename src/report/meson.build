report_lib = static_library(
  'report',
  files('census.c'),
  c_args: strict,
  dependencies: library_dep,
)
report_dep = declare_dependency(link_with: report_lib, dependencies: library_dep)
