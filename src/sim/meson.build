sim_lib = static_library(
  'sim',
  files(
    'actors.c',
    'blame.c',
    'calls.c',
    'contention.c',
    'encoder.c',
    'interleaver.c',
    'observed.c',
    'parallel.c',
    'patterns.c',
    'script.c',
    'simulation.c',
    'tables.c',
    'this_machine.c',
    'timeline.c',
    'wakes.c',
  ),
  c_args: strict,
  dependencies: [cachesim_dep, names_dep, threads],
)
sim_dep = declare_dependency(link_with: sim_lib, dependencies: [cachesim_dep, names_dep, threads, trace_dep])
