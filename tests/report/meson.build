test_sources += files('test_levels.c')
