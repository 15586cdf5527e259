check_parts = [base_dep, names_dep, translate_dep, xxhash]
check_lib = static_library(
  'check',
  files(
    'checker.c',
    'code_map.c',
    'coverage.c',
    'finding.c',
    'leak_kinds.c',
    'processes.c',
    'report.c',
    'suppression_file.c',
    'suppressions.c',
    'text.c',
    'xml.c',
  ),
  c_args: strict,
  dependencies: check_parts,
)
check_dep = declare_dependency(link_with: check_lib, dependencies: check_parts)
