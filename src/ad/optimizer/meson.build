core_sources += files(
  'cost.c', 'factoring.c', 'formula.c', 'graph.c', 'inverse_cancel.c', 'inverse_split.c', 'layout.c', 'lift.c',
  'lift_nest.c', 'match.c', 'order.c', 'plan.c', 'search.c', 'sequence.c', 'sharing.c', 'spectral.c', 'term.c', 'write.c',
  'write_call.c', 'writer.c')
core_sources += files('mirrors.c')
core_sources += files('pattern.c')
