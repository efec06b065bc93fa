#include "exec/executor.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"
#include "exec/device/operands.h"
#include "exec/device/steps.h"
#include "exec/matrix_call.h"
#include "exec/mirror.h"
#include "exec/sparse/filling.h"
#include "exec/stepper.h"
#include "exec/team.h"
#include "loopnest/timeline.h"

#include <omp.h>
#include <stdlib.h>

typedef struct {
    int64_t bytes;
    int only_copied_to; /* the output that it is copied to, if that is its one use; else -1 */
    void *spare;        /* room for a copy, from the first time that it overlapped an output */
} input_state;

/* The memory of an output, in one run. */
typedef struct {
    uintptr_t start, end;
    int output;
} output_range;

struct executor {
    program_plan plan;
    const char *notice;
    bool trusts_symmetry;
    thread_rule rule;
    arena stepper_arena;
    stepper stepper; /* for the plan's threads; it has a workspace only once it is complete */
    int kernel_count;
    const int *kernel_of_step;
    cached_kernel *kernels;
    char *temporaries;
    input_state *inputs;
    int range_count;
    output_range *ranges;  /* of the outputs that are not empty, by address */
    sparse_data **entries; /* by buffer: of a sparse temporary or input, which may share its handle with an output */
    /* Only on a device, whose queue then owns the temporaries and the spares. */
    device_steps *device;
    device_operands operands;
    void *stream;
    double device_seconds;
};

const char *executor_size_text(arena *a, int64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = bytes ? (63 - __builtin_clzll((uint64_t)bytes)) / 10 : 0;
    double size = (double)bytes / (double)(INT64_C(1) << 10 * unit);
    return arena_format(a, "%s%.4g %s", bytes == INT64_MAX ? "over " : "", size, units[unit]);
}

int64_t executor_operand_bytes(const program *p)
{
    int64_t bytes = 0;
    for (int i = 0; i < p->input_count; i++)
        bytes = saturating_add(bytes, p->inputs[i].optional ? 0 : buffer_bytes(p->inputs[i].value->array));
    for (int o = 0; o < p->output_count; o++)
        bytes = saturating_add(bytes, buffer_bytes(p->outputs[o]->array));
    return bytes;
}

/* With overcommitted memory, allocation would succeed and the process be killed later. */
bool executor_check_memory(arena *a, const program *p, const machine *m, int64_t own_bytes, hbltile_diag *diag)
{
    int64_t bytes = saturating_add(own_bytes, executor_operand_bytes(p));
    if (bytes <= m->memory_bytes)
        return true;
    const timeline t = timeline_of(a, p);
    const int *last_uses = timeline_last_uses(a, &t, p);
    const array *largest = &(array){.name = ""};
    for (int v = 0; v < p->value_count; v++)
        if (last_uses[v] >= 0 && (!*largest->name || buffer_bytes(p->values[v]->array) > buffer_bytes(largest)))
            largest = p->values[v]->array;
    return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "the program needs %s of memory, but %s has %s; its largest array is '%s', of %s",
                     executor_size_text(a, bytes), m->gpu ? "the device" : "this machine",
                     executor_size_text(a, m->memory_bytes), largest->name,
                     executor_size_text(a, buffer_bytes(largest)));
}

static bool make_plan(executor *e, arena *a, const program *p, const machine *m, const plan_options *options,
                      hbltile_diag *diag)
{
    if (!program_plan_make(a, p, m, options, &e->plan, diag))
        return false;
    for (int s = 0; s < e->plan.step_count; s++)
        if (e->plan.steps[s].kind == STEP_CALL && !matrix_call_load(e->plan.steps[s].call, diag))
            return false;
    return options->team ||
           executor_check_memory(a, p, m,
                                 saturating_add(e->plan.temporary_bytes, program_plan_workspace_bytes(&e->plan)), diag);
}

/* Whether the program's only run is over in a small part of a compiler's time without one. The bound is low, since a
 * kernel in the cache would serve later processes too. */
static bool needs_no_compiler(const program *p, const machine *m, plan_options options)
{
    static const double most_cycles_lost = 1e8;
    if (!options.may_skip_compiler || options.compile != COMPILE_AUTO || plan_compiles_always(options.compile) ||
        options.schedules || options.memory_bytes)
        return false;
    int sparse_inputs = 0; /* the work of two may be far more than their counts of entries suggest */
    for (int i = 0; i < p->input_count; i++)
        sparse_inputs += p->inputs[i].value->array->sparse_axes != 0;
    if (sparse_inputs > 1)
        return false;

    arena scratch = {0};
    program_plan plan;
    hbltile_diag ignored; /* the real plan meets the same fault */
    options.compile = COMPILE_NEVER;
    const bool is_brief = program_plan_make(&scratch, p, m, &options, &plan, &ignored) &&
                          program_plan_cycles_lost(&plan) <= most_cycles_lost;
    arena_free(&scratch);
    return is_brief;
}

