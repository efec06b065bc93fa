test_sources += files('test_boxes.c', 'test_mapping.c')
if mpi.found()
  test_sources += files('mpirun.c', 'test_cp_mpi.c', 'test_on_ranks.c', 'test_run_mpi.c', 'test_sparse_mpi.c')
endif

# What the tests start under mpirun. The top folder builds it, to lie beside the module that it loads.
rank_test_sources = files('rank_cases.c', 'rank_main.c', 'rank_plumbing.c', 'rank_spread.c',
  '../support/evaluate.c', '../support/parse.c',
  '../support/random_algebra.c', '../support/random_blocks.c', '../support/random_program.c',
  '../support/passes.c', '../support/random_domain.c', '../support/random_symmetry.c', '../support/random_time_loop.c')
