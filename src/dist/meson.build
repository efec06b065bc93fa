core_sources += files('comm.c', 'npy_part.c', 'span.c', 'division.c', 'task.c', 'box_move.c', 'transfer.c')
core_sources += files('remote_repack.c', 'runner_symmetry.c')
core_sources += files('network.c', 'placing_cost.c', 'placing_search.c', 'mapping.c')
core_sources += files('local_call.c', 'local_fetch.c', 'local_halos.c', 'local_nest.c', 'local_program.c', 'runner.c', 'runner_files.c')

# Only this module links to MPI, and only --mpi loads it. The top folder builds it, to lie beside the library.
mpi = dependency(get_option('mpi_packages'), required: get_option('mpi'), include_type: 'system')
mpi_module_sources = files('transport_mpi.c')
core_sources += files('entries.c', 'file_part.c')
core_sources += files('matrix/block_cyclic.c', 'matrix/factorize.c', 'matrix/spread_call.c')
core_sources += files('array/elements.c', 'array/part.c', 'array/part_files.c', 'array/reshape.c', 'array/routing.c',
  'array/selection.c')
