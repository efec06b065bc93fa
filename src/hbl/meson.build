core_sources += files('fraction.c', 'lp.c', 'matrix.c', 'lift.c', 'rank_proof.c', 'system.c', 'exponent.c')
core_sources += files('dual_tile.c', 'skewed_tile.c')
core_sources += files('factors.c', 'segments.c', 'weight_search.c', 'bound.c', 'formula.c', 'explain.c', 'parallel.c')
core_sources += files('polytope.c', 'vertices.c', 'membership.c', 'scaling.c')

# cddlib.pc also names the floating-point library, whose symbols are the same.
core_dependencies += [cc.find_library('cddgmp', has_headers: 'cddlib/setoper.h'), dependency('threads')]
core_sources += files('packed.c')
