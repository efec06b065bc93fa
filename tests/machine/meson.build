test_sources += files('test_machine.c')
