#include "exec/device/steps.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/plan/window_layout.h"
#include "exec/runtime_fixpoint.h"
#include "loopnest/call.h"
#include "loopnest/requirement.h"

#include <string.h>

enum { MOST_NAMED = 8 };

/* The tests that derivatives and declarations add move one number, and are no statements of the user's. */
static const char *host_notice(arena *a, const program_plan *plan)
{
    text names = {.arena = a};
    int count = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!routine_runs_on_host(step) || (step->call && requirement_explain(step->call, NULL)))
            continue;
        const char *name = step->call ? arena_format(a, "the %s that gives '%s'", call_function_name(step->call->kind),
                                                     step->call->name)
                                      : arena_format(a, "the statement '%s'", step->nest->name);
        if (strstr(text_string(&names), name) || ++count > MOST_NAMED + 1)
            continue;
        text_add(&names, "%s%s", names.length ? ", " : "", count > MOST_NAMED ? "and more" : name);
    }
    return count ? arena_format(a, "%s run%s on the host, so arrays are copied there and back", text_string(&names),
                                count == 1 ? "s" : "")
                 : NULL;
}

static void find_kernels(device_steps *s, void *const *modules)
{
    device_queue *q = &s->queue;
    arena scratch = {0};
    table found = {.arena = &scratch};
    for (int at = 0; at < s->plan->step_count; at++) {
        const device_routine *r = &s->routines.of_step[at];
        s->kernels[at] = ARENA_NEW(q->arena, void *, r->launch_count);
        for (int k = 0; k < r->launch_count; k++) {
            const char *name = arena_format(&scratch, PLAN_KERNEL_NAME "%s", r->launches[k].suffix);
            const char *key = arena_format(&scratch, "%d %s", r->source, name);
            void **kernel = table_slot(&found, key, strlen(key));
            if (!*kernel)
                *kernel = device_kernel(q, modules[r->source], name, r->launches[k].shared_bytes);
            s->kernels[at][k] = *kernel;
        }
    }
    arena_free(&scratch);
    if (s->routines.fill_source >= 0)
        s->fill = device_kernel(q, modules[s->routines.fill_source], ROUTINE_FILL_NAME, 0);
}

bool device_steps_load(device_steps *s, const program_plan *plan, const char **notice, hbltile_diag *diag)
{
    device_queue *q = &s->queue;
    arena *a = q->arena;
    s->plan = plan;
    if (!routines_make(a, plan, &s->description, &s->routines, diag))
        return false;
    s->indices = ARENA_NEW(a, device_scalar, plan->buffer_count);
    s->kernels = ARENA_NEW(a, void **, plan->step_count);

    void **modules = ARENA_NEW(a, void *, s->routines.source_count);
    const char *of_cache = NULL, *of_host = host_notice(a, plan);
    device_load(q, s->routines.source_count, s->routines.sources, modules, &of_cache);
    *notice = of_cache && of_host ? arena_format(a, "%s\n%s", of_cache, of_host) : of_cache ? of_cache : of_host;
    find_kernels(s, modules);
    if (s->routines.workspace_bytes)
        s->workspace = device_allocate(q, s->routines.workspace_bytes, "the kernels' workspace");
    return device_queue_check(q, diag);
}

void device_fill(device_steps *s, const array *of, void *address, double number)
{
    const routine_fill fill = routine_fill_of(&s->description, of, number);
    if (array_elements(of))
        device_launch_kernel(&s->queue, s->fill,
                             &(kernel_call){fill.blocks, fill.threads, 1, 3, &address, fill.numbers, 0});
}

double device_read(device_steps *s, const array *of, const void *address)
{
    device_scalar element = {0};
    device_copy(&s->queue, COPY_TO_HOST, &element, address, dtype_bytes(of->type));
    return dtype_get(of->type, &element, 0);
}

void device_set_index(device_steps *s, int buffer, void *address, int64_t index)
{
    const array *of = s->plan->buffers[buffer].array;
    dtype_set(of->type, &s->indices[buffer], 0, (double)index);
    if (s->routines.is_read_index[buffer])
        device_fill(s, of, address, (double)index);
}

