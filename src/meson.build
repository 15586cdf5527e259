# docs/architecture.md has the table of layers.
subdir('base')
subdir('format')
subdir('ir')
subdir('arch')
subdir('abi')
subdir('elf')
subdir('store')
subdir('debuginfo')
if has_engine
  subdir('engine/translate')
  subdir('engine/replacements')
  subdir('engine/runtime')
  subdir('engine/supervisor')
  subdir('engine/rewrite')
endif
subdir('trace')
subdir('names')
subdir('api')
subdir('analysis/stats')
subdir('analysis/heap')
subdir('analysis/cache/model')
subdir('analysis/cache')
if has_engine
  subdir('analysis/check')
endif
subdir('output')
subdir('cli')
