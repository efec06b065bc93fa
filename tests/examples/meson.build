test_sources += files('test_examples.c')
