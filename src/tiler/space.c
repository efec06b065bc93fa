#include "tiler/space.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>
#include <stdlib.h>

/* Elimination gives up at numbers this large, so that a difference of two products cannot overflow. */
#define LARGEST_ENTRY (INT64_C(1) << 30)

static bool is_single(loop_set loops)
{
    return __builtin_popcount(loops) == 1;
}

int64_t schedule_loop_range(const schedule_loop *cut, const nest *n)
{
    return cut->modulo ? cut->modulo : interval_length(affine_range(&cut->along, n));
}

int space_dimension(const space *sp, const schedule_loop *cut)
{
    for (int d = 0; d < sp->dim_count && !cut->modulo; d++)
        if (affine_equal(&sp->dims[d].form, &cut->along))
            return d;
    return -1;
}

int lowest_digit(const affine *form, loop_set among)
{
    int least = __builtin_ctz(among);
    FOR_EACH_LOOP (l, among)
        if (form->coefficient[l] < form->coefficient[least])
            least = l;
    return least;
}

bool space_loop_follows(const space *sp, int l, int d)
{
    return sp->dims[d].flat ? sp->dims[d].loops & LOOP_BIT(l) : sp->loop_value[l].coefficient[d] != 0;
}

/* From 1 up, each coefficient is a multiple of the one before, and exceeds all that the smaller ones can add up to. */
static bool is_mixed_radix(const affine *form, loop_set loops, const nest *n)
{
    for (int64_t unit = 0, reach = 0; loops;) {
        int least = lowest_digit(form, loops);
        int64_t c = form->coefficient[least];
        if (unit ? c <= reach || c % unit != 0 : c != 1)
            return false;
        unit = c;
        reach += c * (n->loops[least].extent - 1);
        loops &= ~LOOP_BIT(least);
    }
    return true;
}

static bool is_flat(const space *sp, const schedule *s, const affine *form)
{
    loop_set loops = affine_loops(form) & sp->moving;
    for (int i = 0; i < s->loop_count; i++)
        if ((affine_loops(&s->loops[i].along) & loops) && !affine_equal(&s->loops[i].along, form))
            return false;
    return !is_single(loops) && is_mixed_radix(form, loops, sp->nest);
}

/* States that a function of the loops equals a function of the dimensions. */
typedef struct {
    affine loops, dims;
} equation;

/* Reduced row echelon form: row[l] is the only one that has loop l. */
typedef struct {
    loop_set pivots;
    equation row[NEST_MAX_LOOPS];
} echelon;

static bool is_small(const equation *e)
{
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        if (max64(abs64(e->loops.coefficient[l]), abs64(e->dims.coefficient[l])) > LARGEST_ENTRY)
            return false;
    return true;
}

static bool eliminate(equation *e, const equation *by, int pivot)
{
    int64_t keep = by->loops.coefficient[pivot], take = e->loops.coefficient[pivot], common = 0;
    for (int l = 0; l < NEST_MAX_LOOPS; l++) {
        e->loops.coefficient[l] = keep * e->loops.coefficient[l] - take * by->loops.coefficient[l];
        e->dims.coefficient[l] = keep * e->dims.coefficient[l] - take * by->dims.coefficient[l];
        common = gcd64(gcd64(common, e->loops.coefficient[l]), e->dims.coefficient[l]);
    }
    for (int l = 0; l < NEST_MAX_LOOPS && common > 1; l++) {
        e->loops.coefficient[l] /= common;
        e->dims.coefficient[l] /= common;
    }
    return is_small(e);
}

