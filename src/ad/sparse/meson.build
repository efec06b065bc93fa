core_sources += files('placer.c', 'sampling.c', 'storage.c', 'storage_nest.c')
