core_sources += files('adjoints.c', 'analysis.c', 'arrays.c', 'c_analysis.c', 'c_program.c', 'call.c', 'check.c',
  'cp_open.c', 'cp_options.c', 'cp_report.c', 'cp_run.c', 'einsum.c', 'file.c', 'fitting.c', 'kernel.c', 'levels.c',
  'listing.c', 'mpi.c', 'mpi_report.c', 'mpi_run.c', 'option_uses.c', 'options.c', 'overview.c', 'picture.c',
  'polytope.c', 'program.c', 'quantity.c', 'ranks.c', 'report.c', 'show.c', 'source.c', 'sparse.c', 'sparse_bound.c',
  'sweep.c', 'tuning.c')