static bool load_kernels(executor *e, arena *a, const machine *m, plan_kernels wanted, hbltile_diag *diag)
{
    e->kernel_count = wanted.count;
    e->kernels = ARENA_NEW(a, cached_kernel, wanted.count);
    for (int k = 0; k < wanted.count; k++)
        e->kernels[k].source = wanted.sources[k];
    if (wanted.count && !kernel_cache_load(a, m, wanted.count, e->kernels, PLAN_KERNEL_NAME, &e->notice, diag))
        return false;
    e->kernel_of_step = wanted.of_step;
    return true;
}

static void release_stepper(executor *e)
{
    stepper_release(&e->stepper);
    free(e->stepper.workspace);
    arena_free(&e->stepper_arena);
}

/* The kernels serve any number of threads, but their grids and their workspace are for one number. */
static void prepare_stepper(executor *e, int threads)
{
    const stepper before = e->stepper;
    release_stepper(e);
    e->stepper = (stepper){.progress = before.progress, .progress_context = before.progress_context};

    e->plan.threads = threads;
    e->stepper = stepper_make(&e->stepper_arena, &e->plan, e->device);
    e->stepper.progress = before.progress;
    e->stepper.progress_context = before.progress_context;
    for (int s = 0; e->kernel_of_step && s < e->plan.step_count; s++)
        if (e->kernel_of_step[s] >= 0)
            e->stepper.runners[s].function = e->kernels[e->kernel_of_step[s]].function;
    e->stepper.workspace = buffer_alloc(e->stepper.workspace_bytes);
}

int executor_threads(const executor *e)
{
    return threads_now(e->rule);
}

static void study_inputs(executor *e, arena *a)
{
    const program_plan *plan = &e->plan;
    e->inputs = ARENA_NEW(a, input_state, plan->program->input_count);
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (int b = 0; b < step->buffer_count; b++) { /* a group's first buffer may be an input */
            const plan_buffer *read = &plan->buffers[step->buffers[b]], *written = &plan->buffers[step->buffers[0]];
            if (read->kind != BUFFER_INPUT)
                continue;
            input_state *input = &e->inputs[read->place];
            bool only_copied =
                !input->bytes && step->kind == STEP_COPY && step->repeats == 1 && written->kind == BUFFER_OUTPUT;
            *input = (input_state){buffer_bytes(read->array), only_copied ? written->place : -1, NULL};
        }
}

/* Once it has its plan, its kernels and its temporaries. On failure it is freed. */
static executor *prepare_runs(executor *e, arena *a, const machine *host, const plan_options *options,
                              hbltile_diag *diag)
{
    study_inputs(e, a);
    e->ranges = ARENA_NEW(a, output_range, e->plan.program->output_count);
    e->entries = ARENA_NEW(a, sparse_data *, e->plan.buffer_count);
    for (int b = 0; b < e->plan.buffer_count; b++)
        if (e->plan.buffers[b].array->sparse_axes && e->plan.buffers[b].kind != BUFFER_OUTPUT)
            e->entries[b] = ARENA_NEW(a, sparse_data, 1);
    e->trusts_symmetry = options->trusts_symmetry;
    e->rule = threads_rule(options->threads, host->cores);
    prepare_stepper(e, executor_threads(e));
    if (e->temporaries && e->stepper.workspace)
        return e;
    executor_free(e);
    diag_set(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory for %s of temporary arrays",
             executor_size_text(a, e->plan.temporary_bytes + e->stepper.workspace_bytes));
    return NULL;
}

