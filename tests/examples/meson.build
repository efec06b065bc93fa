test_sources += files('test_examples.c')
test_sources += files('test_chemistry.c')