/* Adds dimension d; false if it depends on the others, or if the numbers grow too large. */
static bool echelon_add(echelon *system, const dimension *dim, int d)
{
    equation e = {.dims = affine_of_loop(d)};
    FOR_EACH_LOOP (l, dim->loops)
        e.loops.coefficient[l] = dim->form.coefficient[l];
    if (!is_small(&e))
        return false;
    FOR_EACH_LOOP (l, system->pivots)
        if (e.loops.coefficient[l] && !eliminate(&e, &system->row[l], l))
            return false;
    if (!affine_loops(&e.loops))
        return false;
    int pivot = __builtin_ctz(affine_loops(&e.loops));
    echelon next = *system;
    FOR_EACH_LOOP (l, next.pivots)
        if (next.row[l].loops.coefficient[pivot] && !eliminate(&next.row[l], &e, pivot))
            return false;
    next.row[pivot] = e;
    next.pivots |= LOOP_BIT(pivot);
    *system = next;
    return true;
}

static int compare_dimensions(const void *first, const void *second)
{
    const dimension *x = first, *y = second;
    if (__builtin_ctz(x->loops) != __builtin_ctz(y->loops))
        return __builtin_ctz(x->loops) - __builtin_ctz(y->loops);
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        if (x->form.coefficient[l] != y->form.coefficient[l])
            return x->form.coefficient[l] < y->form.coefficient[l] ? -1 : 1;
    return 0;
}

static void choose_dimensions(space *sp, const schedule *s)
{
    echelon system = {0};
    loop_set flattened = 0;
    sp->dim_count = 0;
    for (int i = 0; i < s->loop_count + sp->nest->loop_count && (system.pivots | flattened) != sp->moving; i++) {
        schedule_loop cut =
            i < s->loop_count ? s->loops[i] : (schedule_loop){.along = affine_of_loop(i - s->loop_count)};
        dimension dim = {.form = cut.along, .loops = affine_loops(&cut.along) & sp->moving};
        if (cut.modulo || !dim.loops || (dim.loops & flattened) || space_dimension(sp, &cut) >= 0)
            continue;
        dim.flat = is_flat(sp, s, &dim.form);
        dim.size = schedule_loop_range(&cut, sp->nest);
        if (dim.flat)
            flattened |= dim.loops;
        if (dim.flat || echelon_add(&system, &dim, sp->dim_count))
            sp->dims[sp->dim_count++] = dim;
    }
    qsort(sp->dims, (size_t)sp->dim_count, sizeof *sp->dims, compare_dimensions);
}

/* Solves for the loops; false if the numbers are too large. */
static bool invert(space *sp)
{
    echelon system = {0};
    loop_set flattened = 0;
    for (int d = 0; d < sp->dim_count; d++)
        if (sp->dims[d].flat)
            flattened |= sp->dims[d].loops;
        else if (!echelon_add(&system, &sp->dims[d], d))
            return false;
    sp->denominator = 1;
    FOR_EACH_LOOP (l, system.pivots) {
        int64_t pivot = abs64(system.row[l].loops.coefficient[l]);
        sp->denominator *= pivot / gcd64(pivot, sp->denominator);
        if (sp->denominator > LARGEST_ENTRY)
            return false;
    }
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        sp->loop_value[l] = (affine){0};
    FOR_EACH_LOOP (l, system.pivots)
        affine_add_multiple(&sp->loop_value[l], sp->denominator / system.row[l].loops.coefficient[l],
                            &system.row[l].dims);
    return (system.pivots | flattened) == sp->moving;
}

static bool is_one_loop(const dimension *dim)
{
    return is_single(dim->loops) && dim->form.coefficient[__builtin_ctz(dim->loops)] == 1;
}

/* The least value of a loop over the domain, or -1 if it is not easily proved. */
static int64_t least_value(arena *a, const nest *n, int l)
{
    region points = region_of(a, n, NULL, 0);
    if (!region_tighten(&points))
        return -1;
    loop_set tied = region_linked(&points, LOOP_BIT(l));
    points.box[l].high = points.box[l].low;
    return __builtin_popcount(tied) <= 3 && region_count(&points, tied).low > 0 ? points.box[l].low : -1;
}

