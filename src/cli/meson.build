cli_sources = files(
  'dump.c',
  'export.c',
  'filter.c',
  'info.c',
  'input.c',
  'main.c',
  'reading.c',
  'output.c',
  'prepare.c',
  'record.c',
  'running.c',
  'store.c',
  'window.c',
  'terminal.c',
)
cli_dependencies = [
  base_dep,
  jansson,
  formats_dep,
  host_dep,
  library_dep,
  names_dep,
  report_dep,
  store_dep,
]
subdir('sim')
