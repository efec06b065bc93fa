core_sources += files('code.c', 'data.c', 'filling.c', 'form.c', 'plain.c', 'relation.c', 'shared.c', 'step.c',
  'traversal.c', 'window.c')
