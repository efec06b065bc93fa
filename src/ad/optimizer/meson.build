core_sources += files(
  'accuracy.c', 'cost.c', 'factoring.c', 'formula.c', 'graph.c', 'inverse_cancel.c', 'inverse_split.c', 'layout.c',
  'lift.c', 'lift_nest.c', 'match.c', 'mirrors.c', 'order.c', 'pattern.c', 'plan.c', 'search.c', 'sequence.c',
  'sharing.c', 'spectral.c', 'term.c', 'write.c', 'write_call.c', 'write_check.c', 'writer.c')
