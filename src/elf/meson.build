elf_lib = static_library(
  'elfmodule',
  files('frame_records.c', 'frames.c', 'functions.c', 'libraries.c', 'module.c', 'sections.c', 'seeds.c', 'spelling.c', 'symbols.c'),
  c_args: strict,
  dependencies: [arch_dep, dw, elf, threads, xxhash, iberty],
)
elf_dep = declare_dependency(link_with: elf_lib, dependencies: [arch_dep, dw, elf, threads, xxhash, iberty])
