fuzz_targets = {'program': ['fuzz_program.c', 'mutate_words.c'], 'npy': ['fuzz_npy.c']}
fuzz_formats = {'tns': [], 'dense': [], 'csv': [], 'gzip': [], 'npz': '-DFUZZ_ANY_CHECKSUM',
  'mtx': '-DFUZZ_PREFIX="%%MatrixMarket "'}
if get_option('fuzz')
  parsers = static_library('parsers', core_sources, 'fuzz.c', include_directories: all_headers,
    dependencies: core_dependencies)
  foreach name, sources : fuzz_targets
    executable('fuzz-' + name, sources, include_directories: all_headers, link_with: parsers, dependencies: libm,
      link_args: '-fsanitize=fuzzer')
  endforeach
  foreach name, defines : fuzz_formats
    executable('fuzz-' + name, 'fuzz_file.c', c_args: defines,
      include_directories: all_headers, link_with: parsers, dependencies: libm,
      link_args: '-fsanitize=fuzzer')
  endforeach
else # so that they keep compiling, and get the warnings and the linter
  static_library('fuzz-targets', 'fuzz.c', fuzz_targets['program'], fuzz_targets['npy'], 'fuzz_file.c',
    include_directories: all_headers)
endif
