core_sources += files('bound.c', 'dual_tile.c', 'explain.c', 'factors.c', 'formula.c', 'fraction.c', 'lp.c', 'packed.c',
  'parallel.c', 'program_bound.c', 'segments.c', 'skewed_tile.c', 'weight_search.c')
core_sources += files('exponent/exponent.c', 'exponent/lift.c', 'exponent/matrix.c', 'exponent/membership.c',
  'exponent/polytope.c', 'exponent/rank_proof.c', 'exponent/scaling.c', 'exponent/system.c', 'exponent/vertices.c')
core_sources += files('program/accesses.c', 'program/chain.c', 'program/classes.c', 'program/dataflow.c',
  'program/frame.c', 'program/ledger.c', 'program/notation.c', 'program/pool.c', 'program/product.c',
  'program/scaling.c', 'program/touches.c')
core_sources += files('loops/isoperimetry.c', 'loops/offsets.c', 'loops/precedence.c', 'loops/stencil.c',
  'loops/sweeps.c', 'loops/wavefront.c')
