core_sources += files('npy_data.c', 'npy_header.c', 'output.c', 'unfinished.c')
core_sources += files('coo.c', 'coo_records.c', 'tns_entries.c', 'tns_header.c', 'tns_line.c')
