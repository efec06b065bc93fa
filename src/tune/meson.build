core_sources += files('calibration.c', 'record.c', 'store.c', 'trial.c', 'tuner.c')
