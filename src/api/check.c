/* A run's results against the reference's. */
#include "api/call.h"
#include "api/options.h"
#include "api/program.h"
#include "api/sparse.h"
#include "base/integer.h"
#include "base/random.h"
#include "exec/buffer.h"
#include "exec/plan/program_plan.h"
#include "exec/reference/reference.h"
#include "exec/sparse/filling.h"
#include "loopnest/call.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/flops.h"
#include "loopnest/support.h"
#include "loopnest/timeline.h"
#include "machine/machine.h"
#include "machine/threads.h"
#include "opt/claims.h"
#include "opt/storage/storage.h"
#include "report/c_file.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { SHAKES = 3 };
/* The unoptimized program is too slow if it takes more than so many flops, and so many times those that ran. */
#define PATIENT_FLOPS 1e11
#define PATIENT_RATIO 10
#define SPARSE_SLOWNESS 200 /* of its plain loops, which take each point alone */

typedef struct {
    const hbltile_program *program;
    const void *const *inputs;
    void *const *outputs;
    const hbltile_options *options;
    int threads;
    double error;
    const program *model; /* that the reference runs */
    int64_t model_bytes;
    sparse_data *entries; /* room for a copy of each input and two of each output */
    int entries_used;
} checking;

typedef struct {
    double most; /* between finite entries; infinite if the others differ */
    int64_t at;  /* where that is */
    double got, wanted;
    double scale; /* the largest finite magnitude wanted */
} difference;

static void note_pair(difference *d, int64_t at, double x, double y)
{
    const bool same = x == y || (isnan(x) && isnan(y));
    const double gap = same ? 0 : isfinite(x) && isfinite(y) ? fabs(x - y) : INFINITY;
    if (gap > d->most)
        *d = (difference){gap, at, x, y, d->scale};
    if (isfinite(y) && fabs(y) > d->scale)
        d->scale = fabs(y);
}

/* Negative if the entry of x comes first. The ends come last. */
static int entry_order(const coo *x, int64_t j, const coo *y, int64_t k)
{
    if (j == x->count || k == y->count)
        return j == x->count ? 1 : -1;
    for (int axis = 0; axis < x->order; axis++)
        if (x->index[axis][j] != y->index[axis][k])
            return x->index[axis][j] < y->index[axis][k] ? -1 : 1;
    return 0;
}

