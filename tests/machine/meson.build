test_sources += files('test_control_group.c', 'test_machine.c')
