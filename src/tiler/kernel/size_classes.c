/* Each class gets the LP's plan for typical sizes, and the time model rates every such plan in every class. Plans are
 * then taken greedily, as in a set cover, while one more is worth the time that it takes to compile. */
#include "tiler/kernel/size_classes.h"

#include "loopnest/counting/region.h"
#include "tiler/kernel/kernel_choice.h"

#include <assert.h>
#include <math.h>

enum {
    MAX_KERNELS = 4,
    CYCLES_TO_START_PACKING = 200, /* for memory from the heap, and a wait for the first panel; seen on 16^3 products */
    FEWEST_POINTS = 4096,          /* in a class that is worth a kernel */
    LEAST_ALIGNED_ROW = 64 /* rows of this many elements or more are taken to be a power of two apart, the worst case */
};

static const double LEAST_GAIN = 0.015; /* of one more kernel, in the geometric mean over the classes */
static const double SMALL_LOSS = 1.03;  /* of time, for which a register tile is halved, and its code with it */

/* A class is rated on a few boxes, whose groups have these shares of their level's most points. The first, with powers
 * of two, is the one planned for. The others leave edges in most tiles. */
enum { SAMPLES = 3 };
static const double sample_shares[SAMPLES][FAMILY_MAX_GROUPS] = {{1, 1, 1}, {0.36, 0.77, 0.55}, {0.83, 0.42, 0.66}};

static uint64_t arrays_using(const nest *n, int l)
{
    uint64_t used = 0;
    for (int r = 0; r < n->reference_count; r++)
        if (reference_loops(&n->references[r]) & LOOP_BIT(l))
            used |= UINT64_C(1) << r % 64;
    return used;
}

static bool has_conditions(const nest *n, const open_sizes *sizes)
{
    for (int r = 0; r < n->reference_count; r++)
        if (sizes->references[r].guard_count)
            return true;
    return n->constraint_count > 0;
}

/* A batch, which every array uses, matters least. Conditions make sense only at the model's own sizes. */
static void find_groups(kernel_family *f, const nest *n, const open_sizes *sizes)
{
    uint64_t all = 0;
    for (int l = 0; l < n->loop_count; l++)
        all |= arrays_using(n, l);

    loop_set left = has_conditions(n, sizes) || sizes->is_like_model ? 0 : sizes->loops;
    for (int takes_batch = 0; takes_batch < 2; takes_batch++)
        FOR_EACH_LOOP (l, left) {
            if (f->group_count == FAMILY_MAX_GROUPS || (arrays_using(n, l) == all && !takes_batch))
                continue;
            FOR_EACH_LOOP (other, left)
                if (arrays_using(n, other) == arrays_using(n, l))
                    f->groups[f->group_count] |= LOOP_BIT(other);
            left &= ~f->groups[f->group_count++];
        }

    /* Short rows are slow however many there are, so a lone group gives up the loop along them. */
    const reference *rows = &n->references[n->reference_count > 1 && !n->references[0].value->array->rank];
    const int rank = rows->value->array->rank;
    const loop_set along = rank ? affine_loops(&rows->subscripts[rank - 1]) & f->groups[0] : 0;
    if (f->group_count == 1 && along && along != f->groups[0]) {
        f->groups[0] &= ~along;
        f->groups[f->group_count++] = along;
    }

    static const int level_bits[FAMILY_MAX_GROUPS + 1] = {0, 5, 3, 2};
    f->level_bits = level_bits[f->group_count];
    f->class_count = (int)pow(FAMILY_LEVELS, f->group_count);
}

/* Where a stride is open, the axis inside it is as long as the boxes reach. */
static void fit_arrays(arena *a, nest *n, const open_sizes *sizes)
{
    const reference *before = ARENA_COPY(a, n->references, n->reference_count);
    for (int r = 0; r < n->reference_count; r++) {
        int first = 0;
        while (before[first].value != before[r].value)
            first++;
        if (first < r) {
            n->references[r].value = n->references[first].value;
            continue;
        }

        array *own = ARENA_COPY(a, before[r].value->array, 1);
        int64_t *shape = ARENA_COPY(a, own->shape, own->rank);
        for (int axis = 0; axis < own->rank; axis++) {
            if (axis && sizes->references[r].strides[axis - 1] == FIXED_STRIDE)
                continue;
            shape[axis] = interval_length(affine_range(&before[r].subscripts[axis], n));
            if (axis == own->rank - 1 && shape[axis] >= LEAST_ALIGNED_ROW)
                shape[axis] = (int64_t)exp2(ceil(log2((double)shape[axis])));
        }
        own->shape = shape;
        n->references[r].value = ARENA_COPY(a, &(value){.array = own}, 1);
    }
}

