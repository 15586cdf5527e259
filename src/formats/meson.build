syscall_names = custom_target(
  output: 'syscall_names.inc',
  command: [find_program('list-syscalls'), cc.cmd_array()],
  capture: true,
)

formats_lib = static_library(
  'formats',
  files('happenings.c', 'rows.c'),
  syscall_names,
  c_args: strict,
  dependencies: trace_dep,
)
formats_dep = declare_dependency(link_with: formats_lib, dependencies: trace_dep)
