cli_sources = files(
  'main.c',
  'output.c',
  'store.c',
  'terminal.c',
)
cli_dependencies = [
  base_dep,
  jansson,
  store_dep,
]
