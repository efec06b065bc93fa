test_sources += files('test_differences.c', 'test_expand.c')
