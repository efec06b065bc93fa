core_sources += files('idle_bases.c', 'infinity.c', 'placer.c', 'sampling.c', 'storage.c', 'storage_nest.c')
