test_sources += files('test_emit.c', 'test_executor.c', 'test_kernel_cache.c', 'test_program_plan.c')
test_sources += files('test_random_kernels.c', 'test_reference.c')
test_sources += files('test_fusion.c', 'test_vector_math.c')
test_sources += files('test_blocks.c', 'test_matrix_calls.c')
