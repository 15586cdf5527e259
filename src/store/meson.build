store_lib = static_library(
  'store',
  files(
    'entries.c',
    'hashes.c',
    'store.c',
  ),
  c_args: strict,
  dependencies: [base_dep, xxhash],
)
store_dep = declare_dependency(link_with: store_lib, dependencies: [base_dep, xxhash])
