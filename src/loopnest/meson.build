core_sources += files('arithmetic.c', 'builder.c', 'call.c', 'chambers.c', 'copier.c', 'count.c', 'def_use.c',
  'draft.c', 'flops.c', 'flow.c', 'fold.c', 'history.c', 'integer_range.c',
  'invariance.c', 'nest.c', 'number.c', 'operations.c',
  'parts.c', 'region.c', 'requirement.c', 'run_limit.c', 'runs.c',
  'shadow.c', 'signs.c', 'support.c', 'symmetry.c', 'table.c', 'tape.c',
  'tile_footprint.c', 'timeline.c', 'verify.c')
