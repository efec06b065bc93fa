/* Gives each array its shape: what its type says, and on the first axis as much as the loops reach. A flat array gets
 * its axes back where its subscripts allow, as `a[i*lda + k]` does if k stays below lda. */
#include "base/integer.h"
#include "cfront/scop/index.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    scop *scop;
    c_variable *variable;
    int count;
    c_access **accesses; /* those that are ever made */
} uses;

static bool range_over_domain(const c_access *x, const affine *form, interval *range)
{
    isl_set *where = isl_map_domain(isl_map_copy(x->map));
    const bool limited = set_range(where, form, range);
    isl_set_free(where);
    return limited;
}

static bool range_of_axis(const c_access *x, int axis, interval *range)
{
    isl_set *reached = isl_map_range(isl_map_copy(x->map));
    const affine subscript = affine_of_loop(axis);
    const bool limited = set_range(reached, &subscript, range);
    isl_set_free(reached);
    return limited;
}

static bool find_extents(const uses *u, hbltile_diag *diag)
{
    c_variable *v = u->variable;
    const c_symbol *symbol = v->symbol;
    const c_node *at = u->count ? u->accesses[0]->node : u->scop->items[0].written;
    interval first = {0, 0};
    int64_t bytes = symbol->type.bytes;
    for (int axis = v->rank - 1; axis >= 0; axis--) {
        const bool is_limited = axis > 0 || !symbol->type.is_pointer;
        v->extents[axis] = symbol->type.extents[axis];
        if (is_limited && !v->extents[axis] && (axis > 0 || symbol->extents[axis]) &&
            !(symbol->extents[axis] && c_index_constant(u->scop, symbol->extents[axis], &v->extents[axis])))
            return C_UNSUPPORTED(diag, at, "the extents of '%s' are not made of the sizes alone", symbol->spelling);
        for (int k = 0; k < u->count; k++) {
            interval range;
            if (u->accesses[k]->is_indirect && !range_of_axis(u->accesses[k], axis, &range)) {
                v->is_unbounded |= !is_limited || !v->extents[axis];
                first.high = axis || v->is_unbounded ? first.high : v->extents[0] - 1;
                continue;
            }
            if (!range_of_axis(u->accesses[k], axis, &range))
                return C_UNSUPPORTED(diag, u->accesses[k]->node, "this subscript is too large");
            if (v->extents[axis] && is_limited && (range.low < 0 || range.high >= v->extents[axis]))
                return C_UNSUPPORTED(diag, u->accesses[k]->node,
                                     "with these sizes, a subscript of '%s' reaches %" PRId64
                                     " on an axis of extent %" PRId64,
                                     symbol->spelling, range.low < 0 ? range.low : range.high, v->extents[axis]);
            first = axis ? first : (interval){min64(first.low, range.low), max64(first.high, range.high)};
        }
        /* One more element stands for all those that only an indirect subscript may reach. */
        v->extents[axis] = axis ? v->extents[axis] : first.high - first.low + 1 + v->is_unbounded;
        bytes = saturating_mul(bytes, max64(v->extents[axis], 1));
    }
    v->origin = first.low;
    memcpy(v->shape, v->extents, sizeof v->shape);
    for (int k = 0; k < u->count; k++)
        for (int axis = 0; u->accesses[k]->is_indirect && axis < v->rank; axis++) {
            isl_ctx *isl = u->scop->isl;
            const int64_t low = axis ? 0 : v->origin;
            isl_map *map =
                isl_map_lower_bound_val(u->accesses[k]->map, isl_dim_out, axis, isl_val_int_from_si(isl, low));
            u->accesses[k]->map =
                isl_map_upper_bound_val(map, isl_dim_out, axis, isl_val_int_from_si(isl, low + v->extents[axis] - 1));
        }
    return bytes < NEST_MAX_MAGNITUDE || C_UNSUPPORTED(diag, at, "'%s' is too large", symbol->spelling);
}

/* Rows have no declared length, so all axes are as long as the loops reach. */
static bool find_row_extents(const uses *u, hbltile_diag *diag)
{
    c_variable *v = u->variable;
    isl_set *sure = isl_set_empty(isl_space_set_alloc(u->scop->isl, 0, v->rank));
    bool fits = true;
    for (int axis = 0; axis < v->rank; axis++)
        v->shape[axis] = 1;
    for (int k = 0; k < u->count; k++) {
        for (int axis = 0; axis < v->rank && fits && !u->accesses[k]->is_indirect; axis++) {
            interval range;
            fits = (range_of_axis(u->accesses[k], axis, &range) && range.low >= 0 && range.high < INT64_C(1) << 26) ||
                   C_UNSUPPORTED(diag, u->accesses[k]->node, "this subscript of row pointers is negative or too large");
            v->shape[axis] = fits ? max64(v->shape[axis], range.high + 1) : 1;
        }
        if (u->accesses[k]->is_certain)
            sure = isl_set_union(sure, isl_map_range(isl_map_copy(u->accesses[k]->map)));
    }
    v->has_whole_rows = set_count(u->scop->arena, sure).low == v->shape[0] * v->shape[1] && v->rank == 2;
    memcpy(v->extents, v->shape, sizeof v->shape);
    return fits;
}

