test_sources += files('test_meaning.c', 'test_print.c', 'test_refusals.c', 'test_where.c')
