/* The image of a box under an integer matrix lies in a zonotope. Its integer points number the sum, over independent
 * sets S of columns, of gcd(largest minors of S) * prod_{d in S} (span_d - 1) (Stanley, 1991). That is affine in each
 * span, so its mean over a grid of tiles is its value at the mean spans. It is also convex, so an element that an
 * earlier and a later tile of a row both use is in the zonotopes of all between. */
#include "tiler/footprint.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>

enum { MAX_TERMS = 128, MAX_COLUMNS = NEST_MAX_LOOPS + ARRAY_MAX_RANK, OFFSETS = -1 };

typedef uint32_t axis_set;

/* The term `parent`, times the factor, times one less than the span of `dim` (unless that is OFFSETS). */
typedef struct {
    int parent, dim;
    double factor;
} term;

/* What an address moves by, each time that a dimension passes a multiple of the unit. */
typedef struct {
    int dim;
    double unit, distance;
} jump;

typedef struct axis_group {
    loop_set dims;
    double references; /* that differ on these axes, or more */
    double most;       /* the elements in the range of the subscripts */
    int term_count;    /* 0 if there is no zonotope; term 0 is 1 */
    term *terms;
    bool addressed; /* the elements' addresses differ by at most `spread` and the jumps */
    double spread;
    loop_set monotone; /* along these the addresses never turn back, so their range is a window */
    int jump_count;
    jump *jumps;
} axis_group;

/* One subscript of a stream. */
typedef struct {
    const affine *subscript;
    loop_set dims;
    bool linear;      /* it has no flat dimension, and `slope` did not overflow */
    affine slope;     /* by dimension that is not flat, times the space's denominator */
    interval offsets; /* the least and the greatest of the references' constants */
    int64_t spacing;  /* divides their differences; 0 if they are all equal */
    int64_t values;   /* in its range, within the array */
} axis;

static bool add_product(int64_t *sum, int64_t x, int64_t y)
{
    int64_t product;
    return checked_mul(x, y, &product) && checked_add(*sum, product, sum) && *sum != INT64_MIN;
}

static axis axis_make(const space *sp, const stream *s, int reference_count, int index)
{
    const reference *all = sp->nest->references, *first = &all[s->references[0]];
    const affine *f = &first->subscripts[index];
    axis x = {.subscript = f, .linear = true, .offsets = {f->constant, f->constant}};
    for (int k = 1; k < reference_count; k++) {
        int64_t constant = all[s->references[k]].subscripts[index].constant;
        x.offsets = (interval){min64(x.offsets.low, constant), max64(x.offsets.high, constant)};
        x.spacing = gcd64(x.spacing, constant - f->constant);
    }
    x.values = min64(first->value->array->shape[index],
                     interval_length(affine_range(f, sp->nest)) + x.offsets.high - x.offsets.low);
    loop_set loops = affine_loops(f) & sp->moving;
    for (int d = 0; d < sp->dim_count; d++) {
        bool known = !(sp->dims[d].flat && (sp->dims[d].loops & loops));
        FOR_EACH_LOOP (l, loops)
            known = known && add_product(&x.slope.coefficient[d], f->coefficient[l], sp->loop_value[l].coefficient[d]);
        x.linear &= known;
        if (!known || x.slope.coefficient[d])
            x.dims |= LOOP_BIT(d);
    }
    return x;
}

/* The columns of a group's subscripts: one for each dimension, and one for each axis on which offsets differ. */
typedef struct {
    int row_count, column_count;
    int dim[MAX_COLUMNS];
    double length[MAX_COLUMNS]; /* of a column of offsets; else 1 */
    int64_t entry[ARRAY_MAX_RANK][MAX_COLUMNS];
} matrix;

static bool matrix_make(matrix *m, const space *sp, const axis *axes, axis_set members, loop_set dims)
{
    FOR_EACH_LOOP (d, dims) {
        m->dim[m->column_count] = d;
        m->length[m->column_count++] = 1;
    }
    FOR_EACH_LOOP (index, members) {
        const axis *x = &axes[index];
        int64_t *row = m->entry[m->row_count++], common = 0;
        int column = 0;
        FOR_EACH_LOOP (d, dims)
            row[column++] = x->slope.coefficient[d];
        if (!x->linear)
            return false;
        if (x->spacing) {
            int64_t steps = (x->offsets.high - x->offsets.low) / x->spacing;
            m->dim[m->column_count] = OFFSETS;
            m->length[m->column_count] = (double)steps;
            if (!checked_mul(x->spacing, sp->denominator, &row[m->column_count++]))
                return false;
        }
        for (column = 0; column < m->column_count; column++)
            common = gcd64(common, row[column]);
        for (column = 0; column < m->column_count && common > 1; column++)
            row[column] /= common;
    }
    return true;
}

/* Euclid's algorithm on the rows from `top` on, which leaves the column's gcd in that row and zeros below it. Such
 * operations change no gcd of minors, so they need not be undone. False on overflow. */
