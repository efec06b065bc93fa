test_sources += files('test_levels.c', 'test_passes.c')