/* subscript = stride * row + column, with the column from 0 to below the stride. */
static bool split(const c_access *x, int64_t stride, affine *row, affine *column)
{
    *row = *column = (affine){0};
    for (int l = 0; l < C_MAX_DEPTH; l++) {
        const int64_t coefficient = x->subscripts[0].coefficient[l];
        const int64_t rows = (abs64(coefficient) + 1) / stride; /* a diagonal steps by the stride plus or minus 1 */
        row->coefficient[l] = abs64(coefficient) == 1 ? 0 : coefficient < 0 ? -rows : rows;
        column->coefficient[l] = coefficient - (row->coefficient[l] * stride);
    }
    column->constant = x->subscripts[0].constant;
    interval range;
    if (!range_over_domain(x, column, &range))
        return false;
    row->constant = floor_div(range.low, stride);
    column->constant -= row->constant * stride;
    return range.high - (row->constant * stride) < stride;
}

static bool split_first_axis(const uses *u, int64_t stride)
{
    c_variable *v = u->variable;
    affine *parts = ARENA_NEW(u->scop->arena, affine, 2 * u->count);
    loop_set moving = 0;
    for (int k = 0; k < u->count; k++) {
        affine *pair = parts + (2 * (size_t)k);
        if (!split(u->accesses[k], stride, &pair[0], &pair[1]))
            return false;
        moving |= affine_loops(&pair[1]) & ~affine_loops(&pair[0]);
    }
    if (!moving)
        return false;
    for (int k = 0; k < u->count; k++) {
        affine *subscripts = u->accesses[k]->subscripts;
        memmove(subscripts + 1, subscripts, sizeof *subscripts * (size_t)v->rank);
        memcpy(subscripts, parts + (2 * (size_t)k), 2 * sizeof *subscripts);
    }
    memmove(v->shape + 1, v->shape, sizeof *v->shape * (size_t)v->rank++);
    v->is_ragged |= v->shape[0] % stride != 0;
    v->shape[0] = ceil_div(v->shape[0], stride);
    v->shape[1] = stride;
    return true;
}

/* The least coefficient on the first axis that is above `after`, or 0. */
static int64_t next_stride(const uses *u, int64_t after)
{
    int64_t least = 0;
    for (int k = 0; k < u->count; k++)
        for (int l = 0; l < C_MAX_DEPTH; l++) {
            const int64_t stride = abs64(u->accesses[k]->subscripts[0].coefficient[l]);
            least = stride > after && (!least || stride < least) ? stride : least;
        }
    return least;
}

static void find_axes(const uses *u)
{
    c_variable *v = u->variable;
    bool is_affine = true;
    for (int k = 0; k < u->count; k++) {
        c_access *x = u->accesses[k];
        is_affine = is_affine && x->subscripts;
        if (x->subscripts)
            x->subscripts[0].constant -= v->origin;
    }
    for (int64_t stride = 1;
         is_affine && v->symbol->type.rank == 1 && v->rank < C_MAX_RANK && (stride = next_stride(u, stride));)
        stride = split_first_axis(u, stride) ? 1 : stride;
    for (int k = 0; k < u->count; k++) {
        c_access *x = u->accesses[k];
        if (is_affine)
            c_access_set_map(u->scop, x);
        else if (v->origin)
            x->subscripts = NULL;
    }
}

/* Where the statement runs, an access that is never made needs only the right number of subscripts. */
static void settle_conditional_access(const scop *s, c_access *x)
{
    c_variable *v = x->variable;
    isl_set *domain = s->statements[x->statement].domain;
    if (isl_map_is_empty(x->map) == isl_bool_true) {
        x->subscripts = ARENA_NEW(s->arena, affine, C_MAX_RANK);
        c_access_set_map(s, x);
        return;
    }
    for (int axis = 0; x->subscripts && !x->is_certain && axis < v->rank; axis++) {
        interval range;
        v->is_padded |=
            !set_range(domain, &x->subscripts[axis], &range) || range.low < 0 || range.high >= v->shape[axis];
    }
}

bool scop_lay_out(scop *s, hbltile_diag *diag)
{
    uses u = {.scop = s, .accesses = ARENA_NEW(s->arena, c_access *, s->access_count)};
    for (u.variable = s->variables; u.variable < s->variables + s->function->symbol_count; u.variable++) {
        bool is_accessed = false;
        u.count = 0;
        for (c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
            is_accessed |= x->variable == u.variable;
            if (x->variable == u.variable && isl_map_is_empty(x->map) != isl_bool_true)
                u.accesses[u.count++] = x;
        }
        u.variable->rank = is_accessed ? u.variable->symbol->type.rank : 0;
        if (!u.variable->rank)
            continue;
        if (!(u.variable->symbol->type.has_row_pointers ? find_row_extents : find_extents)(&u, diag))
            return false;
        find_axes(&u);
    }
    for (c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        settle_conditional_access(s, x);
    return true;
}
