core_sources += files('als.c', 'cp_files.c', 'decomposition.c', 'dense_tree.c', 'normal_equations.c', 'rank_grid.c',
  'row_routes.c', 'sparse_plan.c', 'sparse_tensor.c')
