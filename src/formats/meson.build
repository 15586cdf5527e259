syscall_names = custom_target(
  output: 'syscall_names.inc',
  command: [find_program('list-syscalls'), cc.cmd_array()],
  capture: true,
)

formats_lib = static_library(
  'formats',
  files(
    'bolt.c',
    'bolt_names.c',
    'champsim.c',
    'drmemtrace.c',
    'happenings.c',
    'import.c',
    'import_log.c',
    'instruction.c',
    'line_reader.c',
    'perfetto.c',
    'rows.c',
    'text_rows.c',
  ),
  syscall_names,
  c_args: strict,
  dependencies: [jansson, names_dep, trace_dep, zydis],
)
formats_dep = declare_dependency(link_with: formats_lib, dependencies: [jansson, names_dep, trace_dep, zydis])
