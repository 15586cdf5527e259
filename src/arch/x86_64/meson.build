native_translator = files(
  'translate/accesses.c',
  'translate/copy.c',
  'translate/entries.c',
  'translate/epilogues.c',
  'translate/exits.c',
  'translate/generate.c',
  'translate/jump_tables.c',
  'translate/logging.c',
  'translate/references.c',
  'translate/sequences.c',
  'translate/shadow.c',
  'translate/stack_frames.c',
  'translate/vector.c',
)
# With those and the decoder, these shape translated code.
native_translator_parts = files(
  'assembler.c',
  'assembler.h',
  'decoded.h',
  'native/cpu.h',
  'translate/generator.h',
  'translate/vector.h',
)
native_jit = files(
  'jit/batch_backend.c',
  'jit/compile.c',
  'jit/compile_fragment.c',
)
native_fused = files(
  'fused/listing.c',
  'fused/probe_fetches.c',
  'fused/probe_keys.c',
  'fused/probes.c',
)
