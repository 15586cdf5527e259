supervisor_parts = [debuginfo_dep, store_dep, threads, translate_dep, xxhash]
supervisor_lib = static_library(
  'supervisor',
  files(
    'allocator_table.c',
    'allocators.c',
    'attach.c',
    'carried.c',
    'check.c',
    'code.c',
    'debug_files.c',
    'hooks.c',
    'modules.c',
    'notices.c',
    'pieces.c',
    'prepare.c',
    'program.c',
    'requests.c',
    'run.c',
    'session.c',
    'signals.c',
    'tasks.c',
  ),
  '../translate/image.c',
  include_directories: include_directories('../translate'),
  c_args: strict,
  dependencies: supervisor_parts,
)
supervisor_dep = declare_dependency(link_with: supervisor_lib, dependencies: supervisor_parts)
