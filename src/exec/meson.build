core_sources += files('buffer.c', 'executor.c', 'fixpoint.c', 'matrix_call.c', 'mirror.c', 'picking.c', 'repack.c', 'snapshots.c',
  'stepper.c', 'strided.c')
core_sources += files('built_in/arrangement.c', 'built_in/blocks.c', 'built_in/choice.c', 'built_in/contraction.c', 'built_in/kinds.c',
  'built_in/nest.c', 'built_in/plain.c', 'built_in/plan.c', 'built_in/run.c', 'built_in/strips.c',
  'built_in/team.c')
core_sources += files('compiler/cache_folder.c', 'compiler/compiler.c', 'compiler/kernel_cache.c')
core_sources += files('device/cuda.c', 'device/device.c', 'device/driver.c', 'device/opencl.c', 'device/operands.c',
  'device/picks.c', 'device/queue.c', 'device/routine.c', 'device/steps.c', 'device/writer.c')
core_sources += files('emit/emit.c', 'emit/emit_call.c', 'emit/emit_clearing.c', 'emit/emit_family.c',
  'emit/emit_device.c', 'emit/emit_snapshots.c', 'emit/emit_steps.c')
core_sources += files('plan/nest_match.c', 'plan/plan_buffers.c', 'plan/plan_events.c', 'plan/plan_parts.c', 'plan/plan_snapshots.c',
  'plan/plan_step.c', 'plan/plan_views.c', 'plan/program_plan.c', 'plan/replay.c', 'plan/window_layout.c')
core_sources += files('plan/plan_rotations.c', 'plan/plan_time_tiles.c', 'plan/rotation.c', 'plan/step_effects.c',
  'plan/time_tile_layout.c')
core_sources += files('reference/plain_order.c', 'reference/reference.c', 'reference/reference_math.c',
  'reference/reference_product.c', 'reference/reference_program.c')
core_sources += files('sparse/code.c', 'sparse/data.c', 'sparse/filling.c', 'sparse/form.c', 'sparse/plain.c',
  'sparse/relation.c', 'sparse/shared.c', 'sparse/step.c', 'sparse/traversal.c', 'sparse/window.c')
core_sources += files('constants.c')
core_dependencies += dependency('nettle')

# `emit` copies these into its files. LAPACKE is loaded when a program needs it, so only its header counts here.
foreach name : ['runtime_revolve', 'runtime_symmetry', 'runtime_window', 'runtime_fixpoint',
  'runtime_time_tile', 'runtime_picking', 'runtime_generic', 'runtime_cuda', 'runtime_opencl']
  core_sources += custom_target(input: name + '.h', output: name + '_lines.h', capture: true,
    command: quote_lines)
endforeach
core_sources += custom_target(output: 'runtime_matrix_lines.h', capture: true, command: quote_lines,
  input: ['runtime_matrix.h', 'runtime_matrix_solve.h', 'runtime_matrix_factorize.h', 'runtime_matrix_batch.h'])
core_dependencies += dependency('lapacke').partial_dependency(compile_args: true)
