# The translator's back end, which is built into it.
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
x86_headers = files('assemble.h', 'decoded.h', 'epilogues.h', 'generator.h', 'jump_tables.h', 'sequences.h')

# What readers of a trace use: the JIT's assembler, and the analysis of recorded code.
x86_reading_parts = [base_dep, zydis]
x86_reading_lib = static_library(
  'x86_reading',
  files('dataflow.c', 'x64.c'),
  c_args: strict,
  dependencies: x86_reading_parts,
)
x86_reading_dep = declare_dependency(link_with: x86_reading_lib, dependencies: x86_reading_parts)
