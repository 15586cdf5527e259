library_lib = static_library(
  'library',
  files('open.c', 'run.c'),
  c_args: strict,
  dependencies: [formats_dep, host_dep],
)
library_dep = declare_dependency(link_with: library_lib, dependencies: [formats_dep, host_dep])
