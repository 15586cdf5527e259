# Every rewritten file gets a copy of the stub: see abi/rewritten.h.
stub = executable(
  'stub',
  files('../runtime/elf.c', '../runtime/system.c', 'stub/begin.c', 'stub/supervisor.c'),
  native_rewrite,
  c_args: [strict, runtime_flags, '-Os', '-ffunction-sections', '-fno-jump-tables'],
  link_args: [
    '-nostdlib',
    '-static-pie',
    '-fno-sanitize=all',
    '-Wl,--gc-sections,--build-id=none,--no-warn-rwx-segments,-T,' + meson.current_source_dir() / 'stub/layout.ld',
  ],
  link_depends: 'stub/layout.ld',
  include_directories: includes,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'],
  pie: true,
)

stub_code = custom_target(
  input: stub,
  output: 'stub.bin',
  command: [find_program('objcopy'), '-O', 'binary', '-j', '.text', '@INPUT@', '@OUTPUT@'],
)

stub_bytes = custom_target(input: stub_code, output: 'stub_bytes.h', command: bytes_as_c, capture: true)

rewrite_lib = static_library(
  'rewrite',
  files('draft.c', 'hooks.c', 'rewrite.c', 'sections.c', 'segments.c'),
  stub_bytes,
  c_args: strict,
  dependencies: elf_dep,
)
rewrite_dep = declare_dependency(link_with: rewrite_lib, dependencies: elf_dep)