executor *executor_make(arena *a, const program *p, const machine *m, const plan_options *options, hbltile_diag *diag)
{
    executor *e = ARENA_NEW(a, executor, 1);
    plan_options chosen = options ? *options : (plan_options){0};
    const char *filled = NULL; /* a team checks its whole program */
    if ((!chosen.team && !filling_check(a, p, &filled, diag)) ||
        (!chosen.team && !executor_check_memory(a, p, m, 0, diag)))
        return NULL;
    if (!chosen.team && needs_no_compiler(p, m, chosen))
        chosen.compile = COMPILE_NEVER;
    if (!make_plan(e, a, p, m, &chosen, diag))
        return NULL;
    const plan_kernels wanted = program_plan_kernels(a, &e->plan);
    if (chosen.team && !chosen.team->admit(chosen.team, &e->plan, &wanted, diag))
        return NULL;
    hbltile_diag trouble;
    if (!load_kernels(e, a, m, wanted, &trouble)) {
        e->notice = arena_format(a, "%s; running plain loops and built-in kernels, which are slower", trouble.message);
        chosen.compile = COMPILE_NEVER;
        if (!make_plan(e, a, p, m, &chosen, diag))
            return NULL;
    }
    if (filled)
        e->notice = e->notice ? arena_format(a, "%s\n%s", e->notice, filled) : filled;
    e->temporaries = buffer_alloc(e->plan.temporary_bytes);
    return prepare_runs(e, a, m, &chosen, diag);
}

executor *executor_make_on_device(arena *a, const program *p, const machine *m, const plan_options *options,
                                  const device *d, const bool *is_constant, hbltile_diag *diag)
{
    executor *e = ARENA_NEW(a, executor, 1);
    options = options ? options : &(plan_options){0};
    machine host;
    if (!machine_detect(&host, diag) || !executor_check_memory(a, p, m, 0, diag) ||
        !make_plan(e, a, p, m, options, diag))
        return NULL;
    e->device = ARENA_COPY(a, (&(device_steps){.queue = {.arena = a, .device = d}, .description = *m->gpu}), 1);
    device_queue *q = &e->device->queue;
    e->operands = device_operands_make(q, &e->plan, is_constant);
    e->temporaries = device_allocate(q, e->plan.temporary_bytes, "the temporary arrays");
    if (device_queue_check(q, diag) && device_steps_load(e->device, &e->plan, &e->notice, diag))
        return prepare_runs(e, a, &host, options, diag);
    device_queue_close(q);
    return NULL;
}

static int compare_ranges(const void *left, const void *right)
{
    const output_range *x = left, *y = right;
    return (x->start >= y->end) - (y->start >= x->end); /* 0 if they overlap */
}

/* A network has hundreds of inputs and of outputs, too many to compare each pair in every run. */
static void sort_outputs(executor *e, void *const *outputs)
{
    const program *p = e->plan.program;
    e->range_count = 0;
    for (int o = 0; o < p->output_count; o++) {
        const uintptr_t start = (uintptr_t)outputs[o], bytes = (uintptr_t)buffer_bytes(p->outputs[o]->array);
        if (bytes)
            e->ranges[e->range_count++] = (output_range){start, start + bytes, o};
    }
    qsort(e->ranges, (size_t)e->range_count, sizeof *e->ranges, compare_ranges);
}

/* An output that shares memory with these bytes, or -1. */
static int overlapping_output(const executor *e, const void *data, int64_t bytes)
{
    const output_range wanted = {.start = (uintptr_t)data, .end = (uintptr_t)data + (uintptr_t)bytes};
    const output_range *found = bsearch(&wanted, e->ranges, (size_t)e->range_count, sizeof wanted, compare_ranges);
    return bytes && found ? found->output : -1;
}

static bool bind_input(executor *e, int buffer, const void *data, void *const *outputs, hbltile_diag *diag)
{
    const program *p = e->plan.program;
    const plan_buffer *b = &e->plan.buffers[buffer];
    input_state *input = &e->inputs[b->place];
    e->stepper.addresses[buffer] = (void *)data; /* it is only read */
    if (!data)
        return p->inputs[b->place].optional || !input->bytes ||
               DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the input '%s' has no data", b->array->name);

    const int o = overlapping_output(e, data, input->bytes);
    if (o < 0 || (o == input->only_copied_to && data == outputs[o])) /* the second is an update in place */
        return true;

    if (!input->spare)
        input->spare = e->device ? device_allocate(&e->device->queue, input->bytes, "a copy of an input")
                                 : buffer_alloc(input->bytes);
    if (!input->spare)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to copy '%s', which overlaps '%s'",
                         b->array->name, p->outputs[o]->array->name);
    stepper_copy(&e->stepper, b->array, input->spare, data);
    e->stepper.addresses[buffer] = input->spare;
    return true;
}

