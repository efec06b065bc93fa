/* A run's results against the reference's. */
#include "ad/flops.h"
#include "ad/warm_start.h"
#include "api/c_program.h"
#include "api/call.h"
#include "api/options.h"
#include "api/program.h"
#include "base/integer.h"
#include "base/random.h"
#include "exec/buffer.h"
#include "exec/reference.h"
#include "loopnest/call.h"
#include "loopnest/count.h"
#include "loopnest/timeline.h"
#include "machine/machine.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <omp.h>

enum { SHAKES = 3 };
/* The unoptimized program is too slow if it takes more than so many flops, and so many times those that ran. */
#define PATIENT_FLOPS 1e11
#define PATIENT_RATIO 10

typedef struct {
    const hbltile_program *program;
    const void *const *inputs;
    void *const *outputs;
    const hbltile_options *options;
    int threads;
    double error;
    const program *model; /* that the reference runs */
    int64_t model_bytes;
} checking;

typedef struct {
    double most;  /* between finite entries; infinite if the others differ */
    int64_t at;   /* where that is */
    double scale; /* the largest finite magnitude wanted */
} difference;

static difference compare(const array *a, const void *got, const void *wanted)
{
    difference d = {0};
    const int64_t elements = array_elements(a);
    for (int64_t at = 0; at < elements; at++) {
        const double x = buffer_get(a->type, got, at), y = buffer_get(a->type, wanted, at);
        const bool same = x == y || (isnan(x) && isnan(y));
        const double gap = same ? 0 : isfinite(x) && isfinite(y) ? fabs(x - y) : INFINITY;
        if (gap > d.most) {
            d.most = gap;
            d.at = at;
        }
        if (isfinite(y) && fabs(y) > d.scale)
            d.scale = fabs(y);
    }
    return d;
}

/* How many roundings, of which size, may stand between an input and a result. */
typedef struct {
    double epsilon, growth;
} rounding;

/* The errors of a sum of n terms grow as sqrt(n) if they are random and as n at worst. Kernels block their f32 sums,
 * which keeps them near the former, and n would hide real faults there; f64 can afford the worst case. */
static rounding rounding_of(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    bool narrow = false;
    double terms = 1;
    for (const event *e = t.events; e != t.events + t.count; e++) {
        const nest *n = event_nest(e);
        if (e->statement.kind == STATEMENT_CALL) {
            const call *c = e->statement.call;
            terms += (double)call_extent(c, c->rows) + (double)call_extent(c, c->columns);
            narrow |= c->results[0].value->array->type == DTYPE_F32;
        }
        if (!n)
            continue;
        const double sum = (double)count_iterations(n).high / (double)max64(count_footprint(n, 0).low, 1);
        terms += n->reference_count * (double)e->repeats + sum;
        for (int r = 0; r < n->reference_count; r++)
            narrow |= n->references[r].value->array->type == DTYPE_F32;
    }
    return narrow ? (rounding){FLT_EPSILON, 8 * sqrt(terms)} : (rounding){DBL_EPSILON, 8 * sqrt(terms) + terms};
}

/* With overcommitted memory, allocation would succeed and the process be killed later. */
static bool check_memory(const checking *job, int input_copies, int output_copies, hbltile_diag *diag)
{
    const program *p = job->model;
    int64_t bytes = job->model_bytes;
    for (int i = 0; i < p->input_count; i++)
        bytes = saturating_add(bytes,
                               saturating_mul(job->inputs[i] ? input_copies : 1, job->program->inputs[i].public.bytes));
    for (int o = 0; o < p->output_count; o++)
        bytes = saturating_add(bytes, saturating_mul(output_copies, job->program->outputs[o].public.bytes));
    machine m;
    return machine_detect(&m, diag) &&
           (bytes <= m.memory_bytes ||
            DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                      "the check needs %.3g GiB for its copies of the arrays, but this machine has %.3g GiB; check "
                      "smaller sizes",
                      (double)bytes * 0x1p-30, (double)m.memory_bytes * 0x1p-30));
}

static void **room_for_outputs(arena *a, const program *p)
{
    void **buffers = ARENA_NEW(a, void *, p->output_count);
    for (int o = 0; o < p->output_count; o++)
        buffers[o] = ARENA_NEW(a, char, buffer_bytes(p->outputs[o]->array));
    return buffers;
}

/* Where terms cancel, rounding is large beside the result. So this measures how far each output of the reference moves
 * when every input moves by one rounding. */
