core_sources += files('calibration.c', 'record.c', 'roofline.c', 'store.c', 'trial.c', 'tuner.c')
