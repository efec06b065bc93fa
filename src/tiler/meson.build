core_sources += files('gather.c', 'kernel_ahead.c', 'kernel_choice.c', 'kernel_cost.c', 'kernel_layout.c', 'kernel_memory.c', 'kernel_plan.c', 'kernel_search.c',
  'kernel_shape.c', 'nest_plan.c')
core_sources += files('chain.c', 'explore.c', 'footprint.c', 'own_schedule.c', 'schedule_text.c', 'search.c',
  'simulate.c', 'space.c', 'stream.c', 'traffic.c')
core_sources += files('grid_model.c', 'grid_search.c', 'grid_traffic.c')
core_sources += files('kernel_domain.c', 'occupancy.c')
core_sources += files('point_set.c', 'raster.c')
