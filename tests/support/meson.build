test_sources += files('evaluate.c')
