core_sources += files('time_fit.c', 'time_model.c')
core_sources += files('machine.c')
