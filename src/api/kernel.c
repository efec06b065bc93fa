/* Programs as code: compiled and run, or written as C. */
#include "api/call.h"
#include "api/option_uses.h"
#include "api/options.h"
#include "api/program.h"
#include "exec/buffer.h"
#include "exec/constants.h"
#include "exec/device/device.h"
#include "exec/emit/emit.h"
#include "exec/executor.h"
#include "exec/sparse/data.h"
#include "exec/strided.h"
#include "loopnest/counting/flops.h"
#include "loopnest/timeline.h"
#include "opt/storage/storage.h"
#include "report/c_file.h"
#include "report/listing.h"
#include "tiler/own_schedule.h"
#include "tune/calibration.h"
#include "tune/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A bound program of this size needs the compiler anyway, and runs often. Its many small statements would take the
 * interpreter as long as all the rest: so it was for MiniLM on 16 tokens. */
static const double MIN_NETWORK_FLOPS = 1e7;

struct hbltile_kernel {
    arena arena;
    const hbltile_program *program;
    machine machine;
    const device *device; /* NULL, or passes.fitting.device describes it */
    const char *device_name;
    pipeline_options passes;
    plan_options plan;
    executor *executor;
    const void **bound;       /* NULL, or for each input NULL or its constant data */
    constants derived;        /* from those: further inputs of the executor's program */
    bool needs_finite_inputs; /* the executor has made a sparse temporary dense */
    hbltile_progress *progress;
    void *progress_context;
    double flops;
    const char *notice;
    void **staging; /* for each input and then each output: dense room, from the first time that it was strided */
};

typedef struct {
    const hbltile_program *program;
    const hbltile_options *options;
    const void *const *constants;
    hbltile_kernel *kernel;
    char *source;
} generating;

typedef struct {
    hbltile_kernel *kernel;
    const void *const *inputs;
    void *const *outputs;
    const int64_t *const *input_strides, *const *output_strides;
} running;

/* The optimizer may rename or remove an index of the user's, and may bring in new ones. */
static bool check_names(arena *a, const program *written, const program *runs, const settings *o, hbltile_diag *diag)
{
    listing both = listing_of_program(a, written);
    const listing running = listing_of_program(a, runs);
    const nest **nests = ARENA_NEW(a, const nest *, both.count + running.count);
    for (int n = 0; n < both.count + running.count; n++)
        nests[n] = n < both.count ? both.nests[n] : running.nests[n - both.count];
    both = (listing){.count = both.count + running.count, .nests = nests};
    return listing_check_names(&both, o, diag);
}

static bool plan_options_of(arena *a, const program *p, const generating *job, plan_options *plan, hbltile_diag *diag)
{
    const hbltile_options *o = job->options;
    *plan = (plan_options){.threads = o->settings.threads,
                           .choose = record_choose,
                           .snapshots = o->settings.snapshots,
                           .memory_bytes = o->settings.memory_bytes};
    plan->compile = o->settings.compile;
    plan->runs_once = o->settings.repeat == 1;
    plan->may_skip_compiler = plan->runs_once && !o->check;
    plan->trusts_symmetry = o->settings.trust_symmetry;
    if (!settings_give_schedule(&o->settings))
        return true;
    if (!check_names(a, job->program->forms.expanded, p, &o->settings, diag))
        return false;
    const timeline t = timeline_of(a, p);
    const schedule **schedules = ARENA_NEW(a, const schedule *, t.count);
    for (int time = 0; time < t.count; time++) {
        if (t.events[time].statement.kind != STATEMENT_NEST)
            continue;
        const nest *n = t.events[time].statement.nest;
        schedule *own = ARENA_NEW(a, schedule, 1);
        if (!own_schedule_parse(a, n, o->settings.tile, o->settings.order, NULL, own, diag))
            return listing_blame(n, diag);
        schedules[time] = own;
    }
    plan->schedules = schedules;
    return true;
}

static const program *run_passes(hbltile_kernel *k)
{
    return pipeline_run(&k->arena, k->program->forms.expanded, forms_first_pass(&k->program->forms), PASS_LAST,
                        &k->passes, NULL);
}

static void note_constants(hbltile_kernel *k, const void *const *constants)
{
    const int count = k->program->forms.expanded->input_count;
    bool *is_constant = ARENA_NEW(&k->arena, bool, count);
    for (int i = 0; i < count; i++)
        is_constant[i] = constants[i] && !device_is_address(k->device, constants[i]); /* the host must read it */
    k->bound = ARENA_COPY(&k->arena, constants, count);
    k->passes.constant_inputs = is_constant;
}

