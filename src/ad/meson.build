core_sources += files('adjoint.c', 'algebra.c', 'chain_rule.c', 'expand.c', 'expansion.c', 'ties.c')
core_sources += files('origins.c', 'paths.c', 'sensitivity.c', 'sweep.c', 'tangent.c', 'window_rule.c')
core_sources += files('flops.c')
