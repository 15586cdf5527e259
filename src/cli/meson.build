cli_sources = files(
  'main.c',
  'output.c',
  'terminal.c',
)
cli_dependencies = [
  base_dep,
  jansson,
]
