test_sources += files('test_count.c', 'test_program.c', 'test_verify.c')
