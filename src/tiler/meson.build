core_sources += files('chain.c', 'explore.c', 'footprint.c', 'grid_model.c', 'grid_search.c', 'grid_traffic.c',
  'occupancy.c', 'own_schedule.c', 'point_set.c', 'raster.c', 'group_text.c', 'schedule.c', 'schedule_text.c', 'search.c', 'simulate.c', 'space.c',
  'stream.c', 'traffic.c')
core_sources += files('kernel/gather.c', 'kernel/kernel_ahead.c', 'kernel/kernel_choice.c', 'kernel/kernel_cost.c',
  'kernel/dual_blocks.c', 'kernel/first_plan.c',
  'kernel/kernel_domain.c', 'kernel/kernel_layout.c', 'kernel/kernel_memory.c', 'kernel/kernel_plan.c',
  'kernel/kernel_search.c', 'kernel/kernel_shape.c', 'kernel/nest_plan.c', 'kernel/panel_plan.c',
  'kernel/residues.c',
  'kernel/size_classes.c', 'kernel/tiling.c')
core_sources += files('time/skew.c', 'time/time_tile.c')
core_sources += files('device/block_choice.c', 'device/block_cost.c', 'device/block_plan.c', 'device/staged_tile.c')
