/* Contractions on the built-in kernels. A small one takes microseconds in all, so the machine is examined only as far
 * as a call needs. */
#include "exec/built_in/contraction.h"
#include "api/call.h"
#include "base/stop.h"
#include "exec/buffer.h"
#include "exec/plan/program_plan.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEPT_BYTES = 256 << 20, UNCHECKED_BYTES = 64 << 20 };

/* Waking threads takes about as long as the first number of cycles. In a loop they are still awake from the last run.
 */
enum { SERIAL_CYCLES = 250000, SERIAL_CYCLES_IN_A_LOOP = 60000 };

/* A kind that packs is near the peak already; see PLAN_SHARE_GAINED. */
static const double SHARE_GAINED_ON_PANELS = 0.05;

/* Of the memory that the result leaves, since the caller holds the operands and other things too. */
static const double SHARE_OF_MEMORY = 0.4;

struct hbltile_contraction {
    arena arena;
    built_in_plan plan;
    int array_count, element_bytes;
};

typedef struct {
    hbltile_contraction *contraction;
    const char *types;
    const int *ranks, *labels;
    const int64_t *axes;
} planning;

typedef struct {
    const hbltile_contraction *contraction;
    void *const *arrays;
} running;

/* Its first bytes hold its size. The last run's is kept, since fresh pages can cost more than the arithmetic. */
static _Atomic(int64_t *) spare_workspace;

static _Atomic double last_end; /* of a run that threads could have shared */

static bool is_complex(char type)
{
    return type == 'c' || type == 'z';
}

static bool check_types(const char *types, int count, hbltile_diag *diag)
{
    if (count < 2 || strspn(types, "sdcz") < (size_t)count)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "the types are one of s, d, c and z for each operand and for the result");
    if (strspn(types, "sc") < (size_t)count && strspn(types, "dz") < (size_t)count)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "the arrays differ in their precision");
    return is_complex(types[count - 1]) == (strcspn(types, "cz") < (size_t)count - 1) ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the result is complex if an operand is, and only then");
}

/* The result comes last, when each label's extent is known. */
static bool read_axis(int64_t *known, int label, int64_t extent, int64_t stride, bool of_result, hbltile_diag *diag)
{
    if (extent < 1)
        return DIAG_FAIL(diag, extent ? HBLTILE_INVALID : HBLTILE_UNSUPPORTED, NOWHERE,
                         "the label %d has the extent %" PRId64, label, extent);
    if (of_result && (*known != extent || (extent > 1 && !stride)))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "the result's axis with the label %d does not match the operands", label);
    if (*known > 1 && extent > 1 && extent != *known)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the label %d has the extents %" PRId64 " and %" PRId64, label,
                         *known, extent);
    *known = max64(*known, extent);
    return true;
}

/* `axes` has the extents and then the strides. A diagonal steps along each of its axes. */
static bool read_tensor(strided_tensor *t, int rank, const int *labels, const int64_t *axes, int bytes,
                        int64_t *extents, bool is_result, hbltile_diag *diag)
{
    for (int axis = 0; axis < rank; axis++) {
        if (!read_axis(&extents[labels[axis]], labels[axis], axes[axis], axes[rank + axis], is_result, diag))
            return false;
        int64_t stride = 0;
        bool is_first = true;
        for (int other = 0; other < rank; other++) {
            if (labels[other] != labels[axis])
                continue;
            if (axes[other] != axes[axis] || (is_result && other != axis))
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "the label %d repeats in the result, or on axes of two extents", labels[axis]);
            is_first &= other >= axis;
            stride += axes[axis] > 1 ? axes[rank + other] : 0;
        }
        if (stride & (bytes - 1))
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a stride is not a multiple of %d bytes", bytes);
        if (is_first && stride)
            t->axes[t->rank++] = (tensor_axis){labels[axis], stride / bytes};
    }
    return true;
}

static bool count_labels(const planning *job, int *count, hbltile_diag *diag)
{
    int axes = 0;
    for (int k = 0; k < job->contraction->array_count; axes += job->ranks[k++])
        if (job->ranks[k] < 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "array %d has the rank %d", k, job->ranks[k]);
    for (int axis = 0; axis < axes; axis++) {
        if (job->labels[axis] < 0 || job->labels[axis] >= axes)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "labels run from 0 to %d; not %d", axes - 1,
                             job->labels[axis]);
        *count = (int)max64(*count, job->labels[axis] + 1);
    }
    return true;
}

static bool check_memory(const strided_contraction *c, const hbltile_contraction *made, hbltile_diag *diag)
{
    if (made->plan.temporary_bytes <= UNCHECKED_BYTES)
        return true;
    machine m;
    if (!machine_detect(&m, diag))
        return false;
    const strided_tensor *result = &c->tensors[c->operand_count];
    double bytes = made->element_bytes;
    for (int axis = 0; axis < result->rank; axis++)
        bytes *= (double)c->extents[result->axes[axis].index];
    return (double)made->plan.temporary_bytes <= SHARE_OF_MEMORY * ((double)m.memory_bytes - bytes) ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "its intermediates need %" PRId64 " bytes, which is too much for this machine",
                     made->plan.temporary_bytes);
}

