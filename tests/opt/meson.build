test_sources += files('test_accuracy.c', 'test_block_maxima.c', 'test_complex.c', 'test_divisors.c',
  'test_groups.c', 'test_winograd.c', 'test_claims.c', 'test_fusion.c', 'test_memory.c', 'test_networks.c', 'test_optimize.c',
  'test_optimize_random.c', 'test_pack.c', 'test_pipeline.c', 'test_semirings.c')