/* The loops of a group keep the proportions that they have in the model. */
static const nest *typical_nest(arena *a, const kernel_family *f, const nest *model, const open_sizes *sizes, int class,
                                int sample)
{
    nest *n = nest_copy(a, model);
    for (int g = f->group_count - 1; g >= 0; g--, class /= FAMILY_LEVELS) {
        const int level = class % FAMILY_LEVELS;
        double scale = exp2(f->level_bits * (level + 1)) * sample_shares[sample][g];
        FOR_EACH_LOOP (l, f->groups[g])
            scale /= (double)model->loops[l].extent;
        FOR_EACH_LOOP (l, f->groups[g]) {
            const double extent = (double)model->loops[l].extent * pow(scale, 1.0 / __builtin_popcount(f->groups[g]));
            n->loops[l].extent = max64(llround(extent), 2);
        }
    }
    fit_arrays(a, n, sizes);
    return n;
}

/* A plan's kernel on a box that it was not made for. */
static kernel_plan moved_to(const kernel_plan *plan, const kernel_shape *other)
{
    kernel_plan k = *plan;
    k.shape = other;
    for (bundle *b = k.bundles; b < k.bundles + BUNDLE_COUNT; b++) {
        b->inner = b->outer = 1;
        for (int l = 0; l < b->loop_count; l++) {
            b->outer *= b->inner;
            b->inner = other->extent[b->loops[l]];
        }
        if (b == &k.bundles[BUNDLE_SUM])
            b->chunk = min64(b->chunk, b->inner);
        b->block = min64(b->block, bundle_tile_count(b));
    }
    return k;
}

static bool halve_tile(kernel_plan *k, bundle_kind side)
{
    const int width = side == k->vector ? k->lanes : 1;
    const int places = (int)bundle_tile_points(&k->bundles[side]) / width;
    const double block = kernel_block_points(k, side);
    if (places == 1)
        return false;
    bundle_set_tile(&k->bundles[side], 1 << (31 - __builtin_clz((unsigned)places - 1)), width, false);
    kernel_set_block(k, side, block);
    return kernel_plan_settle(k);
}

/* Every size of piece has code of its own, so a tile is no larger than it needs to be. */
static void shrink_tile(kernel_plan *k)
{
    const double most = SMALL_LOSS * kernel_modelled_seconds(k);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        for (kernel_plan smaller = *k; halve_tile(&smaller, side) && kernel_modelled_seconds(&smaller) <= most;)
            *k = smaller;
}

typedef struct {
    const kernel_plan *plan;
    double *costs; /* in each class */
} candidate;

typedef struct {
    arena *arena;
    kernel_family *family;
    const kernel_shape *(*samples)[SAMPLES]; /* for each class */
    int sample_count;
    int count;
    candidate *candidates;
} cover;

static double counted_points(const kernel_family *f, const nest *n)
{
    double points = (double)nest_box_points(n);
    for (int g = 0; g < f->group_count; g++) {
        double own = 1;
        FOR_EACH_LOOP (l, f->groups[g])
            own *= (double)n->loops[l].extent;
        points *= fmax(exp2(f->level_bits) / own, 1);
    }
    return points;
}

static double call_seconds(const kernel_plan *k)
{
    const bool packs = k->bundles[BUNDLE_ROW].packed || k->bundles[BUNDLE_COLUMN].packed;
    return kernel_modelled_seconds(k) + packs * CYCLES_TO_START_PACKING * time_model_of(k->machine)->seconds[WORK_STEP];
}

static double core_seconds(const kernel_plan *k)
{
    arena scratch = {0};
    const layout_cost layout = kernel_layout_cost(&scratch, k);
    const double seconds = kernel_core_seconds(k, &layout);
    arena_free(&scratch);
    return seconds;
}

/* The mean, over a class's boxes, of the logarithm of the seconds for a point. */
static double cost_in_class(const cover *c, const kernel_plan *plan, int class, double (*seconds)(const kernel_plan *))
{
    double total = 0;
    for (const kernel_shape **box = c->samples[class]; box < c->samples[class] + c->sample_count; box++) {
        const kernel_plan moved = moved_to(plan, *box);
        total += log(seconds(&moved) / counted_points(c->family, (*box)->nest));
    }
    return total / c->sample_count;
}

