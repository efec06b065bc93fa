#include "opt/storage/accumulators.h"

#include "loopnest/builder.h"
#include "loopnest/draft.h"
#include "loopnest/integer_range.h"
#include "loopnest/mixed.h"
#include "loopnest/support.h"

static const value *wide_twin(builder *b, const value *model, dtype type)
{
    array *twin = builder_new_array(b, model->array, arena_format(b->arena, "%s_wide", model->array->name));
    twin->type = type;
    return builder_new_value(b, twin);
}

static const value *add_copy(builder *b, const value *to, const value *from, position at)
{
    builder_add(b, statement_of_nest(draft_whole_copy(b->arena, to, from, at)));
    return to;
}

static const value *add_fill(builder *b, const value *to, double number, position at)
{
    nest *draft = draft_over_array(b->arena, to);
    draft->at = at;
    builder_add(b, statement_of_nest(
                       draft_finish(b->arena, draft, draft->references[0], expr_number(b->arena, number), 0, NULL)));
    return to;
}

/* The map that gives each element what the nest makes of its base and of `term`. The nest covers its array. */
static nest *as_update(arena *a, const nest *n, const value *term)
{
    nest *draft = draft_of_nest(a, n);
    const reference left = n->references[0];
    const expr *old = draft_read(a, draft, n->base, left.subscripts);
    const expr *added = term ? draft_read(a, draft, term, left.subscripts) : n->body;
    return draft_finish(a, draft, left, expr_binary(a, reduction_operation(n->reduce), old, added), 0, NULL);
}

/* Vectors multiply i64 slowly. Gives a quicker type that holds the sum exactly, and in floats all that is computed on
 * the way, provided that the sum cannot wrap round as it is stored; and else i64. */
static dtype exact_type(arena *a, const nest *n)
{
    number_range *ranges = ARENA_NEW(a, number_range, n->reference_count);
    for (int r = 1; r < n->reference_count; r++)
        ranges[r] = range_of_type(n->references[r].value->array->type);
    nest alone = *n;
    alone.base = NULL;
    alone.accumulates = false;

    const nest_range range = range_of_integer_nest(&alone, ranges);
    const number_range fits = range_of_type(n->references[0].value->array->type);
    if (!(range.result.low >= fits.low && range.result.high <= fits.high && range.largest <= 0x1p52))
        return DTYPE_I64;
    if (nest_may_wrap_in_i32(n) && range.result.low > INT32_MIN && range.result.high < INT32_MAX)
        return DTYPE_I32;
    return range.largest <= 0x1p24 ? DTYPE_F32 : DTYPE_F64;
}

static nest *with_result(arena *a, const nest *n, const value *result, const value *base)
{
    nest *copy = nest_copy(a, n);
    copy->references[0].value = result;
    copy->base = base;
    copy->accumulates &= base != NULL;
    return copy;
}

static nest *widen_nest(builder *b, nest *n, void *context)
{
    (void)context;
    arena *a = b->arena;
    const value *result = n->references[0].value;
    const dtype stored = result->array->type, computed = dtype_is_plain(stored) ? stored : nest_lane_type(n);
    const bool is_map = !nest_meeting_loops(n);
    if (dtype_is_plain(stored) || nest_is_sparse(n) || (is_map && n->reduce == REDUCE_SUM && !n->accumulates))
        return n;

    const bool updates = n->base && n->accumulates && !n->constraint_count && reference_covers_array(n->references, n);
    nest *update = is_map && updates && stored != computed ? as_update(a, n, NULL) : NULL;
    if (update)
        return update;

    const bool sums_integers = computed == DTYPE_I64 && n->reduce == REDUCE_SUM && !is_map && (!n->base || updates);
    const dtype exact = sums_integers ? exact_type(a, n) : DTYPE_I64;
    if (exact != DTYPE_I64) {
        const value *sum = wide_twin(b, result, exact);
        builder_add(b, statement_of_nest(with_result(a, n, sum, NULL)));
        if (!n->base)
            return draft_whole_copy(a, result, sum, n->at);
        return as_update(a, n, add_copy(b, wide_twin(b, result, stored), sum, n->at));
    }
    if (stored == computed)
        return n;

    const value *total = wide_twin(b, result, computed);
    const value *base = n->base ? add_copy(b, builder_new_version(b, total), n->base, n->at) : NULL;
    nest *widened = with_result(a, n, total, base);
    if (!base && computed == DTYPE_I64 && (n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN)) {
        widened->base =
            add_fill(b, builder_new_version(b, total), dtype_stored(stored, reduction_identity(n->reduce)), n->at);
        widened->accumulates = true; /* the ends of i64 would wrap round as they are stored */
    }
    builder_add(b, statement_of_nest(widened));
    return draft_whole_copy(a, result, total, n->at);
}

static nest *keep_integers_exact(builder *b, nest *n, void *context)
{
    (void)context;
    return mixed_keep_integers(b, n);
}

static const program *rewritten(arena *a, const program *p, nest_rewriter *rewrite)
{
    bool is_plain = true;
    for (int v = 0; v < p->value_count; v++)
        is_plain &= dtype_is_plain(p->values[v]->array->type);
    if (is_plain)
        return p;

    builder b = builder_start(a, p);
    builder_add_rewritten(&b, p->body, rewrite, NULL);
    return b.program;
}

const program *accumulators_keep_integers(arena *a, const program *p)
{
    return rewritten(a, p, keep_integers_exact);
}

const program *accumulators_widen(arena *a, const program *p)
{
    return rewritten(a, p, widen_nest);
}
