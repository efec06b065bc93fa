test_sources += files('test_mttkrp.c')