static bool plan(arena *scratch, void *context, hbltile_diag *diag)
{
    const planning *job = context;
    hbltile_contraction *made = job->contraction;
    const int count = made->array_count = (int)strlen(job->types);
    strided_contraction c = {strchr("sc", job->types[0]) ? DTYPE_F32 : DTYPE_F64, .operand_count = count - 1};
    if (!check_types(job->types, count, diag) || !count_labels(job, &c.index_count, diag) ||
        !machine_vector_unit(&made->plan.unit, diag))
        return false;
    made->plan.run_team = team_run;
    made->element_bytes = dtype_bytes(c.type);

    int64_t *extents = ARENA_NEW(scratch, int64_t, c.index_count + 1);
    strided_tensor *tensors = ARENA_NEW(scratch, strided_tensor, count);
    for (int k = 0, first = 0; k < count; first += job->ranks[k++]) {
        tensors[k] = (strided_tensor){{k, 0}, 0, ARENA_NEW(scratch, tensor_axis, job->ranks[k] + 1)};
        if (!read_tensor(&tensors[k], job->ranks[k], job->labels + first, job->axes + 2 * (int64_t)first,
                         made->element_bytes, extents, k == count - 1, diag))
            return false;
        if (is_complex(job->types[k]))
            tensors[k].axes[tensors[k].rank++] = (tensor_axis){c.index_count, 1};
    }
    for (int index = 0; index < c.index_count; index++)
        extents[index] = max64(extents[index], 1);
    extents[c.index_count] = 2;
    c.extents = extents;
    c.tensors = tensors;

    if (!contraction_plan(&made->arena, scratch, &c, &made->plan))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "the best order found has a step with too many iterations to run");
    return check_memory(&c, made, diag);
}

hbltile_status hbltile_contraction_plan(hbltile_contraction **contraction, const char *types, const int *ranks,
                                        const int *labels, const int64_t *axes, hbltile_diag *diag)
{
    *contraction = NULL;
    planning job = {calloc(1, sizeof *job.contraction), types, ranks, labels, axes};
    if (!job.contraction)
        return api_no_memory(diag);
    const hbltile_status status = api_call(plan, &job, diag);
    if (status == HBLTILE_OK)
        *contraction = job.contraction;
    else
        hbltile_contraction_free(job.contraction);
    return status;
}

/* The cores count only where OMP_NUM_THREADS is not set. Finding them takes a millisecond, so it is done once. */
static bool find_threads(int *threads, hbltile_diag *diag)
{
    static atomic_int cores;
    thread_rule rule = threads_rule(0, atomic_load(&cores));
    if (!rule.variable && !rule.cores) {
        machine m;
        if (!machine_detect(&m, diag))
            return false;
        atomic_store(&cores, rule.cores = m.cores);
    }
    *threads = threads_now(rule);
    return true;
}

/* The clock has a say only where the bits are the same either way. */
static bool choose_threads(const hbltile_contraction *c, int *threads, hbltile_diag *diag)
{
    const bool is_long = c->plan.cycles > SERIAL_CYCLES;
    if (!is_long && omp_get_wtime() - last_end > TEAM_SECONDS_AWAKE)
        return true;
    if (!find_threads(threads, diag))
        return false;
    if (!is_long && !built_in_rounds_as_one_thread(&c->plan, *threads))
        *threads = 1;
    return true;
}

static int64_t *take_workspace(int64_t bytes)
{
    int64_t *workspace = atomic_exchange(&spare_workspace, NULL);
    if (workspace && *workspace >= bytes)
        return workspace;
    free(workspace);

    bytes += bytes < MAX_KEPT_BYTES / 2 ? bytes / 2 : 0; /* the next shape is often a little larger */
    workspace = buffer_alloc(saturating_add(bytes, BUFFER_ALIGNMENT));
    if (!workspace)
        arena_exhausted();
    *workspace = bytes;
    return workspace;
}

static bool run(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const running *job = context;
    const hbltile_contraction *c = job->contraction;
    for (int k = 0; k < c->array_count; k++)
        if (!job->arrays[k] || (uintptr_t)job->arrays[k] & (uintptr_t)(c->element_bytes - 1))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "array %d has no data, or is not aligned to %d bytes", k,
                             c->element_bytes);

    int threads = 1;
    const bool may_share = c->plan.cycles > SERIAL_CYCLES_IN_A_LOOP;
    if (may_share && !choose_threads(c, &threads, diag))
        return false;

    int64_t *workspace = take_workspace(built_in_workspace_bytes(&c->plan, threads));
    int number = 0;
    for (; number < c->plan.call_count && stop_check(diag); number++)
        built_in_run_call(&c->plan, number, job->arrays, (char *)workspace + BUFFER_ALIGNMENT, threads);
    free(*workspace <= MAX_KEPT_BYTES ? atomic_exchange(&spare_workspace, workspace) : workspace);
    if (may_share)
        last_end = omp_get_wtime();
    return number == c->plan.call_count;
}

hbltile_status hbltile_contraction_run(const hbltile_contraction *contraction, void *const *arrays, hbltile_diag *diag)
{
    return api_call(run, &(running){contraction, arrays}, diag);
}

double hbltile_contraction_cycles(const hbltile_contraction *contraction)
{
    return contraction->plan.cycles;
}

double hbltile_contraction_runs_to_repay(const hbltile_contraction *contraction)
{
    const built_in_plan *plan = &contraction->plan;
    double gained = 0;
    for (const product_call *call = plan->calls; call < plan->calls + plan->call_count; call++)
        gained += call->cycles * (call->kind && call->kind->packs_columns ? SHARE_GAINED_ON_PANELS : PLAN_SHARE_GAINED);
    return plan->has_copies ? INFINITY : plan_runs_to_repay(plan->call_count, gained);
}

void hbltile_contraction_free(hbltile_contraction *contraction)
{
    if (contraction)
        arena_free(&contraction->arena);
    free(contraction);
}

__attribute__((destructor)) void hbltile_contraction_release(void)
{
    free(atomic_exchange(&spare_workspace, NULL));
}
