#include "cfront/scop/strides.h"

#include "base/integer.h"
#include "cfront/scop/symbols.h"

#include <math.h>
#include <string.h>

/* A stride as short as this is likely an increment or a convolution's stride, which a kernel gains by knowing. */
enum { MAX_PINNED_STRIDE = 2 };

typedef struct {
    c_place at;
    c_variable *variable;
    isl_pw_aff **subscripts;
} splitter;

static bool mentions_counter(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (mentions_counter(s, n->children[k]))
            return true;
    return n->kind == C_NAME && scop_variable(s, n)->role == C_ITERATOR;
}

static bool is_constant(const c_polynomial *p)
{
    return !p->count || !p->terms[p->count - 1].monomial;
}

/* Takes the function. Strides that differ by a whole factor share an axis. */
static bool add_on_axis(const splitter *w, c_polynomial stride, isl_pw_aff *function)
{
    const scop *s = w->at.scop;
    int64_t factor = 0;
    for (int k = 0; k < stride.count; k++)
        factor = gcd64(factor, abs64(stride.terms[k].coefficient));
    if (stride.count && stride.terms[stride.count - 1].coefficient < 0)
        factor = -factor;
    stride.terms = ARENA_COPY(s->arena, stride.terms, stride.count);
    for (int k = 0; k < stride.count; k++)
        stride.terms[k].coefficient /= factor;

    c_variable *v = w->variable;
    int axis = 0;
    if (!is_constant(&stride)) {
        if (!v->strides)
            v->strides = ARENA_NEW(s->arena, c_polynomial, C_MAX_RANK);
        for (axis = 1; axis < C_MAX_RANK && v->strides[axis].count && !c_polynomial_equal(&v->strides[axis], &stride);)
            axis++;
        if (axis == C_MAX_RANK)
            return isl_pw_aff_free(function);
        v->strides[axis] = stride;
    }
    function = isl_pw_aff_scale_val(function, isl_val_int_from_si(s->isl, factor));
    w->subscripts[axis] = isl_pw_aff_add(w->subscripts[axis], function);
    return true;
}

static bool add_multiple(const splitter *w, const c_node *n, const c_polynomial *stride);

static bool add_product(const splitter *w, const c_node *n, const c_polynomial *stride)
{
    const scop *s = w->at.scop;
    const int moving = mentions_counter(s, n->children[1]);
    const c_node *factor = n->children[!moving];
    c_polynomial times;
    if (mentions_counter(s, factor))
        return false;
    if (!c_polynomial_of(s, factor, &times) || abs64(c_polynomial_value(s, &times)) <= MAX_PINNED_STRIDE) {
        int64_t number;
        if (!c_index_constant(s, factor, &number))
            return false;
        times = c_polynomial_constant(s->arena, number);
    }

    w->variable->has_narrow_offsets |= n->type.is_unsigned && n->type.bytes < 8;
    return c_polynomial_times(s->arena, stride, &times, &times) && add_multiple(w, n->children[moving], &times);
}

static bool add_multiple(const splitter *w, const c_node *n, const c_polynomial *stride)
{
    const scop *s = w->at.scop;
    if (n->type.kind == C_TYPE_INTEGER && !n->type.rank && mentions_counter(s, n)) {
        const c_polynomial sign = c_polynomial_constant(s->arena, c_is(n, C_BINARY, "-") ? -1 : 1);
        c_polynomial signed_stride;
        if (c_is(n, C_BINARY, "+") || c_is(n, C_BINARY, "-"))
            return add_multiple(w, n->children[0], stride) &&
                   c_polynomial_times(s->arena, stride, &sign, &signed_stride) &&
                   add_multiple(w, n->children[1], &signed_stride);
        if (c_is(n, C_BINARY, "*"))
            return add_product(w, n, stride);
        if (n->kind == C_CAST && n->type.bytes >= max64(n->children[0]->type.bytes, 4) &&
            !n->children[0]->type.is_unsigned)
            return add_multiple(w, n->children[0], stride);
    }

    isl_pw_aff *function = c_index(w->at, n);
    return function && add_on_axis(w, *stride, function);
}

bool c_strides_add(c_place at, c_variable *v, const c_node *offset, bool subtracts, isl_pw_aff **subscripts)
{
    const c_polynomial sign = c_polynomial_constant(at.scop->arena, subtracts ? -1 : 1);
    return add_multiple(&(splitter){at, v, subscripts}, offset, &sign);
}

