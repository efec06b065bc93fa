core_sources += files('arithmetic.c', 'builder.c', 'call.c', 'copier.c', 'def_use.c', 'draft.c', 'flow.c', 'fold.c',
  'history.c', 'integer_range.c', 'invariance.c', 'mixed.c', 'nest.c', 'number.c', 'operations.c', 'parts.c', 'requirement.c',
  'run_limit.c', 'signs.c', 'support.c', 'symmetry.c', 'table.c', 'tape.c', 'timeline.c', 'verify.c')
core_sources += files('counting/chambers.c', 'counting/count.c', 'counting/flops.c', 'counting/region.c',
  'counting/runs.c', 'counting/shadow.c', 'counting/tile_footprint.c')
