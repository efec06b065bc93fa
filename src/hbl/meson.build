core_sources += files('fraction.c', 'lp.c', 'matrix.c', 'rank_proof.c', 'system.c', 'exponent.c')
core_sources += files('dual_tile.c', 'skewed_tile.c')
