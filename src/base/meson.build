# stb_ds indexes past arrays of a declared size, on purpose.
stb_lib = static_library(
  'stb_ds',
  'stb_ds.c',
  c_args: '-fno-sanitize=undefined',
  include_directories: includes,
  dependencies: stb,
)
base_lib = static_library(
  'base',
  files(
    'buffer.c',
    'error.c',
    'exit.c',
    'int_map.c',
    'memory.c',
    'page_ring.c',
    'priority_queue.c',
    'safe_text.c',
    'size.c',
    'sort.c',
    'terminal.c',
    'threads.c',
  ),
  c_args: strict,
  link_whole: stb_lib,
  include_directories: includes,
  dependencies: stb,
)
base_dep = declare_dependency(link_with: base_lib, include_directories: includes, dependencies: stb)