const space *space_make(arena *a, const nest *n, const schedule *s, const tile_rules *rules)
{
    space *sp = ARENA_NEW(a, space, 1);
    sp->nest = n;
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent > 1)
            sp->moving |= LOOP_BIT(l);
    choose_dimensions(sp, s);
    if (!invert(sp)) {
        choose_dimensions(sp, &(schedule){0});
        invert(sp);
    }
    for (int d = 0; d < sp->dim_count; d++) {
        dimension *dim = &sp->dims[d];
        sp->skewed |= !dim->flat && !is_one_loop(dim);
        dim->start = n->constraint_count && is_one_loop(dim) ? least_value(a, n, __builtin_ctz(dim->loops)) : -1;
        dim->multiple = 1;
        FOR_EACH_LOOP (l, dim->loops)
            if (rules && rules->multiple_of[l] > 1)
                dim->multiple = is_one_loop(dim) ? min64(rules->multiple_of[l], dim->size) : dim->size;
    }
    return sp;
}

/* Under a unimodular change of variables, occupied cells are disjoint sets of integer points, and lie in the nest's
 * box once that is widened on each side by the width of a cell. */
static double cells_near_the_box(const space *sp, const int64_t *steps)
{
    double cells = 1;
    for (int d = 0; d < sp->dim_count; d++)
        cells *= sp->dims[d].flat ? (double)ceil_div(sp->dims[d].size, steps[d]) : 1 / (double)steps[d];
    FOR_EACH_LOOP (l, sp->moving) {
        loop_set dims = affine_loops(&sp->loop_value[l]);
        double width = 0;
        FOR_EACH_LOOP (d, dims)
            width += fabs((double)sp->loop_value[l].coefficient[d]) * (double)(steps[d] - 1);
        int first = dims ? __builtin_ctz(dims) : 0;
        if (is_single(dims) && is_one_loop(&sp->dims[first]) && !sp->nest->constraint_count)
            cells *= (double)round_up(sp->dims[first].size, steps[first]);
        else if (dims)
            cells *= (double)sp->nest->loops[l].extent + 2 * width;
    }
    return cells;
}

/* A constraint on the numbers of cells, which every cell meets in which some point meets f. */
static affine relaxed_to_cells(const space *sp, const affine *f, const int64_t *steps, loop_set gridded)
{
    affine relaxed = {.constant = affine_range(f, sp->nest).high};
    FOR_EACH_LOOP (d, gridded) {
        const dimension *dim = &sp->dims[d];
        int64_t c = f->coefficient[__builtin_ctz(dim->loops)];
        relaxed.coefficient[d] = c * steps[d];
        relaxed.constant += c * dim->start + (c > 0 ? c * (steps[d] - dim->size) : 0);
    }
    return relaxed;
}

/* Constraints that tie dimensions in pairs have a closed form. Where they tie more, the cells are counted in pieces. */
static double cells_within_constraints(const space *sp, const int64_t *steps)
{
    affine kept[2 * NEST_MAX_LOOPS];
    region cells = {.loop_count = sp->dim_count, .constraints = kept};
    loop_set gridded = 0;
    for (int d = 0; d < sp->dim_count; d++) {
        const dimension *dim = &sp->dims[d];
        cells.box[d].high = ceil_div(dim->size - max64(dim->start, 0), steps[d]) - 1;
        if (dim->start >= 0 && steps[d] < dim->size)
            gridded |= LOOP_BIT(d);
    }
    for (int c = 0; c < sp->nest->constraint_count && c < 2 * NEST_MAX_LOOPS; c++)
        kept[cells.constraint_count++] = relaxed_to_cells(sp, &sp->nest->constraints[c], steps, gridded);
    enum { PIECES = 256 };
    return (double)region_count_roughly(&cells, PIECES).high;
}

double space_occupied_cells(const space *sp, const int64_t *steps)
{
    double cells = 1;
    for (int d = 0; d < sp->dim_count; d++)
        cells *= (double)ceil_div(sp->dims[d].size, steps[d]);
    if (sp->skewed && sp->denominator == 1)
        cells = fmin(cells, cells_near_the_box(sp, steps));
    return sp->nest->constraint_count ? fmin(cells, cells_within_constraints(sp, steps)) : cells;
}
