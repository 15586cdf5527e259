project(
  'memtick',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'buildtype=release', 'warning_level=2', 'pkgconfig.relocatable=true'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wno-missing-field-initializers', language: 'c')
# Results must be the same on every architecture.
add_project_arguments('-fsigned-char', '-ffp-contract=off', language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# For the product's own source; tests keep the default warnings.
strict = [
  '-Wconversion',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wwrite-strings',
]
version_flag = '-DMEMTICK_VERSION="@0@"'.format(meson.project_version())
# Only an architecture with a folder of its own has an engine. Any other can read traces.
has_engine = import('fs').is_dir('src/arch' / host_machine.cpu_family())
native_folder = has_engine ? host_machine.cpu_family() : 'portable'
includes = include_directories('src', 'include', 'src/arch' / native_folder)

dw = dependency('libdw')
elf = dependency('libelf')
iberty = cc.find_library('iberty')
jansson = dependency('jansson')
stb = dependency('stb', include_type: 'system').partial_dependency(compile_args: true, includes: true)
threads = dependency('threads')
xxhash = dependency('libxxhash')
zstd = dependency('libzstd')
zydis = cc.find_library('Zydis')

subdir('src')

memtick = executable(
  'memtick',
  cli_sources,
  c_args: [strict, version_flag, '-DHAS_ENGINE=@0@'.format(has_engine.to_int())],
  include_directories: includes,
  dependencies: cli_dependencies,
  link_depends: has_engine ? runtime : [],
  install: true,
)

subdir('packaging')
if has_engine
  subdir('tests')
endif
