test_sources += files('test_als.c')
