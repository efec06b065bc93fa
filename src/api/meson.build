core_sources += files('answers.c', 'arrays.c', 'c_program.c', 'call.c', 'check.c', 'contraction.c', 'cp_open.c', 'cp_options.c',
  'cp_run.c', 'einsum.c', 'einsum_path.c', 'file.c', 'kernel.c', 'mpi.c', 'mpi_run.c', 'option_uses.c', 'options.c', 'program.c',
  'quantity.c', 'source.c', 'sparse.c')
core_sources += files('spread/arrays.c', 'spread/formulas.c', 'spread/indexing.c', 'spread/plans.c', 'spread/session.c',
  'spread/storage.c')
core_sources += files('numpy/allocator.c', 'numpy/einsum.c', 'numpy/objects.c', 'numpy/program.c')
