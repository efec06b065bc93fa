core_sources += files('als.c', 'complex_fit.c', 'cp_files.c', 'decomposition.c', 'dense_residual.c', 'dense_tree.c', 'factor.c',
  'heavy_fibres.c', 'intake.c', 'normal_equations.c', 'pruning.c', 'rank_grid.c', 'row_routes.c', 'sparse_plan.c',
  'sparse_tensor.c', 'wide_start.c')
core_sources += files('entrywise/entrywise.c', 'entrywise/loss.c', 'entrywise/observed.c', 'entrywise/row_problem.c')
core_sources += files('tucker/dense_projections.c', 'tucker/sparse_projections.c', 'tucker/tucker.c')
core_sources += files('mttkrp/csf_tree.c', 'mttkrp/fibre_counts.c', 'mttkrp/mttkrp.c', 'mttkrp/mttkrp_model.c',
  'mttkrp/mttkrp_plan.c', 'mttkrp/mttkrp_search.c', 'mttkrp/row_kernels.c')
if host_machine.cpu_family() == 'x86_64'
  core_sources += files('mttkrp/row_kernels_avx2.c', 'mttkrp/row_kernels_avx512.c')
endif
