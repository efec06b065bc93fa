#include "opt/memory/slicing.h"

#include "opt/algebra/cost.h"
#include "opt/memory/slice_writer.h"

#include <math.h>

enum {
    MAX_TRIALS = 256, /* of batches, in a program */
    MIN_RUN = 64,     /* contiguous elements of a slice, below which vectors and cache lines go to waste */
    MIN_SAVED = 1 << 19,
    SIZES_TRIED = 4096 /* below a power of two, for one that divides the batch */
};

/* In flops, as the optimizer's costs are: of starting a kernel on one thread, and of packing an element again. */
static const double START_COST = 3e5, PACKING_COST = 16;
static const double ROUGHNESS = 0.01; /* of the model, as a share of the arithmetic */

typedef struct {
    builder builder;
    slicing_goal goal;
    int trials;
    bool changed;
    double passes, cost; /* of the block in hand; of all slices so far */
} slicer;

/* What a batch is like, whatever the size of its slices. */
typedef struct {
    double flops;
    double inner_bytes;  /* the peak of the arrays that slices replace */
    double least_run;    /* of elements that follow the batch's axis in an array where others lead it */
    double copied_bytes; /* of the arrays from outside whose slices are not contiguous */
    int contractions;
} batch_profile;

static double elements_after(const array *of, int axis)
{
    double elements = 1;
    while (++axis < of->rank)
        elements *= (double)of->shape[axis];
    return elements;
}

static batch_profile profile_of(const batch *b)
{
    const def_use *s = b->def_use;
    batch_profile found = {.least_run = MIN_RUN};
    double *freed = ARENA_NEW(s->arena, double, s->block.count), held = 0;
    for (int place = 0; place < s->block.count; place++) {
        if (b->loops[place] < 0)
            continue;
        const nest *n = def_use_nest(s, place);
        const value_use *u = s->results[place].uses[0];
        found.flops += (double)nest_box_points(n) * (cost_of_operations(s->arena, n) + 1);
        found.contractions += nest_box_points(n) > array_elements(u->value->array);
        for (const reference *r = n->references; r < n->references + n->reference_count; r++)
            if (batch_axis(r, b->loops[place]) > 0) {
                const value_use *own = def_use_find(s, r->value);
                found.least_run =
                    fmin(found.least_run, elements_after(r->value->array, batch_axis(r, b->loops[place])));
                found.copied_bytes +=
                    batch_makes(b, own) ? 0
                                        : (double)array_elements(r->value->array) * dtype_bytes(r->value->array->type);
            }
        if (u->reader_count && !batch_exports(b, u) && batch_axis(&n->references[0], b->loops[place]) >= 0) {
            held += peak_temporary_bytes(u);
            freed[u->readers[u->reader_count - 1]] += peak_temporary_bytes(u);
        }
        found.inner_bytes = fmax(found.inner_bytes, held);
        held -= freed[place];
    }
    return found;
}

/* Slices that are made and used in one pass stay in a cache. What has no batch axis is packed again for each slice. */
static double cost_of_operand(const batch *b, int place, int r, double passes)
{
    const reference *own = &def_use_nest(b->def_use, place)->references[r];
    const value_use *u = def_use_find(b->def_use, own->value);
    const double elements = (double)array_elements(own->value->array), moves = r ? 1 : 2;
    const double whole = cost_of_traffic(elements, own->value->array->type);
    const int axis = batch_axis(own, b->loops[place]);
    if (axis < 0)
        return moves * passes * fmax(whole, PACKING_COST * elements);
    const double in_slices = moves * passes * cost_of_traffic(elements / passes, own->value->array->type);
    if (passes == 1 || (batch_makes(b, u) && (r || !batch_exports(b, u))))
        return in_slices;
    const double copied = axis > 0 ? PACKING_COST * elements : 0;
    return r ? whole + copied : 4 * whole + copied; /* a whole result is cleared first */
}

/* Without the arithmetic, which is the same for every size. */
static double cost_of_size(const slicer *s, const batch *b, int64_t size)
{
    const double passes = ceil((double)b->extent / (double)size);
    double cost = 0;
    for (int place = 0; place < b->def_use->block.count; place++) {
        if (b->loops[place] < 0)
            continue;
        cost += passes * START_COST * s->goal.threads;
        for (int r = 0; r < def_use_nest(b->def_use, place)->reference_count; r++)
            cost += cost_of_operand(b, place, r, passes);
    }
    return cost;
}

/* A rest needs kernels of its own, so a divisor of the extent near this size is better. */
static int64_t size_near(int64_t extent, int64_t size)
{
    for (int64_t near = size; 2 * near > size && size - near < SIZES_TRIED; near--)
        if (extent % near == 0)
            return near;
    return size;
}

