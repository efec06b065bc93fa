core_sources += files('gather.c', 'kernel_cost.c', 'kernel_layout.c', 'kernel_memory.c', 'kernel_plan.c', 'kernel_search.c',
  'kernel_shape.c', 'nest_plan.c')
