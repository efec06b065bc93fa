test_sources += files('factor_files.c', 'shell.c', 'test_adjoints.c', 'test_analyses.c', 'test_cp.c', 'test_failures.c', 'test_figures.c',
  'test_gpus.c', 'test_inputs.c', 'test_manual.c', 'test_programs.c', 'test_report.c', 'test_run.c', 'test_usage.c')

# Preloaded into the command, and so into its compiler, which has no sanitizer's runtime.
shared_module('write-fault', 'write_fault.c', name_prefix: '', dependencies: dependency('dl'),
  override_options: ['b_sanitize=none'])
