library_lib = static_library(
  'library',
  files('open.c'),
  c_args: strict,
  dependencies: trace_dep,
)
library_dep = declare_dependency(link_with: library_lib, dependencies: trace_dep)
