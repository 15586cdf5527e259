# Every build can read every architecture's traces.
arch_parts = [base_dep, threads, zydis]
decoder_sources = files('x86_64/decode.c', 'x86_64/effects.c')
arch_lib = static_library(
  'arch',
  files('architectures.c', 'x86_64/architecture.c', 'x86_64/assembler.c'),
  decoder_sources,
  c_args: strict,
  dependencies: arch_parts,
)
arch_dep = declare_dependency(link_with: arch_lib, dependencies: arch_parts)

# The build's own folder lists what it adds to each layer above.
subdir(native_folder)
