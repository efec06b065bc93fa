test_sources += files('test_blocks.c', 'test_built_in.c', 'test_emit.c', 'test_executor.c', 'test_kernel_cache.c', 'test_matrix_calls.c',
  'test_program_plan.c', 'test_reference.c', 'test_repack.c', 'test_revolve.c', 'test_time_loops.c')
test_sources += files('test_bound_layers.c', 'test_device.c')
test_sources += files('sparse/programs.c', 'sparse/test_command.c', 'sparse/test_programs.c', 'sparse/twin.c')
