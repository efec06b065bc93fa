test_sources += files('shell.c', 'test_analyses.c', 'test_manual.c', 'test_run.c', 'test_usage.c')
test_sources += files('test_programs.c')
