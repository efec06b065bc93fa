test_sources += files('nests.c', 'test_holdings.c', 'test_own_schedule.c', 'test_search.c', 'test_simulate.c',
  'test_traffic.c')
test_sources += files('test_kernel_plans.c')
test_sources += files('test_grid.c')
test_sources += files('test_raster.c')
