test_sources += files('test_base.c')
