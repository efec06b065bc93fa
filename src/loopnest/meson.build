core_sources += files('nest.c', 'tape.c')
