core_sources += files('dual_tile.c', 'fraction.c', 'lp.c')
