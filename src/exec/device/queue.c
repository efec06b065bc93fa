#include "exec/device/queue.h"

#include "base/integer.h"
#include "base/stop.h"
#include "exec/compiler/cache_folder.h"
#include "exec/executor.h"

#include <omp.h>
#include <stdlib.h>

static bool has_failed(const device_queue *q)
{
    return q->failure.status != HBLTILE_OK;
}

static void note(device_queue *q, int code, const char *action)
{
    if (code && !has_failed(q))
        driver_fail(q->device, code, action, &q->failure);
}

bool device_queue_check(device_queue *q, hbltile_diag *diag)
{
    if (!has_failed(q))
        return true;
    if (diag)
        *diag = q->failure;
    q->failure.status = HBLTILE_OK;
    return false;
}

/* The place is made before the thing that it is to hold, which an exhausted arena would otherwise lose. */
static void **new_handle(device_queue *q, handle_list *list)
{
    return ARENA_PUSH(q->arena, list->items, list->count);
}

void device_queue_close(device_queue *q)
{
    const device *d = q->device;
    if (!d || !device_check_process(NULL))
        return;
    if (q->event)
        d->driver->retire(d, q->event);
    for (int k = 0; d->driver->release_kernel && k < q->kernels.count; k++)
        if (q->kernels.items[k])
            d->driver->release_kernel(q->kernels.items[k]);
    for (int k = 0; k < q->modules.count; k++)
        if (q->modules.items[k])
            d->driver->unload(d, q->modules.items[k]);
    for (int k = 0; k < q->buffers.count; k++)
        if (q->buffers.items[k])
            d->driver->release(d, q->buffers.items[k]);
    *q = (device_queue){0};
}

/* Gives each source without a module its binary. */
static void compile_missing(device_queue *q, int count, const char *const *sources, void *const *modules,
                            cached_binary *binaries)
{
    int missing = 0, failures = 0;
    for (int k = 0; k < count; k++)
        missing += !modules[k];
    const int jobs = (int)max64(min64(missing, omp_get_max_threads()), 1);
#pragma omp parallel for schedule(dynamic) num_threads(jobs) if (jobs > 1)
    for (int k = 0; k < count; k++) {
        hbltile_diag own;
        int earlier;
#pragma omp atomic read
        earlier = failures;
        if (earlier || modules[k] ||
            (stop_check(&own) && q->device->driver->compile(q->device, sources[k], &binaries[k], &own)))
            continue;
#pragma omp atomic capture
        earlier = failures++;
        if (!earlier)
            q->failure = own;
    }
}

void device_load(device_queue *q, int count, const char *const *sources, void **modules, const char **notice)
{
    const device *d = q->device;
    const int first = q->modules.count;
    for (int k = 0; k < count; k++)
        new_handle(q, &q->modules);
    void **loaded = q->modules.items + first;

    /* An entry that the driver no longer takes is compiled again. */
    arena scratch = {0};
    hbltile_diag trouble;
    const char *folder = count ? cache_folder_open(&scratch, CACHE_KERNELS, &trouble) : NULL;
    for (int k = 0; folder && k < count; k++) {
        const cached_binary kept = kernel_cache_find(&scratch, folder, d->identity, sources[k]);
        if (kept.bytes && d->driver->load(d, kept, &loaded[k]))
            loaded[k] = NULL;
    }

    cached_binary *binaries = ARENA_NEW(&scratch, cached_binary, count);
    compile_missing(q, count, sources, loaded, binaries);
    bool has_grown = false;
    for (int k = 0; k < count; k++) {
        if (!loaded[k] && !has_failed(q)) {
            note(q, d->driver->load(d, binaries[k], &loaded[k]), "load a kernel");
            if (folder && !has_failed(q) &&
                !kernel_cache_keep(&scratch, folder, d->identity, sources[k], binaries[k], &trouble))
                folder = NULL;
            has_grown = true;
        }
        free(binaries[k].bytes);
        modules[k] = loaded[k];
    }
    if (folder && has_grown)
        cache_folder_trim(folder, CACHE_MAX_ENTRIES);
    if (count && !folder)
        *notice = kernel_cache_notice(q->arena, &trouble);
    arena_free(&scratch);
}

void *device_kernel(device_queue *q, void *module, const char *name, int shared_bytes)
{
    void **kernel = new_handle(q, &q->kernels);
    if (!has_failed(q))
        note(q, q->device->driver->find_kernel(q->device, module, name, shared_bytes, kernel), "find a kernel");
    return *kernel;
}

void *device_allocate(device_queue *q, int64_t bytes, const char *purpose)
{
    const device *d = q->device;
    if (has_failed(q))
        return NULL;
    if (bytes > d->largest_buffer) {
        diag_set(&q->failure, HBLTILE_NO_MEMORY, NOWHERE, "%s would take %s, but a buffer on %s holds at most %s",
                 purpose, executor_size_text(q->arena, bytes), device_name(q->arena, d),
                 executor_size_text(q->arena, d->largest_buffer));
        return NULL;
    }

    void **address = new_handle(q, &q->buffers);
    const int code = d->driver->allocate(d, max64(bytes, 1), address);
    if (code) {
        *address = NULL;
        note(q, code, arena_format(q->arena, "hold %s (%s)", purpose, executor_size_text(q->arena, bytes)));
    }
    q->bytes += code ? 0 : bytes;
    return *address;
}

/* A graph would outlive our memory and kernels, read scalars from a dead stack, and skip all that the host decides. */
static void refuse_capture(device_queue *q)
{
    int is_capturing = 0;
    note(q, q->device->driver->is_capturing(q->device, q->stream, &is_capturing), "use the stream");
    if (is_capturing && !has_failed(q))
        diag_set(&q->failure, HBLTILE_UNSUPPORTED, NOWHERE,
                 "the stream is being captured into a CUDA graph, which cannot hold a run; make the call outside it");
}

/* A handle that is equal to the last may still stand for another stream, such as each thread's own. */
void device_begin(device_queue *q, void *stream)
{
    q->stream = stream;
    if (device_check_process(&q->failure) && q->device->driver->is_capturing)
        refuse_capture(q);
    if (q->event && !has_failed(q))
        note(q, q->device->driver->follow(q->device, stream, q->event), "use the stream");
}

void device_copy(device_queue *q, copy_direction direction, void *to, const void *from, int64_t bytes)
{
    if (!bytes || has_failed(q))
        return;
    note(q, q->device->driver->copy(q->device, q->stream, direction, to, from, bytes), "copy an array");
    if (direction == COPY_TO_HOST)
        device_finish(q);
}

void device_launch_kernel(device_queue *q, void *kernel, const kernel_call *call)
{
    if (has_failed(q))
        return;
    note(q, q->device->driver->launch(q->device, q->stream, kernel, call), "start a kernel");
    if (q->device->driver->most_pending && ++q->pending >= q->device->driver->most_pending)
        device_finish(q);
}

/* Even after a failure, since earlier commands may still use the caller's memory. */
void device_finish(device_queue *q)
{
    q->pending = 0;
    note(q, q->device->driver->finish(q->device, q->stream), "run the kernels");
}

void device_leave_running(device_queue *q)
{
    if (q->device->driver->mark && !has_failed(q))
        note(q, q->device->driver->mark(q->device, q->stream, &q->event), "use the stream");
    if (!q->device->driver->mark || has_failed(q))
        device_finish(q);
}
