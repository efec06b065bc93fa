core_sources += files('array_file.c', 'coo.c', 'coo_records.c', 'foreign.c', 'input.c', 'npy_data.c', 'npy_header.c',
  'npy_type.c', 'output.c', 'sparse_npz.c', 'tns_base.c', 'tns_write.c', 'unfinished.c', 'zip.c')
core_sources += files('text/dense.c', 'text/entries.c', 'text/header.c', 'text/line.c', 'text/market.c', 'text/table.c')
core_dependencies += [dependency('zlib'), dependency('minizip', include_type: 'system')]
