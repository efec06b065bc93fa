test_sources += files('test_als.c', 'test_mttkrp.c')