static int64_t index_in(const device_steps *s, int buffer)
{
    return (int64_t)dtype_get(s->plan->buffers[buffer].array->type, &s->indices[buffer], 0);
}

bool device_run_routine(device_steps *s, const plan_step *step, void *const *arrays)
{
    static const array flag = {.type = DTYPE_I32};
    const device_routine *r = &s->routines.of_step[step - s->plan->steps];
    void *taken[ROUTINE_MAX_ARRAYS + 1];
    int64_t numbers[PLAN_MAX_DEPTH + 1];
    kernel_call call = {.array_count = r->array_count + (r->workspace_bytes > 0),
                        .number_count = r->index_count + r->takes_round,
                        .arrays = taken,
                        .numbers = numbers};
    for (int k = 0; k < r->array_count; k++)
        taken[k] = arrays[r->arrays[k]];
    taken[r->array_count] = s->workspace;
    for (int k = 0; k < r->index_count; k++)
        numbers[k] = index_in(s, step->buffers[step->buffer_count - r->index_count + k]);

    if (r->tests_positions)
        device_fill(s, &flag, s->workspace, 0);
    for (int k = 0; k < r->launch_count; k++) {
        call.blocks = r->launches[k].blocks;
        call.threads = r->launches[k].threads;
        call.shared_bytes = r->launches[k].shared_bytes;
        numbers[r->index_count] = r->launches[k].round;
        device_launch_kernel(&s->queue, s->kernels[step - s->plan->steps][k], &call);
    }
    return !r->tests_positions || device_read(s, &flag, s->workspace) == 0;
}

void device_compare(device_steps *s, const plan_step *loop, void *const *addresses, struct hbl_rounds *rounds)
{
    const device_routine *r = &s->routines.of_step[loop - s->plan->steps];
    arena scratch = {0};
    void **arrays = ARENA_NEW(&scratch, void *, loop->buffer_count);
    for (int b = 0; b < loop->buffer_count; b++)
        arrays[b] = addresses[loop->buffers[b]];
    device_run_routine(s, loop, arrays);

    void *seen = ARENA_NEW(&scratch, char, r->workspace_bytes);
    device_copy(&s->queue, COPY_TO_HOST, seen, s->workspace, r->workspace_bytes);
    (r->compared == DTYPE_F32 ? hbl_merge_float : hbl_merge_double)(rounds, seen, r->launches[0].blocks, r->epsilon);
    arena_free(&scratch);
}

void device_point_at_indices(device_steps *s, const plan_step *step, void **arrays)
{
    for (int b = 1 + window_first_index(step->call); b < step->buffer_count; b++)
        arrays[b] = &s->indices[step->buffers[b]];
}

static int64_t bytes_at(const device_steps *s, const plan_step *step, int place)
{
    return buffer_bytes(s->plan->buffers[step->buffers[place]].array);
}

void *device_download(device_steps *s, const plan_step *step, void *const *arrays, int first, int first_read,
                      void **copies)
{
    int64_t bytes = 0;
    for (int b = first; b < step->buffer_count; b++)
        bytes = saturating_add(bytes, round_up(bytes_at(s, step, b), BUFFER_ALIGNMENT));
    char *block = buffer_alloc(bytes), *next = block;
    if (!block) {
        diag_set(&s->queue.failure, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to copy arrays from the device");
        return NULL;
    }

    for (int b = first; b < step->buffer_count; next += round_up(bytes_at(s, step, b++), BUFFER_ALIGNMENT)) {
        copies[b] = next;
        if (b >= first_read)
            device_copy(&s->queue, COPY_TO_HOST, next, arrays[b], bytes_at(s, step, b));
    }
    return block;
}

void device_upload(device_steps *s, const plan_step *step, void *const *arrays, int count, void *const *copies)
{
    for (int b = 0; b < count; b++)
        device_copy(&s->queue, COPY_TO_DEVICE, arrays[b], copies[b], bytes_at(s, step, b));
}
