core_sources += files('accumulator.c', 'epilogue.c', 'equal_nests.c', 'nest_figures.c', 'passes.c', 'statement_parts.c')
core_sources += files('adjoints.c', 'analysis.c', 'c_analysis.c', 'c_file.c',
  'forms.c', 'json.c', 'kernel_tiles.c',
  'levels.c', 'listing.c', 'mpi_report.c', 'overview.c', 'picture.c', 'polytope.c', 'ranks.c', 'show.c',
  'sparse_bound.c', 'sweep.c', 'tuning.c')
core_sources += files('program/fused.c', 'program/groups.c', 'program/program_bound.c')
core_sources += files('cp/cp_columns.c', 'cp/cp_report.c')
