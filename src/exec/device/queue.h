/* One program's use of a device: its memory, its kernels, and its commands in their order.
 *
 * The first failure is kept, and all commands after it do nothing until device_queue_check has reported it. */
#ifndef EXEC_DEVICE_QUEUE_H
#define EXEC_DEVICE_QUEUE_H

#include "exec/device/device.h"

typedef struct {
    int count;
    void **items;
} handle_list;

/* Start from (device_queue){.arena = a, .device = d}, and end with device_queue_close. */
typedef struct {
    arena *arena;
    const device *device;
    hbltile_diag failure;
    handle_list buffers, modules, kernels;
    int64_t bytes; /* of those buffers */
    int pending;   /* launches that may not have ended */
    void *stream;
    void *event; /* NULL, or the end of the last run that returned before its commands were done */
} device_queue;

bool device_queue_check(device_queue *q, hbltile_diag *diag);
/* Waits for the commands, and frees all that the queue has. */
void device_queue_close(device_queue *q);

/* Compiles in parallel the sources that the cache lacks, and loads all. `*notice` is set if the cache had to be passed
 * over. */
void device_load(device_queue *q, int count, const char *const *sources, void **modules, const char **notice);
void *device_kernel(device_queue *q, void *module, const char *name, int shared_bytes);
/* Not cleared. `purpose` names it in a message. */
void *device_allocate(device_queue *q, int64_t bytes, const char *purpose);

/* Commands follow those of earlier runs, on whatever stream those were. */
void device_begin(device_queue *q, void *stream);
/* One to the host is complete when it returns. */
void device_copy(device_queue *q, copy_direction direction, void *to, const void *from, int64_t bytes);
void device_launch_kernel(device_queue *q, void *kernel, const kernel_call *call);
void device_finish(device_queue *q);
/* Ends a run without waiting for it, if the driver allows that. */
void device_leave_running(device_queue *q);

#endif
