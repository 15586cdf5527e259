translator_sources = native_translate + files(
  'derive.c',
  'discover.c',
  'flow.c',
  'guess.c',
  'plan.c',
  'translate.c',
)

# Images are keyed by the text of all that shapes them, so a changed translator never meets an old image.
engine_version = custom_target(
  'engine_version',
  input: [translator_sources, native_translator_parts, decoder_sources, abi_headers, ir_headers, 'graph.h'],
  output: 'engine_version.h',
  command: [find_program('engine-version'), '@INPUT@'],
  capture: true,
)

translate_lib = static_library(
  'translate',
  translator_sources,
  c_args: strict,
  dependencies: [arch_dep, elf_dep, format_dep],
)
translate_dep = declare_dependency(
  link_with: translate_lib,
  sources: engine_version,
  dependencies: [arch_dep, elf_dep, format_dep],
)
