test_sources += files('test_api.c', 'test_einsum.c', 'test_guest.c', 'test_quantity.c')
