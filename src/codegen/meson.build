core_sources += files('form/device.c', 'form/number.c', 'form/statement.c', 'form/value.c')
core_sources += files('c/helpers.c', 'c/name.c', 'c/print.c', 'c/print_value.c', 'c/template.c')
core_sources += files('lower/ahead.c', 'lower/box.c', 'lower/common.c', 'lower/domain.c', 'lower/leaf.c',
  'lower/lowering.c', 'lower/pack.c', 'lower/schedule.c', 'lower/table.c', 'lower/tile.c', 'lower/tile_map.c',
  'lower/tile_place.c', 'lower/tile_store.c', 'lower/tile_sum.c', 'lower/tile_value.c', 'lower/variants.c',
  'lower/workspace.c', 'lower/slabs.c')
core_sources += files('device/dialect.c', 'device/kernel.c', 'device/points.c', 'device/staging.c', 'device/store.c',
  'device/sum.c', 'device/values.c')

# Turns a header into the lines that generated C has in its place.
quote_lines = [find_program('sed'), '-f', files('quote_lines.sed'), '@INPUT@']
core_sources += custom_target(input: 'runtime_math.h', output: 'runtime_math_lines.h', capture: true, command: quote_lines)
core_sources += custom_target(input: '../base/half.h', output: 'half_lines.h', capture: true, command: quote_lines)
core_sources += custom_target(input: 'device/prelude.h', output: 'prelude_lines.h', capture: true, command: quote_lines)
