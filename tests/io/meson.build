test_sources += files('test_npy.c', 'test_output.c')
