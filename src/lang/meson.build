core_sources += files('array_function.c', 'einsum.c', 'einsum_string.c', 'grammar.c', 'lexer.c', 'notation.c', 'parse.c', 'parser.c',
  'print.c', 'print_graph.c', 'print_program.c', 'script.c', 'script_parts.c', 'syntax.c')
core_sources += files('lower/constant.c', 'lower/function.c', 'lower/lower_expression.c', 'lower/lower_picking.c', 'lower/split.c',
  'lower/integers.c', 'lower/overflow.c',
  'lower/later_extent.c',
  'lower/lower_assignment.c', 'lower/lower_block.c',
  'lower/lower_call.c', 'lower/lower_derivative.c', 'lower/lower_reverse.c', 'lower/lower_symmetry.c',
  'lower/lower_where.c', 'lower/resolve.c', 'lower/scope.c', 'lower/weak_scalar.c', 'lower/where.c', 'lower/window.c')
core_sources += files('lower/complex_types.c')
