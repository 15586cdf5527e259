generated = []

page_files = files(
  'cache/page/page.html',
  'cache/page/style.css',
  'cache/page/common.js',
  'cache/page/findings.js',
  'cache/page/tables.js',
  'cache/page/charts.js',
  'cache/page/heat.js',
  'cache/page/flame.js',
  'cache/page/main.js',
)
foreach part : ['head', 'tail']
  generated += custom_target(
    output: 'page_@0@.inc'.format(part),
    command: [find_program('cache/page/embed'), part, page_files],
    capture: true,
  )
endforeach

output_parts = [heap_dep, jansson, sim_dep]
output_lib = static_library(
  'output',
  files(
    'cache/callgrind.c',
    'cache/json.c',
    'cache/page.c',
    'cache/summary.c',
    'event_text.c',
    'export/bolt.c',
    'export/champsim.c',
    'export/drmemtrace.c',
    'export/instruction.c',
    'export/perfetto.c',
    'export/rows.c',
    'file.c',
    'heap/diff.c',
    'heap/flame.c',
    'heap/folded.c',
    'heap/json.c',
    'heap/pprof.c',
    'heap/summary.c',
    'listing.c',
  ),
  generated,
  c_args: [strict, version_flag],
  dependencies: output_parts,
)
output_dep = declare_dependency(link_with: output_lib, dependencies: output_parts)
