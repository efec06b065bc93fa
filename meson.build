project('hbltile', 'c', version: '0.1.0', license: 'GPL-3.0-or-later', meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', language: 'c')
add_project_arguments('-DPROJECT_VERSION="@0@"'.format(meson.project_version()), language: 'c')
if get_option('b_sanitize') != 'none'
  # If a run could go on past a null argument, GCC would warn of each use of it there.
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif

public_headers = include_directories('include')
all_headers = include_directories('include', 'src')
libm = cc.find_library('m')

if get_option('fuzz')
  # Clang, unlike GCC, does not define the macro by which arenas let the sanitizer see their overruns.
  add_project_arguments('-fsanitize=fuzzer-no-link', '-D__SANITIZE_ADDRESS__', language: 'c')
  # An empty list is NULL, and its end NULL + 0. Clang cannot be told to allow just that.
  add_project_arguments('-fno-sanitize=pointer-overflow', language: 'c')
  core_sources = []
  core_dependencies = [libm, dependency('jansson'), dependency('gmp'), dependency('hwloc'), dependency('isl'),
    cc.find_library('glpk')]
  add_project_link_arguments('-fopenmp', language: 'c') # for its functions; the loops stay on one thread
  foreach folder : ['base', 'io', 'machine', 'loopnest', 'lang', 'hbl', 'ad', 'tiler', 'opt']
    subdir('src' / folder)
  endforeach
  subdir('tests/fuzz')
  subdir_done()
endif

openmp = dependency('openmp')
jansson = dependency('jansson')
core_dependencies = [
  libm, openmp, jansson, dependency('dl'), dependency('threads'), dependency('gmp'), dependency('hwloc'),
  dependency('isl'), cc.find_library('glpk', has_headers: 'glpk.h'), # Debian ships no glpk.pc
]

# Each folder adds its files, and any library that it alone needs. It uses only the folders before it.
core_sources = []
foreach folder : ['base', 'io', 'machine', 'loopnest', 'lang', 'hbl', 'ad', 'tiler', 'opt', 'codegen', 'exec', 'cfront',
  'tune', 'dist', 'decompose', 'report', 'api']
  subdir('src' / folder)
endforeach

core_without_kernels = static_library('hbltile-core', core_sources, include_directories: all_headers,
  dependencies: core_dependencies, gnu_symbol_visibility: 'hidden', pic: true)
subdir('src/exec/built_in')

# The tests link these archives, to reach what the shared library hides.
core = [core_without_kernels] + built_in_kernels

# A wheel has no links, and keeps the library and the command in its package. Modules go beside the library.
wheel = get_option('wheel')
package_folder = wheel ? import('python').find_installation(pure: false).get_install_dir() / 'hbltile' : ''
library_folder = wheel ? package_folder / 'native' : get_option('libdir')
exports = files('src/api/exports.map')
library = shared_library('hbltile', link_whole: core, dependencies: core_dependencies, link_depends: exports,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'src/api/exports.map',
  kwargs: wheel ? {} : {'version': meson.project_version()}, install: true, install_dir: library_folder)

if mpi.found()
  shared_module('hbltile-mpi-' + meson.project_version(), mpi_module_sources, name_prefix: '',
    include_directories: all_headers, dependencies: mpi, gnu_symbol_visibility: 'hidden',
    install: true, install_dir: library_folder)
endif

# The command sees the public header only.
subdir('src/cli')
command_folder = wheel ? library_folder : get_option('bindir')
command_to_prefix = command_folder == 'bin' ? '$ORIGIN/..' : get_option('prefix')
command = executable('hbltile', command_sources, include_directories: [public_headers, command_headers],
  link_with: library, dependencies: [libm, jansson], install: true, install_dir: command_folder,
  install_rpath: wheel ? '$ORIGIN' : command_to_prefix / library_folder)

if wheel
  subdir('python')
  subdir_done()
endif

subdir('share')
executable('library-example', 'examples/library.c', include_directories: public_headers, link_with: library)
executable('bench-plans', 'bench/plans.c', include_directories: all_headers, link_with: core,
  dependencies: core_dependencies)
if dependency('criterion', required: get_option('tests')).found()
  subdir('tests')
  executable('hbltile-rank-tests', rank_test_sources, include_directories: [all_headers, include_directories('tests')],
    link_with: core, dependencies: [core_dependencies, dependency('criterion')], build_by_default: mpi.found())
endif
