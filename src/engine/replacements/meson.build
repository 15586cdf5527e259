# The runtime carries this library inside itself, and copies it into the program: see abi/replacements.h.
replacement_sources = files('directory.c', 'memory.c', 'strings.c')
replacement_flags = [
  '-ffreestanding',
  '-fasynchronous-unwind-tables',
  '-fcf-protection=none',
  '-fno-jump-tables',
  '-fno-lto',
  '-fno-sanitize=all',
  '-fno-stack-protector',
  '-fno-strict-aliasing',
  '-fvisibility=hidden',
  '-O2',
]

replacements = shared_library(
  'replacements',
  replacement_sources,
  c_args: [strict, replacement_flags],
  link_args: [
    '-nostdlib',
    '-fno-sanitize=all',
    '-s',
    '-Wl,--eh-frame-hdr,--build-id=none,-z,nopack-relative-relocs,-T,' + meson.current_source_dir() / 'layout.ld',
  ],
  link_depends: 'layout.ld',
  include_directories: includes,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'],
)

bytes_as_c = ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@']
replacement_bytes = custom_target(
  'replacement_bytes',
  input: replacements,
  output: 'replacement_bytes.h',
  command: bytes_as_c,
  capture: true,
)
