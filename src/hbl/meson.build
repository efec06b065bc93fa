core_sources += files('bound.c', 'dual_tile.c', 'explain.c', 'factors.c', 'formula.c', 'fraction.c', 'lp.c', 'packed.c',
  'parallel.c', 'segments.c', 'skewed_tile.c', 'weight_search.c')
core_sources += files('exponent/exponent.c', 'exponent/lift.c', 'exponent/matrix.c', 'exponent/membership.c',
  'exponent/polytope.c', 'exponent/rank_proof.c', 'exponent/scaling.c', 'exponent/system.c', 'exponent/vertices.c')
core_sources += files('program/frame.c')