/* Takes the set. The valid sizes leave it with points if the given ones do, and else without. */
static bool keep_emptiness(const scop *s, isl_set *points)
{
    isl_set *has_points = isl_set_params(points);
    const bool kept = c_narrow(&s->symbols->valid, isl_set_copy(has_points)) ||
                      c_narrow(&s->symbols->valid, isl_set_complement(isl_set_copy(has_points)));
    isl_set_free(has_points);
    return kept;
}

/* Leaves out of a domain what the valid sizes imply. False if it has no end at some of those. */
static bool simplify(const scop *s, isl_set **domain)
{
    *domain = isl_set_coalesce(isl_set_intersect_params(*domain, isl_set_copy(s->symbols->valid)));
    const bool ends = isl_set_is_bounded(*domain) == isl_bool_true;
    *domain = isl_set_coalesce(isl_set_gist_params(*domain, isl_set_copy(s->symbols->valid)));
    return ends;
}

static bool settle_domains(scop *s)
{
    bool settled = true;
    for (int k = 0; settled && k < s->statement_count; k++)
        settled = keep_emptiness(s, isl_set_copy(s->statements[k].domain));
    for (int k = 0; settled && k < s->access_count; k++)
        settled = keep_emptiness(s, isl_map_domain(isl_map_copy(s->accesses[k].map)));

    for (int k = 0; settled && k < s->statement_count; k++)
        settled = simplify(s, &s->statements[k].domain);
    for (int k = 0; settled && k < s->loop_count; k++)
        settled = simplify(s, &s->loops[k]->domain);
    for (int k = 0; k < s->access_count; k++)
        s->accesses[k].map = isl_map_intersect_params(s->accesses[k].map, isl_set_copy(s->symbols->valid));
    return settled;
}

typedef struct {
    scop *scop;
    c_variable *variable;
    int count;
    c_access **accesses;
} uses;

/* The longest stride first, and 1 last. */
static void sort_axes(const uses *u)
{
    const scop *s = u->scop;
    c_variable *v = u->variable;
    int from[C_MAX_RANK] = {0};
    c_polynomial *sorted = ARENA_NEW(s->arena, c_polynomial, C_MAX_RANK);
    v->rank = 0;
    for (int axis = 1; v->strides && axis < C_MAX_RANK && v->strides[axis].count; axis++) {
        const int64_t length = abs64(c_polynomial_value(s, &v->strides[axis]));
        int at = v->rank++;
        for (; at && abs64(c_polynomial_value(s, &sorted[at - 1])) < length; at--) {
            sorted[at] = sorted[at - 1];
            from[at] = from[at - 1];
        }
        sorted[at] = v->strides[axis];
        from[at] = axis;
    }
    sorted[v->rank++] = c_polynomial_constant(s->arena, 1);
    v->strides = sorted;

    isl_map *sorting = isl_map_universe(isl_space_alloc(s->isl, 0, C_MAX_RANK, v->rank));
    for (int axis = 0; axis < v->rank; axis++)
        sorting = isl_map_equate(sorting, isl_dim_in, from[axis], isl_dim_out, axis);
    for (int k = 0; k < u->count; k++) {
        c_access *x = u->accesses[k];
        x->map = isl_map_apply_range(x->map, isl_map_copy(sorting));
        const affine *unsorted = x->subscripts;
        x->subscripts = unsorted ? ARENA_NEW(s->arena, affine, C_MAX_RANK) : NULL;
        for (int axis = 0; unsorted && axis < v->rank; axis++)
            x->subscripts[axis] = unsorted[from[axis]];
    }
    isl_map_free(sorting);
}

/* At the given sizes. False if the access is never made. */
static bool range_on_axis(const c_access *x, int axis, interval *range)
{
    isl_set *reached = isl_map_range(isl_map_copy(x->map));
    const affine subscript = affine_of_loop(axis);
    const bool is_made = set_range(reached, &subscript, range);
    isl_set_free(reached);
    return is_made;
}

static void set_maps(const uses *u)
{
    for (int k = 0; k < u->count; k++)
        c_access_set_map(u->scop, u->accesses[k]);
}

/* In `u[at - n]`, with at = i*n + j, the `- n` belongs on the axis of `i`. Such terms are told by how far they move the
 * last subscript from that of the first access. The address stays the same whichever axis has them. */
