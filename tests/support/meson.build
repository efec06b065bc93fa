test_sources += files('affine_nest.c')
test_sources += files('evaluate.c', 'guarded.c', 'parse.c', 'random_program.c', 'scratch.c')
test_sources += files('listing.c')
test_sources += files('random_blocks.c')