static void add_candidate(cover *c, const kernel_plan *plan)
{
    double *costs = ARENA_NEW(c->arena, double, c->family->class_count);
    for (int class = 0; class < c->family->class_count; class ++)
        costs[class] = cost_in_class(c, plan, class, call_seconds);
    *ARENA_PUSH(c->arena, c->candidates, c->count) = (candidate){plan, costs};
}

/* The mean cost of the classes, if each has the best of these candidates. */
static double mean_cost(const cover *c, const candidate *const *taken, int count)
{
    double total = 0, classes = 0;
    for (int class = 0; class < c->family->class_count; class ++) {
        if (c->family->group_count && nest_box_points(c->samples[class][0]->nest) < FEWEST_POINTS)
            continue;
        double least = INFINITY;
        for (int k = 0; k < count; k++)
            least = fmin(least, taken[k]->costs[class]);
        total += least;
        classes++;
    }
    return total / classes;
}

/* Puts the best candidate in the place `at`, beside the others of the `count`, and gives their cost. */
static double take_best(const cover *c, const candidate **taken, int at, int count)
{
    const candidate *best = c->candidates;
    double least = INFINITY;
    for (taken[at] = c->candidates; taken[at] < c->candidates + c->count; taken[at]++) {
        const double cost = mean_cost(c, taken, count);
        if (cost < least) {
            least = cost;
            best = taken[at];
        }
    }
    taken[at] = best;
    return least;
}

/* The largest class takes the most time, so it keeps the first candidate, which is its own. */
static int take_candidates(const cover *c, const candidate **taken)
{
    int count = 1;
    taken[0] = c->candidates;
    for (double cost = mean_cost(c, taken, 1); count < MAX_KERNELS; count++) {
        const double lower = take_best(c, taken, count, count + 1);
        if (cost - lower < LEAST_GAIN)
            break;
        cost = lower;
    }
    for (int k = 1; k < count; k++)
        take_best(c, taken, k, count);
    return count;
}

static void add_candidates(cover *c, const nest *model, const open_sizes *sizes, const machine *m, bool is_minor)
{
    arena *a = c->arena;
    const kernel_family *f = c->family;
    c->samples = arena_alloc(a, (size_t)f->class_count, sizeof *c->samples);
    c->sample_count = f->group_count ? SAMPLES : 1;
    for (int class = 0; class < f->class_count; class ++)
        for (int sample = 0; sample < c->sample_count; sample++) {
            const nest *n = typical_nest(a, f, model, sizes, class, sample);
            c->samples[class][sample] =
                kernel_shape_of_leaf(a, n, tiling_generic(a, n, sizes), n->constraint_count > 0);
        }

    const int largest = f->class_count - 1;
    for (int class = largest; class >= (is_minor ? largest : 0); class --) {
        const nest *n = c->samples[class][0]->whole;
        kernel_plan *plan = kernel_plan_generic(a, n, sizes, m, class == largest ? kernel_choose : kernel_choose_first);
        shrink_tile(plan);
        add_candidate(c, plan);
    }
}

kernel_family kernel_family_plan(arena *a, const nest *model, const open_sizes *sizes, const machine *m, bool is_minor)
{
    kernel_family f = {0};
    find_groups(&f, model, sizes);
    cover c = {.arena = a, .family = &f};
    add_candidates(&c, model, sizes, m, is_minor);

    const candidate *taken[MAX_KERNELS];
    f.kernel_count = take_candidates(&c, taken);
    f.kernels = ARENA_NEW(a, const kernel_plan *, f.kernel_count);
    for (int k = 0; k < f.kernel_count; k++) {
        assert(taken[k]);
        f.kernels[k] = taken[k]->plan;
    }

    f.classes = ARENA_NEW(a, size_class, f.class_count);
    for (int class = 0; class < f.class_count; class ++) {
        size_class *own = &f.classes[class];
        for (int k = 1; k < f.kernel_count; k++)
            if (taken[k]->costs[class] < taken[own->kernel]->costs[class])
                own->kernel = k;

        const double cycle = time_model_of(m)->seconds[WORK_STEP];
        own->cycles = exp(taken[own->kernel]->costs[class]) / cycle;
        own->core_cycles = exp(cost_in_class(&c, f.kernels[own->kernel], class, core_seconds)) / cycle;
    }
    return f;
}
