project('hbltile', 'c', version: '0.1.0', license: 'GPL-3.0-or-later', meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=3', 'werror=true', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', language: 'c')
add_project_arguments('-DPROJECT_VERSION="@0@"'.format(meson.project_version()), language: 'c')
if get_option('b_sanitize') != 'none'
  # If a run could go on past a null argument, GCC would warn of each use of it there.
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif

libm = cc.find_library('m')
openmp = dependency('openmp')
jansson = dependency('jansson')
core_dependencies = [
  libm, openmp, jansson, dependency('dl'), dependency('gmp'), dependency('hwloc'),
  cc.find_library('glpk', has_headers: 'glpk.h'), # Debian ships no glpk.pc
]
public_headers = include_directories('include')
all_headers = include_directories('include', 'src')

# Each folder adds its files, and any library that it alone needs.
core_sources = []
foreach folder : ['base', 'io', 'machine', 'loopnest', 'hbl', 'ad', 'tiler', 'exec', 'tune', 'dist', 'api']
  subdir('src' / folder)
endforeach

# The tests link this archive, to reach what the shared library hides.
core = static_library('hbltile-core', core_sources, include_directories: all_headers, dependencies: core_dependencies,
  gnu_symbol_visibility: 'hidden', pic: true)
library = shared_library('hbltile', link_whole: core, dependencies: core_dependencies, version: meson.project_version())

if mpi.found()
  shared_module('hbltile-mpi-' + meson.project_version(), mpi_module_sources, name_prefix: '',
    include_directories: all_headers, dependencies: mpi, gnu_symbol_visibility: 'hidden')
endif

# The command sees the public header only.
subdir('src/cli')
command = executable('hbltile', command_sources, include_directories: public_headers, link_with: library,
  dependencies: [libm, jansson])
executable('library-example', 'examples/library.c', include_directories: public_headers, link_with: library)

subdir('tests')
