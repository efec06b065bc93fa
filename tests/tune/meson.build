test_sources += files('test_tuning.c')