/* Computes what depends on the constants alone, and gives the rest of the program. NULL on failure. */
static const program *fold_constants(arena *scratch, hbltile_kernel *k, const program *p, const settings *o,
                                     hbltile_diag *diag)
{
    if (!k->bound || k->needs_finite_inputs) /* a later run may plan that program again */
        return p;
    const stages split = stages_split(&k->arena, p, k->passes.constant_inputs, STAGES_BIND);
    const void **given = NULL;
    int count = 0;
    for (int i = 0; i < p->input_count; i++)
        if (k->passes.constant_inputs[i])
            *ARENA_PUSH(scratch, given, count) = k->bound[i];

    /* Copies and products have built-in kernels, and a compiler would take longer than one run of the rest. */
    const plan_options once = {
        .threads = o->threads, .compile = COMPILE_NEVER, .trusts_symmetry = o->trust_symmetry, .runs_once = true};
    return executor_check_memory(scratch, split.second, &k->machine, 0, diag) &&
                   constants_derive(&k->arena, scratch, &k->derived, &split, given, &k->machine, &once, diag)
               ? split.second
               : NULL;
}

static bool open_device(hbltile_kernel *k, const settings *o, hbltile_diag *diag)
{
    if (!storage_refuse(k->program->forms.expanded, "a device", diag))
        return false;
    k->device = device_open(o->device, o->device_number, diag);
    if (!k->device)
        return false;

    const gpu real = device_description(k->device, o->gpu);
    const gpu description = o->device == DEVICE_OPENCL ? gpu_through_opencl(real) : real;
    const machine planned = gpu_machine(&k->arena, &description);
    k->passes.fitting.device = ARENA_COPY(&k->arena, &planned, 1);
    k->device_name = device_name(&k->arena, k->device);
    return true;
}

/* The inputs after the program's own are derived from its constants. */
static executor *make_executor(arena *scratch, hbltile_kernel *k, const program *p, hbltile_diag *diag)
{
    if (!k->device)
        return executor_make(&k->arena, p, &k->machine, &k->plan, diag);
    bool *is_constant = ARENA_NEW(scratch, bool, p->input_count);
    for (int i = 0; k->bound && i < p->input_count; i++)
        is_constant[i] = i >= k->program->forms.expanded->input_count || k->bound[i];
    return executor_make_on_device(&k->arena, p, k->passes.fitting.device, &k->plan, k->device, is_constant, diag);
}

static bool compile(arena *scratch, void *context, hbltile_diag *diag)
{
    const generating *job = context;
    hbltile_kernel *k = job->kernel;
    if (!options_check_device(job->options, diag) || !c_program_refuse(&job->program->forms, diag))
        return false;
    k->program = job->program;
    k->passes = forms_pipeline(scratch, &k->program->forms, &job->options->settings, TARGET_MACHINE);
    if (job->options->settings.device && !open_device(k, &job->options->settings, diag))
        return false;
    if (job->constants)
        note_constants(k, job->constants);
    const program *p = run_passes(k);
    k->needs_finite_inputs = storage_has_filled(k->program->forms.expanded, p);
    if (!calibration_machine(&k->arena, &k->machine, diag))
        return false;
    p = fold_constants(scratch, k, p, &job->options->settings, diag);
    if (!p || !plan_options_of(&k->arena, p, job, &k->plan, diag))
        return false;
    k->flops = flops_of_program(scratch, p);
    if (k->bound && k->plan.compile == COMPILE_AUTO && k->flops >= MIN_NETWORK_FLOPS)
        k->plan.compile = COMPILE_ALWAYS;
    k->executor = make_executor(scratch, k, p, diag);
    if (!k->executor)
        return false;
    const char *slow = executor_notice(k->executor),
               *large = forms_memory_notice(&k->arena, hbltile_kernel_temporary_bytes(k), &job->options->settings);
    k->notice = slow && large ? arena_format(&k->arena, "%s\n%s", slow, large) : slow ? slow : large;
    k->staging = ARENA_NEW(&k->arena, void *, p->input_count + p->output_count);
    return true;
}

hbltile_status hbltile_kernel_compile(hbltile_kernel **kernel, const hbltile_program *program,
                                      const hbltile_options *options, hbltile_diag *diag)
{
    return hbltile_kernel_bind(kernel, program, NULL, options, diag);
}

hbltile_status hbltile_kernel_bind(hbltile_kernel **kernel, const hbltile_program *program,
                                   const void *const *constants, const hbltile_options *options, hbltile_diag *diag)
{
    *kernel = NULL;
    generating job = {.program = program, .constants = constants, .options = options_or_defaults(options)};
    job.kernel = calloc(1, sizeof *job.kernel);
    if (!job.kernel)
        return api_no_memory(diag);
    hbltile_status status = api_call(compile, &job, diag);
    if (status == HBLTILE_OK)
        *kernel = job.kernel;
    else
        hbltile_kernel_free(job.kernel);
    return status;
}

