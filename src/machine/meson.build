core_sources += files('control_group.c', 'gpu.c', 'machine.c', 'threads.c', 'time_fit.c', 'time_model.c')
