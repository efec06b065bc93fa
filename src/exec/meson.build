core_sources += files('kernel_c.c', 'kernel_c_math.c', 'kernel_c_pack.c', 'kernel_c_tile.c', 'kernel_c_vector.c')
core_sources += files('buffer.c', 'plain_order.c', 'reference.c', 'reference_program.c')
