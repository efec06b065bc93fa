test_sources += files('test_differences.c', 'test_expand.c')
test_sources += files('test_optimize.c', 'test_optimize_random.c')
test_sources += files('test_paths.c')
test_sources += files('test_pack.c')
