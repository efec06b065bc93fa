core_sources += files('nest.c', 'tape.c')
core_sources += files('count.c', 'region.c', 'runs.c', 'tile_footprint.c')
