/* The passes count memory roughly, since fusion and the layout come later. So each result is planned, and the pass is
 * run again with another target until the plan fits. */
#include "opt/memory/fitting.h"

#include "loopnest/counting/flops.h"
#include "opt/memory/peak.h"
#include "opt/memory/recompute.h"
#include "opt/memory/slicing.h"
#include "opt/storage/pack.h"
#include "opt/storage/storage.h"

#include <math.h>

enum { SMALL_BYTES = 1 << 20, SLICING_TRIALS = 4, RECOMPUTING_TRIALS = 6 };

static const double USABLE_SHARE = 0.85;    /* of the machine's memory */
static const double MIN_GAIN = 0.05;        /* of memory, that is worth any time when the limit is out of reach */
static const double MAX_SLICED_SHARE = 0.6; /* of the temporaries, that slices which no limit asks for may leave */

typedef struct {
    const program *program;
    double bytes, cost;
} candidate;

typedef struct {
    arena *arena;
    const memory_planner *planner;
    machine machine;
    slicing_goal slicing;
    double limit;
    candidate best;
} fitter;

static double rough_peak(const program *p)
{
    arena scratch = {0};
    const double peak = peak_of_block(&scratch, p, NULL, p->body);
    arena_free(&scratch);
    return peak;
}

static bool is_better(const fitter *f, const candidate *own)
{
    const candidate *best = &f->best;
    if (!best->program || (own->bytes <= f->limit) != (best->bytes <= f->limit))
        return !best->program || own->bytes <= f->limit;
    if (own->bytes > f->limit && fabs(own->bytes - best->bytes) > MIN_GAIN * best->bytes)
        return own->bytes < best->bytes;
    return own->cost < best->cost;
}

/* Snapshots take what is left, so they count least. */
static double planned_bytes(const fitter *f, const program *p)
{
    arena scratch = {0};
    const int64_t planned = f->planner->temporary_bytes(&scratch, f->machine.gpu ? p : pack_symmetric(&scratch, p),
                                                        &f->machine, f->slicing.threads);
    arena_free(&scratch);
    return planned >= 0 ? (double)planned : rough_peak(p);
}

/* Fused groups keep small tiles in the caches with no barriers, so slices are left for what they cannot span. */
static sliced_program usual_slices(fitter *f, const program *p)
{
    const sliced_program sliced = f->slicing.if_free ? slicing_apply(f->arena, p, f->slicing) : (sliced_program){p, 0};
    if (sliced.program == p)
        return sliced;
    const double whole = planned_bytes(f, p);
    f->slicing.if_free = whole > SMALL_BYTES && planned_bytes(f, sliced.program) < MAX_SLICED_SHARE * whole;
    return f->slicing.if_free ? sliced : (sliced_program){p, 0};
}

/* Keeps the program if it is the best so far, and gives its bytes. */
static double consider(fitter *f, sliced_program sliced)
{
    const program *p = sliced.program;
    arena scratch = {0};
    const candidate own = {p, planned_bytes(f, p), flops_of_program(&scratch, p) + sliced.cost};
    arena_free(&scratch);
    if (is_better(f, &own))
        f->best = own;
    return own.bytes;
}

/* Bisects for the highest target whose plan fits, which is the least work. */
static void recompute(fitter *f, sliced_program from)
{
    const program *p = from.program;
    double low = 0, high = rough_peak(p), target = fmin(f->limit, high);
    for (int trial = 0; trial < RECOMPUTING_TRIALS; trial++) {
        const program *q = recompute_within(f->arena, p, target);
        const double bytes = q ? consider(f, (sliced_program){q, from.cost}) : 0;
        if (bytes <= f->limit && bytes > (1 - MIN_GAIN) * f->limit)
            return;
        *(bytes <= f->limit ? &low : &high) = target;
        target = q && low == 0 ? fmax(high / 2, (1 - MIN_GAIN) * target * f->limit / bytes)
                 : q           ? fmin((low + high) / 2, 1.5 * low)
                               : sqrt(low * high);
    }
}

/* A target that is out of reach has arrays dropped in vain. One near the least that was reached may do better. */
static void recompute_near_best(fitter *f, sliced_program from)
{
    const double reached = f->best.bytes;
    for (int step = 2; step >= 0; step--) {
        const program *q = recompute_within(f->arena, from.program, reached * exp2(step / 2.0));
        if (q)
            consider(f, (sliced_program){q, from.cost});
    }
}

/* Slices mostly cost less than recomputing, so they come first. */
static void fit(fitter *f, const program *optimized)
{
    const sliced_program usual = usual_slices(f, optimized);
    sliced_program smallest = usual;
    slicing_goal goal = f->slicing;
    double least = consider(f, usual);
    for (int trial = 0; least > f->limit && trial < SLICING_TRIALS; trial++) {
        goal.most_bytes = trial < SLICING_TRIALS - 1 ? ldexp(f->limit, -trial) : 1;
        const sliced_program smaller = slicing_apply(f->arena, optimized, goal);
        const double bytes = smaller.cost == smallest.cost ? least : consider(f, smaller);
        if (bytes < (1 - MIN_GAIN) * least || bytes <= f->limit) {
            smallest = smaller;
            least = bytes;
        }
    }
    if (least > f->limit && smallest.program != usual.program)
        recompute(f, smallest);
    if (least > f->limit || smallest.cost - usual.cost > MIN_GAIN * flops_of_program(f->arena, optimized))
        recompute(f, usual);
    if (f->best.bytes > f->limit)
        recompute_near_best(f, smallest);
}

bool fitting_machine(arena *a, const fitting_options *options, machine *m)
{
    hbltile_diag trouble;
    if (options->device)
        *m = *options->device;
    return options->planner && (options->device || options->planner->find_machine(a, m, &trouble));
}

const program *fitting_apply(arena *a, const program *optimized, int64_t asked, reoptimizer again,
                             const fitting_options *options)
{
    if (!options->planner || program_is_sparse(optimized)) /* patterns have no size until they are run */
        return optimized;

    const double peak = rough_peak(optimized);
    fitter f = {.arena = a, .planner = options->planner};
    if ((!asked && peak < SMALL_BYTES) || !fitting_machine(a, options, &f.machine))
        return optimized;

    const int threads = options->threads > 0 ? options->threads : f.planner->default_threads(&f.machine);
    const double left = USABLE_SHARE * (double)f.machine.memory_bytes - (double)f.planner->operand_bytes(optimized);
    f.slicing = (slicing_goal){.threads = threads, .if_free = options->slice_if_free && !options->device};
    f.limit = asked ? (double)asked : left;
    if (f.limit <= 0 || 2 * peak < f.limit)
        return usual_slices(&f, optimized).program;
    fit(&f, optimized);

    /* The optimizer takes costlier orders to keep each array within a limit, which slices may make needless. */
    const program *other = again.run(again.context, asked ? 0 : (int64_t)f.limit);
    if (flops_of_program(a, other) != flops_of_program(a, optimized))
        fit(&f, other);

    if (asked || f.best.bytes <= f.limit + (1 - USABLE_SHARE) * (double)f.machine.memory_bytes)
        return f.best.program;
    return optimized; /* it cannot run here, and may be meant for another machine */
}
