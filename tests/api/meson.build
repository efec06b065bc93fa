test_sources += files('test_api.c', 'test_quantity.c')
