if get_option('fuzz')
  parsers = static_library('parsers', core_sources, 'fuzz.c', include_directories: all_headers)
  foreach name : ['program', 'npy', 'tns']
    executable('fuzz-' + name, 'fuzz_@0@.c'.format(name), include_directories: all_headers, link_with: parsers,
      dependencies: libm, link_args: '-fsanitize=fuzzer')
  endforeach
else # so that they keep compiling, and get the warnings and the linter
  static_library('fuzz-targets', 'fuzz.c', 'fuzz_program.c', 'fuzz_npy.c', 'fuzz_tns.c',
    include_directories: all_headers)
endif
