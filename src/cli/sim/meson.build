page_files = files(
  'page/page.html',
  'page/style.css',
  'page/common.js',
  'page/findings.js',
  'page/tables.js',
  'page/charts.js',
  'page/heat.js',
  'page/flame.js',
  'page/main.js',
)
foreach part : ['head', 'tail']
  cli_sources += custom_target(
    output: 'page_@0@.inc'.format(part),
    command: [find_program('page/embed'), part, page_files],
    capture: true,
  )
endforeach

cli_sources += files(
  'callgrind.c',
  'command.c',
  'page.c',
  'report.c',
  'results.c',
  'settings.c',
  'sharing.c',
  'summary.c',
  'tables.c',
)
cli_dependencies += [heap_dep, sim_dep]
