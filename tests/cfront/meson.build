test_sources += files('test_c_files.c')
