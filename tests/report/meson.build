test_sources += files('test_fused.c', 'test_levels.c', 'test_passes.c')
