test_sources += files('test_arithmetic.c', 'test_cuda_text.c', 'test_device_kernels.c', 'test_form.c',
  'test_open_kernels.c', 'test_random_kernels.c', 'test_vector_math.c')
