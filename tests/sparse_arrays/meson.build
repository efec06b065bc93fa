test_sources += files('programs.c', 'test_command.c', 'test_programs.c', 'twin.c')
