test_sources += files('test_command.c', 'test_programs.c', 'twin.c')
