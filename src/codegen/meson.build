core_sources += files('arithmetic_c.c', 'c_name.c', 'kernel_c.c', 'kernel_c_ahead.c', 'kernel_c_box.c',
  'kernel_c_domain.c', 'kernel_c_extreme.c', 'kernel_c_math.c', 'kernel_c_pack.c', 'kernel_c_store.c', 'kernel_c_tile.c',
  'kernel_c_value.c', 'kernel_c_variants.c', 'kernel_c_vector.c', 'plain_c.c', 'plain_order.c', 'schedule_c.c')

# Turns a header into the lines that generated C has in its place.
quote_lines = [find_program('sed'), '-f', files('quote_lines.sed'), '@INPUT@']
core_sources += custom_target(input: 'runtime_math.h', output: 'runtime_math_lines.h', capture: true, command: quote_lines)
