core_sources += files('analysis.c', 'arrays.c', 'call.c', 'check.c', 'kernel.c', 'levels.c', 'listing.c', 'options.c',
  'polytope.c', 'program.c', 'quantity.c', 'report.c', 'show.c', 'source.c', 'sweep.c', 'tuning.c')
core_sources += files('overview.c', 'picture.c', 'ranks.c')
core_sources += files('cp_open.c', 'cp_options.c', 'cp_report.c', 'cp_run.c')
core_sources += files('einsum.c', 'file.c', 'fitting.c', 'option_uses.c')
core_sources += files('mpi.c', 'mpi_report.c', 'mpi_run.c')
core_sources += files('adjoints.c')
core_sources += files('c_analysis.c', 'c_program.c')
core_sources += files('sparse.c', 'sparse_bound.c')
