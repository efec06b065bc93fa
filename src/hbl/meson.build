core_sources += files('fraction.c')
