core_sources += files('csf_tree.c', 'fibre_counts.c', 'mttkrp.c', 'mttkrp_model.c', 'mttkrp_plan.c', 'mttkrp_search.c')
core_sources += files('row_kernels.c')
if host_machine.cpu_family() == 'x86_64'
  core_sources += files('row_kernels_avx2.c', 'row_kernels_avx512.c')
endif
