native_translate = files(
  'translate/accesses.c',
  'translate/copy.c',
  'translate/entries.c',
  'translate/epilogues.c',
  'translate/exits.c',
  'translate/features.c',
  'translate/generate.c',
  'translate/jump_tables.c',
  'translate/logging.c',
  'translate/references.c',
  'translate/sequences.c',
  'translate/shadow.c',
  'translate/shadow_detours.c',
  'translate/shadow_rules.c',
  'translate/stack_frames.c',
)
native_runtime = files(
  'runtime/guarded.S',
  'runtime/processor.c',
  'runtime/replay.S',
  'runtime/signal_frames.c',
  'runtime/sites.c',
  'runtime/switch.S',
  'runtime/vector_state.c',
)
native_rewrite = files(
  'rewrite/hooks.S',
)
native_trace = files(
  'trace/batch_backend.c',
  'trace/compile.c',
  'trace/compile_fragment.c',
  'trace/delta_pack.c',
  'trace/delta_search.c',
  'trace/delta_unpack.c',
)
native_cache = files(
  'cache/listing.c',
  'cache/probe_fetches.c',
  'cache/probe_keys.c',
  'cache/probes.c',
  'cache/tlbs.c',
)
# With the first list and the decoder, these shape translated code.
native_translator_parts = files(
  'assembler.c',
  'assembler.h',
  'decoded.h',
  'native/context.h',
  'native/cpu.h',
  'translate/generator.h',
)
# Without the last flag, gcc takes the higher of two LRU times in vector registers, which is slower.
wide_vector_flags = ['-mavx2', '-mbmi', '-mbmi2', '-mprfchw', cc.get_supported_arguments('-mno-stv')]
