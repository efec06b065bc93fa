core_sources += files('arena.c', 'diag.c', 'dtype.c', 'stop.c', 'text.c', 'utf8.c')
