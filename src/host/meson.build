host_dependencies = [base_dep, elf_dep, names_dep, store_dep, threads, translate_dep, xxhash]
host_lib = static_library(
  'host',
  files(
    '../store/image.c',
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
  c_args: strict,
  include_directories: include_directories('../translate'),
  dependencies: host_dependencies,
)
host_dep = declare_dependency(link_with: host_lib, dependencies: host_dependencies)
