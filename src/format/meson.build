format_parts = [base_dep, xxhash]
format_lib = static_library(
  'format',
  files('bundle.c', 'container.c', 'descriptor.c'),
  c_args: strict,
  dependencies: format_parts,
)
format_dep = declare_dependency(link_with: format_lib, dependencies: format_parts)
