cli_sources = files(
  'dump.c',
  'export.c',
  'filter.c',
  'heap.c',
  'heap_input.c',
  'info.c',
  'input.c',
  'main.c',
  'reading.c',
  'report.c',
  'running.c',
  'sim.c',
  'sim_settings.c',
)
cli_dependencies = [library_dep, output_dep, stats_dep]
if has_engine
  cli_sources += files(
    '../output/check_json.c',
    'attach.c',
    'check.c',
    'check_flag_table.c',
    'check_flags.c',
    'prepare.c',
    'record.c',
    'rewrite.c',
    'store.c',
    'valgrindrc.c',
    'window.c',
  )
  cli_dependencies += [check_dep, rewrite_dep]
endif
