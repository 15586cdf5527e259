cli_sources = files(
  'dump.c',
  'export.c',
  'filter.c',
  'info.c',
  'main.c',
  'reading.c',
  'output.c',
  'store.c',
  'terminal.c',
)
cli_dependencies = [
  base_dep,
  jansson,
  formats_dep,
  library_dep,
  names_dep,
  report_dep,
  store_dep,
]
