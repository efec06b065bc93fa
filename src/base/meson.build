core_sources += files('arena.c', 'diag.c', 'digits.c', 'dtype.c', 'stack.c', 'stop.c', 'text.c', 'utf8.c')
