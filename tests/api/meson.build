test_sources += files('test_api.c', 'test_guest.c', 'test_quantity.c')