static bool gather_pivot(matrix *m, int top, int column)
{
    for (int r = top + 1; r < m->row_count; r++)
        while (m->entry[r][column]) {
            int64_t quotient = m->entry[top][column] / m->entry[r][column];
            for (int c = 0; c < m->column_count; c++) {
                int64_t rest = m->entry[top][c];
                if (!add_product(&rest, -quotient, m->entry[r][c]))
                    return false;
                m->entry[top][c] = m->entry[r][c];
                m->entry[r][c] = rest;
            }
        }
    return true;
}

/* Adds the independent sets that extend the one of term `parent`, which has `size` columns, all before `from`. */
static bool add_terms(arena *a, axis_group *g, matrix *m, int parent, int size, int from)
{
    for (int column = from; column < m->column_count && size < m->row_count; column++) {
        if (g->term_count == MAX_TERMS || !gather_pivot(m, size, column))
            return false;
        if (!m->entry[size][column])
            continue;
        *ARENA_PUSH(a, g->terms, g->term_count) =
            (term){parent, m->dim[column], fabs((double)m->entry[size][column]) * m->length[column]};
        if (!add_terms(a, g, m, g->term_count - 1, size + 1, column + 1))
            return false;
    }
    return true;
}

static bool has_full_rank(matrix *m)
{
    for (int column = 0; column < m->column_count; column++)
        if (column == m->row_count || !gather_pivot(m, column, column) || !m->entry[column][column])
            return false;
    return true;
}

/* Whether each loop of the dimensions has an axis to itself, on which the references agree. */
static bool has_lone_loops(const space *sp, const axis *axes, axis_set members, loop_set dims)
{
    loop_set missing = 0;
    FOR_EACH_LOOP (d, dims)
        missing |= sp->dims[d].loops;
    FOR_EACH_LOOP (index, members) {
        loop_set loops = affine_loops(axes[index].subscript) & sp->moving;
        if (axes[index].spacing)
            return false;
        if (__builtin_popcount(loops) == 1)
            missing &= ~loops;
    }
    return !missing;
}

/* A digit of a flat dimension is floor(form / its unit) less a multiple of the same for the next digit. So an address
 * is a sum of such floors, each of which grows by a limited amount within a slab. */
static bool add_digit_jumps(arena *a, axis_group *g, const dimension *dim, int d, const affine *address)
{
    const int64_t *unit = dim->form.coefficient;
    int64_t carry = 0; /* what the address moves by when this digit and all below it change */
    bool rises = false, falls = false;
    int inner = -1;
    for (loop_set left = dim->loops; left; left &= ~LOOP_BIT(inner)) {
        int l = lowest_digit(&dim->form, left);
        int64_t distance = address->coefficient[l];
        if (inner >= 0 && !add_product(&distance, -(unit[l] / unit[inner]), address->coefficient[inner]))
            return false;
        if (!checked_add(carry, distance, &carry))
            return false;
        if (distance)
            *ARENA_PUSH(a, g->jumps, g->jump_count) = (jump){d, (double)unit[l], fabs((double)distance)};
        rises |= carry > 0;
        falls |= carry < 0;
        inner = l;
    }
    if (rises && falls)
        g->monotone &= ~LOOP_BIT(d);
    return true;
}

/* The axis to number fastest: the one with the lowest digit of the leading dimension, else the last. */
static int fastest_axis(const axis *axes, axis_set members, const dimension *leading)
{
    int fastest = 0;
    int64_t least = INT64_MAX;
    FOR_EACH_LOOP (index, members) {
        loop_set digits = leading->flat ? affine_loops(axes[index].subscript) & leading->loops : 0;
        int64_t unit = digits ? leading->form.coefficient[lowest_digit(&leading->form, digits)] : 0;
        if (unit <= least) {
            least = unit;
            fastest = index;
        }
    }
    return fastest;
}

/* Distinct elements have distinct addresses in the box of the subscripts' values, in whatever order of its axes. */
static bool add_jumps(arena *a, axis_group *g, const space *sp, const axis *axes, axis_set members)
{
    const dimension none = {0}, *leading = &none;
    FOR_EACH_LOOP (d, g->dims)
        if (sp->dims[d].flat && sp->dims[d].size > leading->size)
            leading = &sp->dims[d];
    affine address = {0};
    g->monotone = g->dims;
    for (int64_t stride = 1; members;) {
        int index = fastest_axis(axes, members, leading);
        members &= ~LOOP_BIT(index);
        FOR_EACH_LOOP (l, sp->moving)
            if (!add_product(&address.coefficient[l], stride, axes[index].subscript->coefficient[l]))
                return false;
        g->spread += (double)stride * (double)(axes[index].offsets.high - axes[index].offsets.low);
        if (!checked_mul(stride, axes[index].values, &stride))
            return false;
    }
    FOR_EACH_LOOP (d, g->dims) {
        int64_t slope = 0;
        FOR_EACH_LOOP (l, sp->moving)
            if (!add_product(&slope, address.coefficient[l], sp->loop_value[l].coefficient[d]))
                return false;
        if (slope)
            *ARENA_PUSH(a, g->jumps, g->jump_count) = (jump){d, 1, fabs((double)slope) / (double)sp->denominator};
        if (sp->dims[d].flat && !add_digit_jumps(a, g, &sp->dims[d], d, &address))
            return false;
    }
    return true;
}

