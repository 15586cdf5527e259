library_parts = [names_dep, trace_dep]
library_sources = files('naming.c', 'open.c')
if has_engine
  library_parts += supervisor_dep
  library_sources += files('run.c')
else
  library_sources += files('../engine/supervisor/allocator_table.c', 'no_engine.c')
endif
library_lib = static_library('library', library_sources, c_args: strict, dependencies: library_parts)
library_dep = declare_dependency(link_with: library_lib, dependencies: library_parts)

symbols = meson.current_source_dir() / 'libmemtick.map'
libmemtick = shared_library(
  'memtick',
  link_whole: library_lib,
  dependencies: library_parts,
  link_args: ['-Wl,--version-script=' + symbols, '-Wl,--undefined=memtick_next'],
  link_depends: symbols,
  version: '1.1.0',
  install: true,
)
install_headers('../../include/memtick/batches.h', '../../include/memtick/memtick.h', subdir: 'memtick')
import('pkgconfig').generate(
  name: 'memtick',
  description: 'Reads a memory trace or a live run',
  libraries: ['-L${libdir}', '-lmemtick'],
)
