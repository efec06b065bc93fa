#include "exec/device/device.h"

#include "base/integer.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static device *devices[DEVICE_KINDS][DEVICE_MAX_NUMBER + 1];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner; /* the process that first loaded a driver */

bool device_check_process(hbltile_diag *diag)
{
    const pid_t first = owner;
    return !first || first == getpid() ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "this process was forked from one that had opened a device, so it cannot use one; start it anew "
                     "(in Python, by the start method \"spawn\")");
}

static device *open_new(device_kind kind, int number, hbltile_diag *diag)
{
    device *d = calloc(1, sizeof *d);
    if (!d) {
        diag_set(diag, HBLTILE_NO_MEMORY, NOWHERE, "out of memory");
        return NULL;
    }
    *d = (device){.driver = kind == DEVICE_CUDA ? &cuda_driver : &opencl_driver,
                  .kind = kind,
                  .number = number,
                  .description = gpu_default};

    /* A library that was built with -ffast-math turns on flush-to-zero as it loads. */
    fenv_t hosts;
    fegetenv(&hosts);
    const bool opened = d->driver->open(d, diag);
    fesetenv(&hosts);
    if (opened)
        return d;
    free(d);
    return NULL;
}

const device *device_open(device_kind kind, int number, hbltile_diag *diag)
{
    if (!device_check_process(diag))
        return NULL;
    const pid_t before = atomic_exchange(&owner, getpid()); /* first, so that no child waits for this lock */
    pthread_mutex_lock(&opening);
    if (!devices[kind][number])
        devices[kind][number] = open_new(kind, number, diag);
    const device *d = devices[kind][number];

    static bool any_is_open;
    any_is_open |= d != NULL;
    owner = any_is_open ? getpid() : before;
    pthread_mutex_unlock(&opening);
    return d;
}

gpu device_description(const device *d, const gpu *asked)
{
    const gpu *real = &d->description;
    gpu g = asked ? *asked : *real;
    for (const gpu_figure *f = gpu_figures; f->name; f++) {
        int64_t *figure = (int64_t *)((char *)&g + f->offset);
        *figure = min64(max64(*figure, f->least), f->most);
    }

    g.block_threads = INT64_C(1) << (63 - __builtin_clzll((uint64_t)g.block_threads));
    while (g.block_threads > max64(real->block_threads, 1))
        g.block_threads /= 2;
    g.shared_bytes = min64(g.shared_bytes, real->shared_bytes);
    g.memory_bytes = min64(g.memory_bytes, real->memory_bytes);
    g.f64_lanes = real->f64_lanes ? g.f64_lanes : 0;
    return g;
}

/* A driver's text need not be UTF-8. */
const char *device_name(arena *a, const device *d)
{
    char *name = arena_format(a, "%s:%d (%s)", device_kind_name(d->kind), d->number, d->description.name);
    for (char *c = name; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return name;
}

bool device_is_address(const device *d, const void *address)
{
    return d && address && d->driver->locate && d->driver->locate(d, address) != ON_THE_HOST;
}
