test_sources += files('test_c_files.c')
if has_c_files
  test_sources += files('test_allowance.c')
endif
