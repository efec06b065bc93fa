test_sources += files('exhaustive.c', 'test_bound.c', 'test_dual_tile.c', 'test_exponent.c', 'test_polytope.c')
test_sources += files('test_isoperimetry.c', 'test_packed.c', 'test_program_bound.c', 'word_graph.c', 'word_traffic.c')