static void carry_whole_rows(const uses *u)
{
    const c_variable *v = u->variable;
    const int last = v->rank - 1;
    for (int axis = 0; axis < last; axis++) {
        const double stride = (double)c_polynomial_value(u->scop, &v->strides[axis]);
        interval first, own;
        for (int k = 1; k < u->count && stride != 0 && range_on_axis(u->accesses[0], last, &first); k++) {
            affine *subscripts = u->accesses[k]->subscripts, row;
            if (!range_on_axis(u->accesses[k], last, &own))
                continue;
            const int64_t rows = llround((double)(own.low + own.high - first.low - first.high) / 2 / stride);
            if (!rows || abs64(rows) > INT16_MAX || !c_polynomial_as_affine(u->scop, &v->strides[axis], &row))
                continue;
            affine_add_multiple(&subscripts[last], -rows, &row);
            subscripts[axis].constant += rows;
        }
        set_maps(u);
    }
}

/* So `a[3*(i*n + j) + c]` has rows of 3 n elements. */
static void widen_strides(const uses *u)
{
    arena *a = u->scop->arena;
    c_variable *v = u->variable;
    for (int axis = 0; axis < v->rank - 1; axis++) {
        int64_t factor = 0;
        for (int k = 0; k < u->count; k++) {
            const affine *subscript = &u->accesses[k]->subscripts[axis];
            factor = gcd64(factor, abs64(subscript->constant));
            for (int l = 0; l < NEST_MAX_LOOPS; l++)
                factor = gcd64(factor, abs64(subscript->coefficient[l]));
        }

        const c_polynomial times = c_polynomial_constant(a, factor);
        if (factor < 2 || !c_polynomial_times(a, &v->strides[axis], &times, &v->strides[axis]))
            continue;
        for (int k = 0; k < u->count; k++) {
            affine *subscript = &u->accesses[k]->subscripts[axis];
            subscript->constant /= factor;
            for (int l = 0; l < NEST_MAX_LOOPS; l++)
                subscript->coefficient[l] /= factor;
        }
    }
    set_maps(u);
}

static void find_flat_axes(const uses *u)
{
    sort_axes(u);
    for (int k = 0; k < u->count; k++)
        if (!u->accesses[k]->subscripts)
            return;
    widen_strides(u);
    carry_whole_rows(u);
    widen_strides(u);
}

/* The shape only guides the choices. An array that the loops declare is declared again, so its extents are pinned. */
static bool find_shape(const uses *u)
{
    c_variable *v = u->variable;
    const c_symbol *symbol = v->symbol;
    for (int axis = 0; axis < symbol->type.rank; axis++) {
        v->extents[axis] = symbol->type.extents[axis];
        if (v->is_inner && symbol->extents[axis] &&
            !c_index_constant(u->scop, symbol->extents[axis], &v->extents[axis]))
            return false;
    }

    for (int axis = 0; axis < v->rank; axis++) {
        interval all = {INT64_MAX, INT64_MIN}, range;
        for (int k = 0; k < u->count; k++)
            if (range_on_axis(u->accesses[k], axis, &range))
                all = (interval){min64(all.low, range.low), max64(all.high, range.high)};
        v->shape[axis] = all.low <= all.high ? all.high - all.low + 1 : 1;
    }
    return true;
}

/* The extents of variable-length arrays are read from their types. */
static void add_remaining_sizes(const scop *s)
{
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        for (int k = 0; v->role == C_SIZE && k < s->item_count; k++)
            if (c_node_mentions(s->items[k].node, v->symbol))
                c_symbol_of(s, v);
}

bool scop_lay_out_symbolically(scop *s)
{
    add_remaining_sizes(s);
    if (!settle_domains(s))
        return false;

    uses u = {.scop = s, .accesses = ARENA_NEW(s->arena, c_access *, s->access_count)};
    for (u.variable = s->variables; u.variable < s->variables + s->function->symbol_count; u.variable++) {
        u.count = 0;
        for (c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
            if (x->variable == u.variable)
                u.accesses[u.count++] = x;
        u.variable->rank = u.count ? u.variable->symbol->type.rank : 0;
        if (u.variable->rank && u.variable->symbol->type.has_row_pointers)
            return false;
        if (u.variable->rank == 1)
            find_flat_axes(&u);
        if (u.variable->rank && !find_shape(&u))
            return false;
    }
    s->symbols->is_complete = true;
    return true;
}
