core_sources += files('infinity.c', 'placer.c', 'sampling.c', 'storage.c', 'storage_nest.c')
