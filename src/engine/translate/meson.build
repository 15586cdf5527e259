translator_sources = x86_sources + files(
  'discover.c',
  'flow.c',
  'guess.c',
  'plan.c',
  'translate.c',
)

# Images are keyed by the text of all that shapes them, so a changed translator never meets an old image.
engine_version = custom_target(
  'engine_version',
  input: translator_sources + x86_headers + abi_headers + ir_headers,
  output: 'engine_version.h',
  command: [find_program('engine-version'), '@INPUT@'],
  capture: true,
)

translate_lib = static_library(
  'translate',
  translator_sources,
  c_args: strict,
  dependencies: [base_dep, elf_dep, zydis],
)
translate_dep = declare_dependency(
  link_with: translate_lib,
  sources: engine_version,
  dependencies: [base_dep, elf_dep, zydis],
)
