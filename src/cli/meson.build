command_sources = files('answer.c', 'arguments.c', 'command.c', 'help.c', 'main.c', 'memory.c', 'nest_view.c',
  'operands.c', 'path.c', 'progress.c', 'source.c', 'table.c', 'terminal.c', 'verb.c')
command_sources += files('ranks.c', 'run_mpi.c', 'mapping_view.c')
command_sources += files('manual.c', 'overview.c')
command_sources += files('adjoint_view.c')
command_sources += files('page/chart.c', 'page/curve.c', 'page/html.c', 'page/nest.c', 'page/page.c', 'page/picture.c',
  'page/roofline.c', 'page/style.c', 'page/summary.c')
# One file a verb.
command_sources += files('report.c')
command_sources += files('bound.c', 'calibrate.c', 'emit.c', 'polytope.c', 'run.c', 'show.c', 'sweep.c', 'tile.c')
command_sources += files('cp.c')
command_sources += files('c_file.c', 'onnx_file.c')
