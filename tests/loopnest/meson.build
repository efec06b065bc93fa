test_sources += files('test_count.c', 'test_verify.c')
