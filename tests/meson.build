frame_rules_dep = declare_dependency(sources: files('../src/elf/frame_records.c', '../src/engine/runtime/frame_rules.c'))
check_heap_dep = declare_dependency(
  sources: files(
    '../src/engine/runtime/check/heap.c',
    '../src/engine/runtime/check/leaks.c',
    '../src/engine/runtime/check/pools.c',
    '../src/engine/runtime/check/shadow.c',
    '../src/engine/runtime/check/stacks.c',
  ),
  dependencies: threads,
)
trace_kit_dep = declare_dependency(sources: 'unit/trace_kit.c', dependencies: trace_dep)
random_run_dep = declare_dependency(sources: 'unit/random_run.c', dependencies: [sim_dep, trace_kit_dep])

# 'NAME': [dependencies] builds unit/NAME.c, a cmocka program, as tests/NAME.
# More source files go in as declare_dependency(sources: 'unit/helper.c').
unit_tests = {
  'assembler': [translate_dep],
  'avx512': [translate_dep],
  'base': [base_dep],
  'cachesim_config': [cachesim_dep],
  'cachesim_random': [cachesim_dep, declare_dependency(sources: 'unit/plain_machine.c')],
  'cachesim_textbook': [cachesim_dep],
  'check_heap': [check_heap_dep],
  'check_suppressions': [check_dep],
  'frame_rules': [frame_rules_dep, dw, elf],
  'names': [names_dep, declare_dependency(compile_args: ['-g', '-Wno-missing-field-initializers'])],
  'elf': [elf_dep],
  'planner': [translate_dep],
  'store': [store_dep],
  'sim_contention': [sim_dep],
  'sim_fused': [random_run_dep],
  'sim_order': [sim_dep, trace_kit_dep],
  'sim_speculation': [random_run_dep],
  'sim_shared_maps': [sim_dep],
  'trace_compile': [trace_kit_dep],
  'trace_decode': [trace_kit_dep],
  'trace_delta': [trace_dep],
  'trace_file': [trace_kit_dep],
  'trace_merge': [trace_kit_dep],
}

# 'NAME': [dependencies] builds fuzz/NAME.c, a libFuzzer target, as tests/fuzz_NAME.
# Its starting inputs, if any, are the files in fuzz/seeds/NAME/.
fuzz_targets = {
  'gdb_protocol': [declare_dependency(sources: files('../src/engine/runtime/check/gdb_protocol.c'))],
  'geometry': [cachesim_dep],
  'simulation': [sim_dep, trace_kit_dep],
  'frame_rules': [frame_rules_dep],
  'heap_events': [heap_dep],
  'image': [base_dep],
  'inflate': [names_dep],
  'memprof': [heap_dep],
  'elf': [elf_dep],
  'rewrite': [rewrite_dep],
  'size': [base_dep],
  'suppressions': [check_dep],
  'trace_delta': [trace_dep],
  'trace_file': [trace_kit_dep],
  'trace_log': [trace_kit_dep],
  'trace_text': [trace_kit_dep],
  'translate': [trace_dep, translate_dep],
}

cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)
test_support = declare_dependency(
  compile_args: ['-Wno-unused-parameter', '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures')],
  include_directories: [includes, include_directories('.')],
)

unit_programs = []
foreach name, parts : unit_tests
  program = executable(
    name,
    'unit' / name + '.c',
    dependencies: [cmocka, test_support, parts],
    build_by_default: false,
  )
  test(name, program, timeout: 120)
  unit_programs += program
endforeach

fuzz_programs = []
foreach name, parts : fuzz_targets
  program = executable(
    'fuzz_' + name,
    'fuzz' / name + '.c',
    dependencies: [test_support, parts],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
  fuzz_programs += get_option('fuzz') ? [program] : []
endforeach

alias_target('test-programs', memtick, unit_programs, fuzz_programs)
