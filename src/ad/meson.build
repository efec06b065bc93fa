core_sources += files('adjoint.c', 'algebra.c', 'chain_rule.c', 'dead_nests.c', 'expand.c', 'expansion.c', 'ties.c')