/* The places in a sparse array are those of the entries that it got. */
static difference compare(arena *scratch, const array *a, const void *got, const void *wanted)
{
    difference d = {0};
    if (!a->sparse_axes) {
        for (int64_t at = 0, elements = array_elements(a); at < elements; at++)
            note_pair(&d, at, buffer_get(a->type, got, at), buffer_get(a->type, wanted, at));
        return d;
    }
    const coo x = sparse_to_coo(scratch, got, a, 1), y = sparse_to_coo(scratch, wanted, a, 1);
    for (int64_t j = 0, k = 0; j < x.count || k < y.count;) {
        const int order = entry_order(&x, j, &y, k);
        note_pair(&d, j, order <= 0 ? x.values[j] : 0, order >= 0 ? y.values[k] : 0);
        j += order <= 0;
        k += order >= 0;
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
    double terms = 1, coarsest = 0;
    for (const event *e = t.events; e != t.events + t.count; e++) {
        const nest *n = event_nest(e);
        if (e->statement.kind == STATEMENT_CALL) {
            const call *c = e->statement.call;
            terms += (double)call_extent(c, c->rows) + (double)call_extent(c, c->columns);
            narrow |= c->results[0].value->array->type == DTYPE_F32;
        }
        if (!n)
            continue;
        /* One element may get all of a pattern's entries. */
        const double sum = nest_is_sparse(n)
                               ? nest_expected_points(a, n)
                               : (double)count_iterations(n).high / (double)max64(count_footprint(n, 0).low, 1);
        terms += n->reference_count * (double)e->repeats + sum;
        for (int r = 0; r < n->reference_count; r++)
            narrow |= n->references[r].value->array->type == DTYPE_F32;
        const dtype stored = n->references[0].value->array->type;
        coarsest = fmax(coarsest, stored == DTYPE_BF16 ? 0x1p-7 : stored == DTYPE_F16 ? 0x1p-10 : 0);
    }
    if (coarsest > 0) /* sums are in f32, and rounded once */
        return (rounding){coarsest, 2};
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

static void *room_for(arena *a, checking *job, const array *of)
{
    return of->sparse_axes ? &job->entries[job->entries_used++] : (void *)ARENA_NEW(a, char, buffer_bytes(of));
}

/* Gives the copy's values, which are yet to be filled in, with the original's. */
static int64_t open_copy(const array *of, void **copy, const void **original)
{
    if (!of->sparse_axes)
        return array_elements(of);
    sparse_data *own = *copy;
    sparse_assign(own, *original);
    *original = own->values;
    shared_renew(&own->values, own->count * sparse_width(of) * dtype_bytes(of->type));
    *copy = own->values;
    return own->count * sparse_width(of);
}

static void **room_for_outputs(arena *a, checking *job)
{
    const program *p = job->model;
    void **buffers = ARENA_NEW(a, void *, p->output_count);
    for (int o = 0; o < p->output_count; o++)
        buffers[o] = room_for(a, job, p->outputs[o]->array);
    return buffers;
}

/* Where terms cancel, rounding is large beside the result. So this measures how far each output of the reference moves
 * when every input moves by one rounding. */
static bool measure_sensitivity(arena *a, checking *job, void *const *wanted, double epsilon, double *moved,
                                hbltile_diag *diag)
{
    const program *p = job->model;
    if (!check_memory(job, 2, 3, diag))
        return false;
    void **inputs = ARENA_NEW(a, void *, p->input_count), **outputs = room_for_outputs(a, job);
    uint64_t state = 0;
    for (int shake = 0; shake < SHAKES; shake++) {
        for (int i = 0; i < p->input_count; i++) {
            const array *input = p->inputs[i].value->array;
            if (!job->inputs[i])
                continue;
            if (dtype_is_integer(input->type)) {
                inputs[i] = (void *)job->inputs[i]; /* it is only read */
                continue;
            }
            if (!inputs[i])
                inputs[i] = room_for(a, job, input);
            /* A coarser rounding than its own would break what is declared of it. */
            const bool is_declared = input->symmetry || claims_orthonormal_axes(p, p->inputs[i].value);
            const double rounding = is_declared && input->type == DTYPE_F64 ? DBL_EPSILON : epsilon;
            void *shaken = inputs[i];
            const void *given = job->inputs[i];
            for (int64_t at = open_copy(input, &shaken, &given); at-- > 0;) {
                const double factor = 1 + rounding * (double)random_between(&state, -1, 1);
                buffer_set(input->type, shaken, at, factor * buffer_get(input->type, given, at));
            }
        }
        if (!reference_run_program(p, (const void *const *)inputs, outputs, job->threads, diag))
            return false;
        for (int o = 0; o < p->output_count; o++) {
            const double most = compare(a, p->outputs[o]->array, outputs[o], wanted[o]).most;
            if (isfinite(most))
                moved[o] = fmax(moved[o], most);
        }
    }
    return true;
}

static bool choose_model(arena *a, checking *job, hbltile_diag *diag)
{
    const program_forms *forms = &job->program->forms;
    const settings *o = &job->options->settings;
    job->model = forms_after(a, forms, o, o->optimized ? TARGET_MACHINE : TARGET_REFERENCE, PASS_LAST_UNPACKED);
    const char *filled;
    if (!filling_check(a, job->model, &filled, diag))
        return false;
    job->model_bytes = reference_program_bytes(a, job->model);
    const double flops = flops_of_program(a, job->model);
    return flops * (program_is_sparse(job->model) ? SPARSE_SLOWNESS : 1) <= PATIENT_FLOPS ||
           flops <= PATIENT_RATIO * flops_of_program(a, forms_after(a, forms, o, TARGET_MACHINE, PASS_LAST_UNPACKED)) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "the check needs %.3g flops for the unoptimized program",
                     flops);
}

static bool check(arena *scratch, void *context, hbltile_diag *diag)
{
    checking *job = context;
    job->threads = threads_now(threads_rule(job->options->settings.threads, threads_available()));
    if (!c_program_refuse(&job->program->forms, diag) || !choose_model(scratch, job, diag))
        return false;
    const program *p = job->model;
    if (!program_plan_check(scratch, p, diag))
        return false;
    /* Of each output there is the caller's and the one wanted. */
    if (!program_check_buffers(job->program, job->inputs, job->outputs, diag) || !check_memory(job, 1, 2, diag))
        return false;
    void **wanted = room_for_outputs(scratch, job);
    if (!reference_run_program(p, job->inputs, wanted, job->threads, diag))
        return false;
    const rounding r = rounding_of(scratch, p);
    double *moved = NULL;
    for (int o = 0; o < p->output_count; o++) {
        const array *output = p->outputs[o]->array;
        const difference d = compare(scratch, output, job->outputs[o], wanted[o]);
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
                             d.at >> output->has_pairs, output->name, d.got, d.wanted, tolerance);
    }
    return true;
}

hbltile_status hbltile_check(double *error, const hbltile_program *program, const void *const *inputs,
                             void *const *outputs, const hbltile_options *options, hbltile_diag *diag)
{
    checking job = {program, inputs, outputs, .options = options_or_defaults(options)};
    job.entries =
        calloc((size_t)program->forms.written->input_count + 2 * (size_t)program->forms.written->output_count + 1,
               sizeof *job.entries);
    hbltile_status status = job.entries ? api_call(check, &job, diag) : api_no_memory(diag);
    while (job.entries_used)
        sparse_clear(&job.entries[--job.entries_used]);
    free(job.entries);
    if (error)
        *error = job.error;
    return status;
}
