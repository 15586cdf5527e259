names_parts = [arch_dep, debuginfo_dep]
names_lib = static_library(
  'names',
  files(
    'allocations.c',
    'blocks.c',
    'code.c',
    'data.c',
    'jit.c',
    'mappings.c',
    'names.c',
    'objects.c',
    'page_hints.c',
    'ranges.c',
    'read_ahead.c',
  ),
  c_args: strict,
  dependencies: names_parts,
)
names_dep = declare_dependency(link_with: names_lib, dependencies: names_parts)
