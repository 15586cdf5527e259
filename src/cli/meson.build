cli_sources = files(
  'main.c',
  'output.c',
  'store.c',
  'terminal.c',
)
cli_dependencies = [
  base_dep,
  jansson,
  names_dep,
  store_dep,
]
