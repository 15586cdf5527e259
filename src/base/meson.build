base_lib = static_library(
  'base',
  files('error.c', 'int_map.c', 'memory.c', 'safe_text.c', 'size.c', 'sort.c', 'stb_ds.c', 'threads.c'),
  c_args: strict,
  include_directories: includes,
  dependencies: stb,
)
base_dep = declare_dependency(link_with: base_lib, include_directories: includes, dependencies: stb)