static bool measure_sensitivity(arena *a, const checking *job, void *const *wanted, double epsilon, double *moved,
                                hbltile_diag *diag)
{
    const program *p = job->model;
    if (!check_memory(job, 2, 3, diag))
        return false;
    void **inputs = ARENA_NEW(a, void *, p->input_count), **outputs = room_for_outputs(a, p);
    uint64_t state = 0;
    for (int shake = 0; shake < SHAKES; shake++) {
        for (int i = 0; i < p->input_count; i++) {
            const array *input = p->inputs[i].value->array;
            if (!job->inputs[i])
                continue;
            if (!inputs[i])
                inputs[i] = ARENA_NEW(a, char, buffer_bytes(input));
            for (int64_t at = array_elements(input); at-- > 0;) {
                const double factor = 1 + epsilon * (double)random_between(&state, -1, 1);
                buffer_set(input->type, inputs[i], at, factor * buffer_get(input->type, job->inputs[i], at));
            }
        }
        if (!reference_run_program(p, (const void *const *)inputs, outputs, job->threads, diag))
            return false;
        for (int o = 0; o < p->output_count; o++) {
            const double most = compare(p->outputs[o]->array, outputs[o], wanted[o]).most;
            if (isfinite(most))
                moved[o] = fmax(moved[o], most);
        }
    }
    return true;
}

static bool choose_model(arena *a, checking *job, hbltile_diag *diag)
{
    /* A warm start moves results by a tolerance, which is more than rounding explains. */
    const program *plain = job->program->expanded;
    plain = job->options->no_optimize || options_give_schedule(job->options) ? plain : warm_start(a, plain);
    job->model = job->options->optimized ? program_to_run(a, job->program, job->options) : plain;
    job->model_bytes = reference_program_bytes(a, job->model);
    const double flops = flops_of_program(a, job->model);
    return flops <= PATIENT_FLOPS ||
           flops <= PATIENT_RATIO * flops_of_program(a, program_to_run(a, job->program, job->options)) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "the check needs %.3g flops for the unoptimized program",
                     flops);
}

static bool check(arena *scratch, void *context, hbltile_diag *diag)
{
    checking *job = context;
    if (!c_program_refuse(job->program, diag) || !choose_model(scratch, job, diag))
        return false;
    const program *p = job->model;
    for (int v = 0; v < p->value_count; v++)
        if (!array_check_runnable(p->values[v]->array, diag))
            return false;
    /* Of each output there is the caller's and the one wanted. */
    if (!program_check_buffers(job->program, job->inputs, job->outputs, diag) || !check_memory(job, 1, 2, diag))
        return false;
    void **wanted = room_for_outputs(scratch, p);
    if (!reference_run_program(p, job->inputs, wanted, job->threads, diag))
        return false;
    const rounding r = rounding_of(scratch, p);
    double *moved = NULL;
    for (int o = 0; o < p->output_count; o++) {
        const array *output = p->outputs[o]->array;
        const difference d = compare(output, job->outputs[o], wanted[o]);
        job->error = fmax(job->error, d.scale > 0 ? d.most / d.scale : d.most);
        if (d.most <= r.growth * r.epsilon * d.scale)
            continue;
        if (!moved) {
            moved = ARENA_NEW(scratch, double, p->output_count);
            if (!measure_sensitivity(scratch, job, wanted, r.epsilon, moved, diag))
                return false;
        }
        const double tolerance = r.growth * (r.epsilon * d.scale + moved[o]);
        if (d.most > tolerance)
            return DIAG_FAIL(diag, HBLTILE_MISMATCH, NOWHERE,
                             "check failed: element %" PRId64 " of '%s' is %.17g, but plain loops give %.17g; rounding "
                             "explains a difference of %.2g",
                             d.at, output->name, buffer_get(output->type, job->outputs[o], d.at),
                             buffer_get(output->type, wanted[o], d.at), tolerance);
    }
    return true;
}

hbltile_status hbltile_check(double *error, const hbltile_program *program, const void *const *inputs,
                             void *const *outputs, const hbltile_options *options, hbltile_diag *diag)
{
    const int threads = options_or_defaults(options)->threads;
    checking job = {program, inputs, outputs, options_or_defaults(options),
                    .threads = threads ? threads : omp_get_max_threads()};
    hbltile_status status = api_call(check, &job, diag);
    if (error)
        *error = job.error;
    return status;
}
