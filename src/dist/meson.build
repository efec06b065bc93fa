core_sources += files('comm.c', 'npy_part.c')

# Only this module links to MPI, and only --mpi loads it. The top folder builds it, to lie beside the library.
mpi = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
mpi_module_sources = files('transport_mpi.c')
