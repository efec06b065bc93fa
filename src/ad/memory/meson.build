core_sources += files('batch.c', 'recompute.c', 'release.c', 'slice_writer.c', 'slicing.c', 'survey.c')