static void add_group(arena *a, footprint_shape *shape, const space *sp, const axis *axes, axis_set members,
                      int reference_count)
{
    axis_group g = {.references = 1, .most = 1};
    FOR_EACH_LOOP (index, members) {
        const axis *x = &axes[index];
        int64_t offsets = x->spacing ? (x->offsets.high - x->offsets.low) / x->spacing + 1 : 1;
        g.dims |= x->dims;
        g.most *= (double)x->values;
        g.references = fmin(g.references * (double)offsets, reference_count);
    }
    matrix m = {0};
    bool linear = matrix_make(&m, sp, axes, members, g.dims);
    matrix reduced = m;
    if (g.references == 1 && (has_lone_loops(sp, axes, members, g.dims) || (linear && has_full_rank(&reduced)))) {
        shape->determined |= g.dims;
        return;
    }
    *ARENA_PUSH(a, g.terms, g.term_count) = (term){0};
    if (!linear || !add_terms(a, &g, &m, 0, 0, 0)) {
        g.term_count = 0;
        g.addressed = add_jumps(a, &g, sp, axes, members);
    }
    *ARENA_PUSH(a, shape->groups, shape->group_count) = g;
}

static footprint_shape shape_make(arena *a, const space *sp, const stream *s, int reference_count)
{
    footprint_shape shape = {0};
    axis axes[ARRAY_MAX_RANK];
    axis_set left = 0;
    for (int index = 0; index < sp->nest->references[s->references[0]].value->array->rank; index++) {
        axes[index] = axis_make(sp, s, reference_count, index);
        left |= LOOP_BIT(index);
    }
    while (left) {
        axis_set members = left & -left;
        loop_set dims = axes[__builtin_ctz(left)].dims;
        for (axis_set before = 0; before != members;) {
            before = members;
            FOR_EACH_LOOP (index, left)
                if (axes[index].dims & dims) {
                    members |= LOOP_BIT(index);
                    dims |= axes[index].dims;
                }
        }
        add_group(a, &shape, sp, axes, members, reference_count);
        left &= ~members;
    }
    return shape;
}

const footprint *footprints_make(arena *a, const space *sp, const stream_list *streams)
{
    footprint *all = ARENA_NEW(a, footprint, streams->count);
    for (int s = 0; s < streams->count; s++) {
        footprint *f = &all[s];
        f->stream = &streams->streams[s];
        f->together = shape_make(a, sp, f->stream, f->stream->reference_count);
        if (f->stream->reference_count > 1)
            f->alone = shape_make(a, sp, f->stream, 1);
        for (int k = 0; k < f->together.group_count; k++) {
            const axis_group *g = &f->together.groups[k];
            f->halo |= g->dims;
            f->slidable |= g->term_count ? g->dims : g->addressed ? g->monotone : 0;
        }
        f->used = f->halo | f->together.determined;
    }
    return all;
}

/* fmin is a library call, because it must skip NaN. */
static double lesser(double x, double y)
{
    return x < y ? x : y;
}

static double product_over(loop_set dims, const double *spans)
{
    double product = 1;
    for (; dims; dims &= dims - 1)
        product *= spans[__builtin_ctz(dims)];
    return product;
}

static double zonotope_points(const axis_group *g, const double *spans)
{
    double values[MAX_TERMS], sum = values[0] = 1;
    for (int t = 1; t < g->term_count; t++) {
        const term *x = &g->terms[t];
        values[t] = values[x->parent] * x->factor * (x->dim == OFFSETS ? 1 : spans[x->dim] - 1);
        sum += values[t];
    }
    return sum;
}

static double addresses_spanned(const axis_group *g, const double *spans)
{
    double count = 1 + g->spread;
    for (int j = 0; j < g->jump_count; j++)
        count += g->jumps[j].distance * ceil((spans[g->jumps[j].dim] - 1) / g->jumps[j].unit);
    return count;
}

static double shape_elements(const footprint_shape *shape, const double *mean, const double *most, loop_set sliding)
{
    double elements = product_over(shape->determined, mean);
    for (int k = 0; k < shape->group_count; k++) {
        const axis_group *g = &shape->groups[k];
        double count = g->dims & sliding ? g->most : lesser(g->references * product_over(g->dims, mean), g->most);
        if (g->term_count)
            count = lesser(zonotope_points(g, mean), count);
        else if (g->addressed)
            count = lesser(addresses_spanned(g, most), count);
        elements *= count;
    }
    return elements;
}

double footprint_mean(const footprint *f, const double *mean, const double *most)
{
    double elements = lesser(shape_elements(&f->together, mean, most, 0), f->stream->elements);
    if (f->stream->reference_count == 1)
        return elements;
    return lesser(f->stream->reference_count * shape_elements(&f->alone, mean, most, 0), elements);
}

double footprint_size(const footprint *f, const double *spans, int slide)
{
    if (slide == NO_SLIDE)
        return footprint_mean(f, spans, spans);
    return lesser(shape_elements(&f->together, spans, spans, LOOP_BIT(slide)), f->stream->elements);
}
