core_sources += files('arena.c', 'diag.c', 'dtype.c', 'text.c')
