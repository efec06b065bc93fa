/* All that differs between CUDA and OpenCL on the host. Both are loaded at run time, by declarations of our own. */
#ifndef EXEC_DEVICE_DRIVER_H
#define EXEC_DEVICE_DRIVER_H

#include "exec/compiler/kernel_cache.h"
#include "exec/device/kind.h"
#include "machine/gpu.h"

/* One of the process's devices. Once it is open it stays so, and does not change. */
typedef struct device {
    const struct driver *driver;
    device_kind kind;
    int number;
    gpu description; /* with the device's real limits as `block_threads` and `shared_bytes` */
    int64_t largest_buffer;
    char identity[1024]; /* all that compiled code depends on, besides its source */
    /* The driver's own. */
    void *handle, *context, *queue;
    char options[64]; /* for its compiler */
} device;

/* A kernel's parameters are the arrays, and then the numbers. An address on a device is never dereferenced on the host,
 * but bytes may be added to it. */
typedef struct {
    int64_t blocks;
    int threads;
    int array_count, number_count;
    void *const *arrays;
    const int64_t *numbers;
    int shared_bytes; /* of its HBL_ROOM */
} kernel_call;

typedef enum { COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICE } copy_direction;

enum { ON_THE_HOST = -1 };

/* A function that gives an int gives 0, or the driver's code for an error. All may be called from several threads. */
typedef struct driver {
    const char *name;
    /* Fills in the device that has this `number`, from a description that starts as gpu_default. One call at a time. */
    bool (*open)(device *d, hbltile_diag *diag);
    const char *(*error_name)(int code); /* or NULL */
    bool (*lacks_memory)(int code);

    /* The binary's bytes are for `free`. */
    bool (*compile)(const device *d, const char *source, cached_binary *binary, hbltile_diag *diag);
    int (*load)(const device *d, cached_binary binary, void **module);
    void (*unload)(const device *d, void *module);
    int (*find_kernel)(const device *d, void *module, const char *name, int shared_bytes, void **kernel);
    void (*release_kernel)(void *kernel); /* or NULL */

    int (*allocate)(const device *d, int64_t bytes, void **address);
    void (*release)(const device *d, void *address);

    /* These run in the order of their stream, and may return before they are done. A copy from ordinary host memory
     * has read it by then. */
    int (*copy)(const device *d, void *stream, copy_direction direction, void *to, const void *from, int64_t bytes);
    int (*launch)(const device *d, void *stream, void *kernel, const kernel_call *call);
    int (*finish)(const device *d, void *stream);
    int most_pending; /* launches between two calls of `finish`, if the driver would let its queue grow for ever */

    /* The rest is NULL unless callers can bring memory and streams of their own. */
    /* The number of the device that has this address, or ON_THE_HOST. */
    int (*locate)(const device *d, const void *address);
    /* `*answer` is not 0 if the stream's commands go into a graph, to be run later. */
    int (*is_capturing)(const device *d, void *stream, int *answer);
    /* Notes how far the stream has been filled. `*event` is made if it is NULL. */
    int (*mark)(const device *d, void *stream, void **event);
    /* Makes the stream's later work wait for the mark. */
    int (*follow)(const device *d, void *stream, void *event);
    /* Waits for the mark, and frees the event. */
    void (*retire)(const device *d, void *event);
} driver;

extern const driver cuda_driver, opencl_driver;

/* Sets the function pointer at `place`. If the library lacks the function, `*missing` gets its name. */
void driver_find(void *library, const char *name, void *place, const char **missing);
/* These fail with the messages that the drivers share. */
bool driver_refuse_number(const device *d, int count, hbltile_diag *diag);
bool driver_fail(const device *d, int code, const char *action, hbltile_diag *diag);
bool driver_refuse_source(const device *d, int code, const char *log, hbltile_diag *diag);

#endif