/* The smallest slices that keep most of the time that the best save; under a limit, the cheapest that meet it. */
static int64_t choose_size(const slicer *s, const batch *b, const batch_profile *profile)
{
    const double whole = cost_of_size(s, b, b->extent), each = profile->inner_bytes / (double)b->extent;
    const bool must = s->goal.most_bytes > 0 && profile->inner_bytes > s->goal.most_bytes;
    if (!must && (!s->goal.if_free || profile->contractions < 2 || profile->inner_bytes < 2 * MIN_SAVED ||
                  profile->copied_bytes > profile->inner_bytes))
        return b->extent;
    int64_t sizes[64], chosen = must ? 1 : b->extent;
    double costs[64], least = must ? HUGE_VAL : whole;
    int count = 0;
    for (int64_t power = 1; power < b->extent; power *= 2) {
        const int64_t size = size_near(b->extent, power);
        if (must ? (double)size * each > s->goal.most_bytes
                 : 2 * size > b->extent || (double)size * profile->least_run < MIN_RUN)
            continue;
        sizes[count] = size;
        costs[count] = cost_of_size(s, b, size);
        least = fmin(least, costs[count++]);
    }
    const double allowed = (must ? least : least + (whole - least) / 4) + ROUGHNESS * profile->flops;
    while (count--)
        chosen = costs[count] <= allowed ? sizes[count] : chosen;
    return chosen;
}

static const value_use *largest_untried(const def_use *s, const table *tried)
{
    const value_use *largest = NULL;
    for (int k = 0; k < s->all.count; k++) {
        const value_use *u = s->all.uses[k];
        if (u->nest && peak_temporary_bytes(u) > (largest ? peak_temporary_bytes(largest) : 0) &&
            !table_find(tried, &u->value->id, sizeof u->value->id))
            largest = u;
    }
    return largest;
}

/* The axis whose slices leave least, or the first of several that do about as well. Marks what need not be tried. */
static bool slice_around(slicer *s, const def_use *v, const loop_set *candidates, const value_use *seed, table *tried,
                         block *sliced)
{
    batch best = {0};
    int64_t best_size = 0;
    double most_saved = 0;
    *table_slot(tried, &seed->value->id, sizeof seed->value->id) = s;
    for (int axis = 0; axis < seed->value->array->rank; axis++) {
        const batch b = batch_find(v, candidates, seed, axis);
        const batch_profile profile = profile_of(&b);
        const int64_t size = choose_size(s, &b, &profile);
        const double saved = profile.inner_bytes * (1 - (double)size / (double)b.extent);
        if (saved > 1.25 * most_saved) {
            best = b;
            best_size = size;
            most_saved = saved;
        }
        for (int place = 0; axis == 0 && place < v->block.count; place++)
            if (b.loops[place] >= 0)
                *table_slot(tried, &v->results[place].uses[0]->value->id, sizeof(int)) = s;
    }
    if (!best_size)
        return false;
    s->cost += s->passes * (cost_of_size(s, &best, best_size) - cost_of_size(s, &best, best.extent));
    *sliced = slice_write(&s->builder, &best, best_size);
    return true;
}

static block slice_block(slicer *s, const repetition *owner, block b, int depth)
{
    arena *a = s->builder.arena;
    const double passes = s->passes;
    b.statements = ARENA_COPY(a, b.statements, b.count);
    for (statement *own = b.statements; own < b.statements + b.count && depth + 2 < PROGRAM_MAX_DEPTH; own++)
        if (peak_can_lower_inside(own)) {
            own->repetition = ARENA_COPY(a, own->repetition, 1);
            s->passes = passes * (double)own->repetition->passes;
            own->repetition->body = slice_block(s, own->repetition, own->repetition->body, depth + 1);
            s->passes = passes;
        }
    const double least_seed = (s->goal.most_bytes > 0 ? fmin(s->goal.most_bytes, MIN_SAVED) : MIN_SAVED) / 64;
    table tried = {.arena = a};
    def_use v = def_use_of_block(a, s->builder.program, owner, b);
    const loop_set *candidates = batch_candidates(&v);
    for (; s->trials < MAX_TRIALS; s->trials++) {
        const value_use *seed = largest_untried(&v, &tried);
        if (!seed || peak_temporary_bytes(seed) < least_seed)
            break;
        if (!slice_around(s, &v, candidates, seed, &tried, &b))
            continue;
        s->changed = true;
        v = def_use_of_block(a, s->builder.program, owner, b);
        candidates = batch_candidates(&v);
    }
    return b;
}

sliced_program slicing_apply(arena *a, const program *p, slicing_goal goal)
{
    slicer s = {.builder = builder_start(a, p), .goal = goal, .passes = 1};
    s.builder.program->body = slice_block(&s, NULL, p->body, 0);
    return (sliced_program){s.changed ? s.builder.program : p, s.cost};
}
