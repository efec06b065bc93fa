/* The process's devices, and what programs are planned for on them. */
#ifndef EXEC_DEVICE_DEVICE_H
#define EXEC_DEVICE_DEVICE_H

#include "exec/device/driver.h"

/* Loads the driver if need be. NULL on failure. */
const device *device_open(device_kind kind, int number, hbltile_diag *diag);
/* Neither driver survives a fork, so this fails in the child of a process that has opened a device. */
bool device_check_process(hbltile_diag *diag);
/* The device's own description or, unless that is NULL, `asked` within the device's limits. */
gpu device_description(const device *d, const gpu *asked);
/* "cuda:0 (NVIDIA H100)" */
const char *device_name(arena *a, const device *d);
/* Whether a caller's address lies on any device of this one's kind. */
bool device_is_address(const device *d, const void *address);

#endif
