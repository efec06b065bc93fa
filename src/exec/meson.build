core_sources += files('kernel_c.c', 'kernel_c_math.c', 'kernel_c_pack.c', 'kernel_c_tile.c', 'kernel_c_vector.c')
core_sources += files('buffer.c', 'plain_order.c', 'reference.c', 'reference_math.c', 'reference_product.c', 'reference_program.c')
core_sources += files('program_plan.c', 'plan_step.c', 'nest_match.c', 'fusion.c', 'plain_c.c', 'executor.c', 'emit.c', 'c_name.c')
core_sources += files('arithmetic_c.c', 'kernel_c_ahead.c', 'kernel_c_store.c', 'kernel_c_value.c')
core_sources += files('cache_folder.c', 'compiler.c', 'kernel_cache.c')
core_dependencies += dependency('nettle')
core_sources += files('plan_buffers.c', 'plan_events.c', 'matrix_call.c', 'window_layout.c', 'emit_call.c')
core_sources += files('stepper.c', 'strided.c')
core_sources += files('replay.c', 'plan_snapshots.c', 'snapshots.c', 'emit_snapshots.c')
core_sources += files('mirror.c', 'repack.c')
core_sources += files('fixpoint.c', 'plan_views.c')

# `emit` copies these into its files. LAPACKE is loaded when a program needs it, so only its header counts here.
foreach name : ['runtime_math', 'runtime_matrix', 'runtime_revolve', 'runtime_symmetry', 'runtime_window', 'runtime_fixpoint']
  core_sources += custom_target(input: ['quote_lines.sed', name + '.h'], output: name + '_lines.h', capture: true,
    command: [find_program('sed'), '-f', '@INPUT0@', '@INPUT1@'])
endforeach
core_dependencies += dependency('lapacke').partial_dependency(compile_args: true)
core_sources += files('kernel_c_domain.c', 'kernel_c_extreme.c')
core_sources += files('c_compare.c', 'c_predefined.c', 'c_rewrite.c', 'c_routine.c')
subdir('sparse')
