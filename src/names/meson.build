names_parts = [base_dep, elf_dep, store_dep, dw, elf, threads, xxhash, zstd, dependency('liblzma'), dependency('libdeflate')]
names_lib = static_library(
  'names',
  files(
    'allocations.c',
    'binary.c',
    'blocks.c',
    'code.c',
    'data.c',
    'inflate.c',
    'jit.c',
    'lent_files.c',
    'lines.c',
    'mappings.c',
    'names.c',
    'objects.c',
    'page_hints.c',
    'ranges.c',
    'read_ahead.c',
    'rust.c',
    'symbols.c',
    'texts.c',
    'variables.c',
  ),
  c_args: strict,
  dependencies: names_parts,
)
names_dep = declare_dependency(link_with: names_lib, dependencies: names_parts)