static bool bind_buffers(executor *e, const void *const *inputs, void *const *outputs, hbltile_diag *diag)
{
    sort_outputs(e, outputs);
    for (int buffer = 0; buffer < e->plan.buffer_count; buffer++) {
        const plan_buffer *b = &e->plan.buffers[buffer];
        if (e->entries[buffer] && (b->kind != BUFFER_INPUT || inputs[b->place])) {
            e->stepper.addresses[buffer] = e->entries[buffer];
            if (b->kind == BUFFER_INPUT)
                sparse_assign(e->entries[buffer], inputs[b->place]);
        } else if (b->kind == BUFFER_TEMPORARY) {
            e->stepper.addresses[buffer] = e->temporaries + b->offset;
        } else if (b->kind == BUFFER_OUTPUT) {
            e->stepper.addresses[buffer] = outputs[b->place];
            if (!outputs[b->place] && array_elements(b->array))
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the output '%s' has no buffer", b->array->name);
        } else if (b->kind == BUFFER_INPUT && !bind_input(e, buffer, inputs[b->place], outputs, diag)) {
            return false;
        }
    }
    return true;
}

static bool run_on_device(executor *e, const void *const *inputs, void *const *outputs, hbltile_diag *diag)
{
    device_operands *o = &e->operands;
    for (int i = 0; i < e->plan.program->input_count && !e->trusts_symmetry; i++)
        if (!device_operands_test_symmetry(o, i, inputs[i], e->plan.threads, diag))
            return false;
    if (!device_operands_send(o, inputs, outputs, diag))
        return false;

    const double start = omp_get_wtime();
    if (!bind_buffers(e, o->inputs, o->outputs, diag) || !stepper_run(&e->stepper, diag))
        return false;
    if (o->returns_to_host) {
        device_finish(o->queue);
        e->device_seconds = omp_get_wtime() - start;
    }
    device_operands_fetch(o, outputs);
    return true;
}

/* A failure of the device explains any other. */
static bool run_on_stream(executor *e, const void *const *inputs, void *const *outputs, hbltile_diag *diag)
{
    device_queue *q = &e->device->queue;
    device_begin(q, e->stream);
    if (!device_queue_check(q, diag))
        return false;
    const bool ran = run_on_device(e, inputs, outputs, diag);
    if (ran && !e->operands.returns_to_host)
        device_leave_running(q);
    else
        device_finish(q);
    return device_queue_check(q, diag) && ran;
}

bool executor_run(executor *e, const void *const *inputs, void *const *outputs, hbltile_diag *diag)
{
    const int threads = executor_threads(e);
    if (threads != e->plan.threads || !e->stepper.workspace)
        prepare_stepper(e, threads);
    if (!e->stepper.workspace)
        arena_exhausted();
    if (e->device)
        return run_on_stream(e, inputs, outputs, diag);

    const program *p = e->plan.program;
    for (int i = 0; i < p->input_count && !e->trusts_symmetry; i++)
        if (!mirror_test_input(p->inputs[i].value->array, inputs[i], e->plan.threads, diag))
            return false;
    return bind_buffers(e, inputs, outputs, diag) && stepper_run(&e->stepper, diag);
}

void executor_set_progress(executor *e, hbltile_progress *progress, void *context)
{
    e->stepper.progress = progress;
    e->stepper.progress_context = context;
}

void executor_set_stream(executor *e, void *stream)
{
    e->stream = stream;
}

double executor_device_seconds(const executor *e)
{
    return e->device_seconds;
}

int64_t executor_bytes(const executor *e)
{
    return e->device ? e->device->queue.bytes - device_operands_constant_bytes(&e->operands)
                     : e->plan.temporary_bytes + program_plan_workspace_bytes(&e->plan);
}

const char *executor_notice(const executor *e)
{
    return e->notice;
}

int64_t executor_rounds(const executor *e, bool of_derivatives)
{
    return e->stepper.rounds ? e->stepper.rounds[of_derivatives] : 0;
}

double executor_share_of_flops(const executor *e)
{
    return stepper_share_of_flops(&e->stepper);
}

int64_t executor_forward_steps(const executor *e)
{
    return e->stepper.forward_steps ? *e->stepper.forward_steps : 0;
}

const program_plan *executor_plan(const executor *e)
{
    return &e->plan;
}

void executor_free(executor *e)
{
    if (!e)
        return;
    release_stepper(e);
    if (e->device) {
        device_queue_close(&e->device->queue);
        return;
    }
    kernel_cache_unload(e->kernel_count, e->kernels);
    for (int i = 0; i < e->plan.program->input_count; i++)
        free(e->inputs[i].spare);
    for (int b = 0; b < e->plan.buffer_count; b++)
        if (e->entries[b])
            sparse_clear(e->entries[b]);
    free(e->temporaries);
}
