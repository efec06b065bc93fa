/* Lowers schedules that were planned for a GPU to the kernel form. */
#ifndef CODEGEN_DEVICE_LOWER_H
#define CODEGEN_DEVICE_LOWER_H

#include "codegen/form/form.h"
#include "tiler/schedule.h"

/* One start of a kernel, on a line of blocks that are each a line of threads. */
typedef struct {
    const char *name;
    int64_t blocks; /* from 1 to INT_MAX */
    int threads;
    int registers;        /* the most that a thread may use, for as many blocks to share a core as the plan counts on */
    int64_t shared_bytes; /* of its HBL_ROOM */
} device_launch;

/* Each kernel has the same parameters: the listed arrays, and then the workspace if there is any. In OpenCL each of
 * those is a buffer and a long, the bytes from its start. The workspace, and every array of 64 bytes or more, must
 * start at a multiple of 16 bytes. */
typedef struct {
    const form_module *module;
    int launch_count;
    device_launch launches[2]; /* in order; the second adds up a split sum */
    int array_count;
    const int *arrays; /* places among the references of a lone statement, or among the arrays of a group */
    int64_t workspace_bytes;
} device_code;

/* The kernels' names start with the one given. */
device_code lower_for_device(arena *a, const schedule *root, const char *name);

#endif
