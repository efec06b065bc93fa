core_sources += files('activity.c', 'algebra.c', 'expand.c', 'expansion.c', 'guard_contraction.c', 'guard_factors.c', 'guard_jacobian.c',
  'guarder.c', 'guards.c', 'pass.c', 'paths.c', 'pruning.c', 'reach.c', 'rerun.c', 'reuse.c', 'sensitivity.c',
  'substitute.c', 'sweep.c', 'unfold.c', 'untouched.c', 'zeros.c')
core_sources += files('rules/adjoint.c', 'rules/block_rule.c', 'rules/chain_rule.c', 'rules/factorization_check.c',
  'rules/factorization_rule.c', 'rules/factorization_text.c', 'rules/fixpoint_rule.c', 'rules/picking_rule.c', 'rules/products.c',
  'rules/solve_rule.c', 'rules/stencil.c', 'rules/tangent.c', 'rules/ties.c', 'rules/window_rule.c')
core_sources += files('conditions.c', 'ranges.c', 'shifts.c', 'rules/difference.c', 'rules/normalized.c')
