test_sources += files('test_differences.c', 'test_expand.c', 'test_guards.c', 'test_history.c', 'test_loops.c',
  'test_paths.c', 'test_slopes.c', 'test_solvers.c')
