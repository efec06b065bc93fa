core_sources += files('claim_tests.c', 'claims.c', 'demand.c', 'factor_sharing.c', 'hoist.c', 'optimize.c', 'pipeline.c',
  'stages.c', 'taps.c', 'warm_start.c')
core_sources += files('layout/channels.c', 'layout/filter_layout.c', 'layout/long_runs.c', 'layout/panels.c',
  'layout/relay.c')
core_sources += files('algebra/accuracy.c', 'algebra/cost.c', 'algebra/factoring.c', 'algebra/formula.c',
  'algebra/graph.c', 'algebra/inverse_cancel.c', 'algebra/inverse_split.c', 'algebra/layout.c', 'algebra/lift.c',
  'algebra/lift_nest.c', 'algebra/match.c', 'algebra/mirrors.c', 'algebra/order.c', 'algebra/pattern.c',
  'algebra/plan.c', 'algebra/search.c', 'algebra/sharing.c',
  'algebra/spectral.c', 'algebra/term.c', 'algebra/write.c', 'algebra/write_call.c', 'algebra/write_check.c',
  'algebra/writer.c', 'algebra/bounded.c', 'algebra/divisors.c')
core_sources += files('fusion/bands.c', 'fusion/device_group.c', 'fusion/draft_group.c', 'fusion/fusion.c', 'fusion/group_cost.c',
  'fusion/group_schedule.c', 'fusion/group_search.c', 'fusion/groups.c', 'fusion/look_ahead.c', 'fusion/shared_parts.c',
  'fusion/block_maxima.c',  'fusion/tile_buffers.c')
core_sources += files('memory/batch.c', 'memory/expansions.c', 'memory/fitting.c', 'memory/recompute.c', 'memory/release.c',
  'memory/slice_writer.c', 'memory/slicing.c', 'memory/peak.c')
core_sources += files('storage/accumulators.c', 'storage/diagonals.c', 'storage/folding.c',
  'storage/idle_bases.c', 'storage/infinity.c', 'storage/pack.c',
  'storage/pack_nest.c', 'storage/packer.c', 'storage/placer.c', 'storage/sampling.c', 'storage/storage.c',
  'storage/storage_nest.c')
core_sources += files('order/contraction.c', 'order/network.c', 'order/path.c', 'order/semiring.c', 'order/sequence.c',
  'order/tree.c', 'order/tree_greedy.c', 'order/tree_subtree.c')
core_sources += files('winograd/sliding_sum.c', 'winograd/toom_cook.c', 'winograd/transforms.c', 'winograd/winograd.c')
core_sources += files('fusion/ideal/frontier.c', 'fusion/ideal/holdings.c', 'fusion/ideal/ideal.c',
  'fusion/ideal/lifetimes.c', 'fusion/ideal/prisms.c', 'fusion/ideal/resident_tiles.c', 'fusion/ideal/running.c',
  'fusion/ideal/simulation.c', 'fusion/ideal/time_tiles.c', 'fusion/ideal/tree_model.c', 'fusion/ideal/tree_schedule.c',
  'fusion/ideal/trees.c')
core_sources += files('complex/pair.c', 'complex/pair_functions.c', 'complex/split.c', 'complex/split_call.c',
  'complex/split_expression.c', 'complex/split_product.c', 'complex/splitter.c')
