core_sources += files('fraction.c', 'lp.c', 'matrix.c', 'rank_proof.c', 'system.c', 'exponent.c')
core_sources += files('dual_tile.c', 'skewed_tile.c')
core_sources += files('factors.c', 'segments.c', 'weight_search.c', 'bound.c', 'formula.c', 'explain.c')
