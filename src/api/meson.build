library_lib = static_library(
  'library',
  files('open.c', 'run.c'),
  c_args: strict,
  dependencies: [trace_dep, supervisor_dep],
)
library_dep = declare_dependency(link_with: library_lib, dependencies: [trace_dep, supervisor_dep])

symbols = meson.current_source_dir() / 'libmemtick.map'
libmemtick = shared_library(
  'memtick',
  'public.c',
  c_args: strict,
  dependencies: [library_dep, names_dep],
  link_args: ['-Wl,--version-script=' + symbols, '-Wl,--undefined=memtick_next'],
  link_depends: symbols,
  version: '1.0.0',
  install: true,
)
install_headers('../../include/memtick/batches.h', '../../include/memtick/memtick.h', subdir: 'memtick')
import('pkgconfig').generate(
  name: 'memtick',
  description: 'Reads a memory trace or a live run',
  libraries: ['-L${libdir}', '-lmemtick'],
)