static bool are_finite(const program *p, const void *const *inputs)
{
    for (int i = 0; i < p->input_count; i++) {
        const array *of = p->inputs[i].value->array;
        const sparse_data *entries = of->sparse_axes ? inputs[i] : NULL;
        if (entries ? !buffer_is_finite(of->type, entries->values, entries->count * sparse_width(of))
                    : inputs[i] && !buffer_is_finite(of->type, inputs[i], array_elements(of)))
            return false;
    }
    return true;
}

/* For good, since a caller who has one infinite input is likely to have more. */
static bool keep_patterns(arena *scratch, hbltile_kernel *k, hbltile_diag *diag)
{
    k->passes.keeps_patterns = true;
    const program *p = run_passes(k);
    executor *exact = executor_make(&k->arena, p, &k->machine, &k->plan, diag);
    if (!exact)
        return false;

    executor_free(k->executor);
    k->executor = exact;
    k->needs_finite_inputs = false;
    executor_set_progress(exact, k->progress, k->progress_context);
    k->flops = flops_of_program(scratch, p);
    return true;
}

static bool run_contiguous(arena *scratch, hbltile_kernel *k, const void *const *inputs, void *const *outputs,
                           hbltile_diag *diag)
{
    if (k->needs_finite_inputs && !are_finite(k->program->forms.expanded, inputs) && !keep_patterns(scratch, k, diag))
        return false;
    return executor_run(k->executor, inputs, outputs, diag);
}

static void *staging_room(hbltile_kernel *k, int place, const array *of)
{
    if (!k->staging[place])
        k->staging[place] = buffer_alloc(buffer_bytes(of));
    if (!k->staging[place])
        arena_exhausted();
    return k->staging[place];
}

static bool check_on_host(const hbltile_kernel *k, const array *of, const void *data, hbltile_diag *diag)
{
    return !device_is_address(k->device, data) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "'%s' is on the device, so it must be dense and row-major",
                     of->name);
}

static bool run_strided(arena *scratch, const running *job, hbltile_diag *diag)
{
    hbltile_kernel *k = job->kernel;
    const program *p = k->program->forms.expanded;
    const int threads = executor_threads(k->executor);
    const void **inputs = ARENA_COPY(scratch, job->inputs, p->input_count + k->derived.count);
    void **outputs = ARENA_COPY(scratch, job->outputs, p->output_count);
    for (int o = 0; job->output_strides && o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        if (of->sparse_axes || strided_is_dense(of, job->output_strides[o]))
            continue;
        if (!strided_is_distinct(of, job->output_strides[o]))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "with their strides, the elements of the output '%s' overlap or interleave", of->name);
        if (!check_on_host(k, of, outputs[o], diag))
            return false;
        outputs[o] = staging_room(k, p->input_count + o, of);
    }
    for (int i = 0; job->input_strides && i < p->input_count; i++) {
        const array *of = p->inputs[i].value->array;
        if (!inputs[i] || (k->bound && k->bound[i]) || of->sparse_axes || strided_is_dense(of, job->input_strides[i]))
            continue;
        if (!check_on_host(k, of, inputs[i], diag))
            return false;
        strided_gather(of, staging_room(k, i, of), inputs[i], job->input_strides[i], threads);
        inputs[i] = k->staging[i];
    }
    if (!run_contiguous(scratch, k, inputs, outputs, diag))
        return false;
    for (int o = 0; job->output_strides && o < p->output_count; o++)
        if (outputs[o] != job->outputs[o])
            strided_scatter(p->outputs[o]->array, job->outputs[o], job->output_strides[o], outputs[o], threads);
    return true;
}

static const void *const *with_constants(arena *scratch, const hbltile_kernel *k, const void *const *given)
{
    const int count = k->program->forms.expanded->input_count;
    const void **inputs = ARENA_NEW(scratch, const void *, count + k->derived.count);
    for (int i = 0; i < count; i++)
        inputs[i] = k->bound[i] ? k->bound[i] : given[i];
    for (int d = 0; d < k->derived.count; d++)
        inputs[count + d] = constants_data(&k->derived, d);
    return inputs;
}

static bool run(arena *scratch, void *context, hbltile_diag *diag)
{
    running *job = context;
    if (job->kernel->device && !device_check_process(diag))
        return false;
    if (job->kernel->bound)
        job->inputs = with_constants(scratch, job->kernel, job->inputs);
    if (!program_check_buffers(job->kernel->program, job->inputs, job->outputs, diag))
        return false;
    return job->input_strides || job->output_strides
               ? run_strided(scratch, job, diag)
               : run_contiguous(scratch, job->kernel, job->inputs, job->outputs, diag);
}

