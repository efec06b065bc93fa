test_sources += files('test_count.c')
