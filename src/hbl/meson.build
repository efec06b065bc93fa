core_sources += files('bound.c', 'dual_tile.c', 'explain.c', 'exponent.c', 'factors.c', 'formula.c', 'fraction.c',
  'lift.c', 'lp.c', 'matrix.c', 'membership.c', 'packed.c', 'parallel.c', 'polytope.c', 'rank_proof.c', 'scaling.c',
  'segments.c', 'skewed_tile.c', 'system.c', 'vertices.c', 'weight_search.c')
