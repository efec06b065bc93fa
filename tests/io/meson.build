test_sources += files('test_npy.c', 'test_output.c')
test_sources += files('test_tns.c')
