core_sources += files('npy_data.c', 'npy_header.c', 'output.c')
