command_headers = include_directories('.')
command_sources = files('arguments.c', 'command.c', 'help.c', 'main.c', 'manual.c', 'memory.c', 'ranks.c', 'run_mpi.c',
  'verb.c')
command_sources += files('files/c_file.c', 'files/onnx_file.c', 'files/operands.c', 'files/path.c', 'files/source.c')
command_sources += files('page/chart.c', 'page/curve.c', 'page/dataflow.c',
  'page/html.c', 'page/nest.c', 'page/page.c', 'page/picture.c',
  'page/roofline.c', 'page/style.c', 'page/summary.c')
command_sources += files('verbs/bound.c', 'verbs/calibrate.c', 'verbs/cp.c', 'verbs/emit.c', 'verbs/polytope.c',
  'verbs/report.c', 'verbs/run.c', 'verbs/show.c', 'verbs/survey.c', 'verbs/sweep.c', 'verbs/tile.c')
command_sources += files('view/adjoint_view.c', 'view/answer.c', 'view/group_view.c', 'view/mapping_view.c',
  'view/nest_view.c', 'view/overview.c', 'view/program_view.c', 'view/progress.c', 'view/table.c', 'view/terminal.c',
  'view/wording.c')
command_sources += files('page/decomposition.c', 'verbs/decomposition.c', 'verbs/tucker.c')