hbltile_status hbltile_kernel_run(hbltile_kernel *kernel, const void *const *inputs, void *const *outputs,
                                  hbltile_diag *diag)
{
    return hbltile_kernel_run_strided(kernel, inputs, NULL, outputs, NULL, diag);
}

hbltile_status hbltile_kernel_run_strided(hbltile_kernel *kernel, const void *const *inputs,
                                          const int64_t *const *input_strides, void *const *outputs,
                                          const int64_t *const *output_strides, hbltile_diag *diag)
{
    return api_call(run, &(running){kernel, inputs, outputs, input_strides, output_strides}, diag);
}

void hbltile_kernel_set_progress(hbltile_kernel *kernel, hbltile_progress *progress, void *context)
{
    kernel->progress = progress;
    kernel->progress_context = context;
    executor_set_progress(kernel->executor, progress, context);
}

void hbltile_kernel_set_stream(hbltile_kernel *kernel, void *stream)
{
    executor_set_stream(kernel->executor, stream);
}

const char *hbltile_kernel_device(const hbltile_kernel *kernel)
{
    return kernel->device_name;
}

double hbltile_kernel_device_seconds(const hbltile_kernel *kernel)
{
    return executor_device_seconds(kernel->executor);
}

double hbltile_kernel_flops(const hbltile_kernel *kernel)
{
    return kernel->flops * executor_share_of_flops(kernel->executor);
}

double hbltile_kernel_runs_to_repay(const hbltile_kernel *kernel)
{
    return kernel->device ? INFINITY : program_plan_runs_to_repay(executor_plan(kernel->executor));
}

int64_t hbltile_kernel_bytes(const hbltile_kernel *kernel)
{
    return executor_bytes(kernel->executor) +
           (int64_t)(arena_bytes(&kernel->arena) + arena_bytes(&kernel->program->arena));
}

int64_t hbltile_kernel_rounds(const hbltile_kernel *kernel, int of_derivatives)
{
    return executor_rounds(kernel->executor, of_derivatives);
}

int64_t hbltile_kernel_temporary_bytes(const hbltile_kernel *kernel)
{
    return executor_plan(kernel->executor)->temporary_bytes;
}

int64_t hbltile_kernel_forward_steps(const hbltile_kernel *kernel)
{
    const bool differentiates =
        kernel->program->forms.expanded->pruning_count || executor_plan(kernel->executor)->store_count;
    return differentiates ? executor_forward_steps(kernel->executor) : -1;
}

const char *hbltile_kernel_notice(const hbltile_kernel *kernel)
{
    return kernel->notice;
}

void hbltile_kernel_free(hbltile_kernel *kernel)
{
    if (!kernel)
        return;
    for (int k = 0; kernel->staging &&
                    k < kernel->program->forms.written->input_count + kernel->program->forms.written->output_count;
         k++)
        free(kernel->staging[k]);
    executor_free(kernel->executor);
    constants_release(&kernel->derived);
    arena_free(&kernel->arena);
    free(kernel);
}

static const char *source_of_program(arena *scratch, const generating *job, hbltile_diag *diag)
{
    const program *p = forms_to_run(scratch, &job->program->forms, &job->options->settings);
    const char *name = job->options->settings.name ? job->options->settings.name : "kernel";
    machine m;
    plan_options options;
    if (!forms_machine(scratch, &job->options->settings, &m, diag) || !plan_options_of(scratch, p, job, &options, diag))
        return NULL;
    return m.gpu ? emit_for_device(scratch, p, &m, &options, job->options->settings.device, name, diag)
                 : emit_program(scratch, p, &m, &options, name, diag);
}

static bool emit(arena *scratch, void *context, hbltile_diag *diag)
{
    generating *job = context;
    if (!options_check_device(job->options, diag) || !storage_refuse(job->program->forms.expanded, "emit", diag))
        return false;
    const char *source = job->program->forms.c
                             ? c_program_emit(scratch, &job->program->forms, &job->options->settings, diag)
                             : source_of_program(scratch, job, diag);
    if (!source)
        return false;
    job->source = strdup(source);
    if (!job->source)
        arena_exhausted();
    return true;
}

hbltile_status hbltile_emit(char **source, const hbltile_program *program, const hbltile_options *options,
                            hbltile_diag *diag)
{
    generating job = {.program = program, .options = options_or_defaults(options)};
    hbltile_status status = api_call(emit, &job, diag);
    *source = job.source;
    return status;
}
