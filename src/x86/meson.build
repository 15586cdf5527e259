# Built into the translator.
x86_sources = files(
  'accesses.c',
  'assemble.c',
  'copy.c',
  'decode.c',
  'entries.c',
  'epilogues.c',
  'exits.c',
  'generate.c',
  'jump_tables.c',
  'logging.c',
  'references.c',
  'results.c',
  'sequences.c',
  'shadow.c',
  'stack_frames.c',
  'vector.c',
)
x86_headers = files('assemble.h', 'decoded.h', 'epilogues.h', 'generator.h', 'instruction.h')
