debuginfo_parts = [elf_dep, store_dep, zstd, dependency('liblzma'), dependency('libdeflate')]
debuginfo_lib = static_library(
  'debuginfo',
  files('binary.c', 'inflate.c', 'lent_files.c', 'lines.c', 'symbols.c', 'texts.c', 'variables.c'),
  c_args: strict,
  dependencies: debuginfo_parts,
)
debuginfo_dep = declare_dependency(link_with: debuginfo_lib, dependencies: debuginfo_parts)
