/* Runs programs on buffers that show any access outside them. */
#ifndef SUPPORT_GUARDED_H
#define SUPPORT_GUARDED_H

#include "exec/device/device.h"
#include "exec/executor.h"

typedef void program_runner(void *context, const void *const *inputs, void *const *outputs);

/* Runs twice: with every buffer right after an unreadable page, then right before one. Inputs are read-only, and the
 * bytes at an output's other end are watched. Fails the test, naming `what`, unless the outputs are the reference's. */
void support_check_runner(const program *p, program_runner *run, void *context, const char *what);
/* The same for the executor, which must have no notice to give. */
void support_check_executor(const program *p, const machine *m, const plan_options *options, const char *what);

/* This machine, or with a target one of its narrower vector units. Skips the test if the processor lacks that. */
machine support_machine(const char *target);
/* This machine with the vectors and registers of AVX-512. Without those, its compiled kernels still run, in the
 * compiler's generic vectors, but its built-in ones do not. */
machine support_wide_machine(void);
/* The first OpenCL device, or if HBLTILE_TEST_DEVICE is `cuda` the first GPU. */
const device *support_device(void);

#endif
