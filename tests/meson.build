test_sources = files('test_layers.c')
foreach folder : ['support', 'base', 'io', 'machine', 'loopnest', 'lang', 'hbl', 'ad', 'tiler', 'opt', 'codegen', 'exec',
  'cfront', 'tune', 'dist', 'decompose', 'report', 'api', 'cli', 'examples']
  subdir(folder)
endforeach

executable('hbltile-tests', test_sources, include_directories: [all_headers, include_directories('.')], link_with: core,
  dependencies: [core_dependencies, dependency('criterion')],
  c_args: ['-DSOURCE_FOLDER="@0@"'.format(meson.project_source_root()),
    '-DBUILD_FOLDER="@0@"'.format(meson.project_build_root())])
subdir('install')
subdir('fuzz')
