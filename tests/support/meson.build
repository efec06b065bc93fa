test_sources += files('affine_nest.c', 'evaluate.c', 'guarded.c', 'listing.c', 'long_double.c', 'parse.c', 'passes.c',
  'plain_cp.c', 'random_algebra.c', 'random_blocks.c', 'random_domain.c', 'random_numerics.c', 'random_program.c',
  'random_symmetry.c', 'random_time_loop.c', 'scratch.c', 'varied_plan.c')
test_sources += files('random_chain.c', 'random_matrices.c')
