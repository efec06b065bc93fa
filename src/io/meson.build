core_sources += files('coo.c', 'coo_records.c', 'npy_data.c', 'npy_header.c', 'npy_type.c', 'output.c', 'tns_base.c',
  'tns_entries.c', 'tns_header.c', 'tns_line.c', 'tns_write.c', 'unfinished.c')
