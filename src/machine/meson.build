core_sources += files('time_model.c')
core_sources += files('machine.c')
