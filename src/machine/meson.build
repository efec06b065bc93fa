core_sources += files('time_model.c')
