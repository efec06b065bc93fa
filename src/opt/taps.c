#include "opt/taps.h"

#include "base/integer.h"
#include "loopnest/builder.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

enum {
    MAX_READS = 64,        /* of the map; a longer one is slow to compile, and its sum long enough to run well */
    MIN_ELEMENTS = 1 << 12 /* a smaller result does not repay the longer code */
};

static bool slides(const reference *r, loop_set outputs, loop_set taps)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if ((affine_loops(&r->subscripts[axis]) & outputs) && (affine_loops(&r->subscripts[axis]) & taps))
            return true;
    return false;
}

/* The number of taps, or 0 if the nest is no such stencil. Each read is a weight, or changes with all of the result's
 * loops. */
static int count_taps(const nest *n)
{
    const loop_set outputs = reference_loops(&n->references[0]), taps = all_loops(n) & ~outputs;
    if (n->reduce != REDUCE_SUM || !taps || n->constraint_count || nest_is_sparse(n) ||
        array_elements(n->references[0].value->array) < MIN_ELEMENTS)
        return 0;

    bool has_window = false;
    for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++) {
        const loop_set loops = reference_loops(r) & outputs;
        if (r->value->array->symmetry || (loops && loops != outputs))
            return 0;
        has_window |= r->value->array->padded && slides(r, outputs, taps);
    }

    int64_t count = 1;
    FOR_EACH_LOOP (l, taps)
        count = saturating_mul(count, n->loops[l].extent);
    return has_window && count <= MAX_READS / (n->reference_count - 1) ? (int)count : 0;
}

/* A form with the loops of the taps fixed at one of them, numbered from the last loop. */
static affine at_tap(const nest *n, affine form, int64_t tap)
{
    const loop_set outputs = reference_loops(&n->references[0]);
    for (int l = n->loop_count - 1; l >= 0; l--) {
        if (outputs & LOOP_BIT(l))
            continue;
        form.constant += form.coefficient[l] * (tap % n->loops[l].extent);
        form.coefficient[l] = 0;
        tap /= n->loops[l].extent;
    }
    return form;
}

/* `reads` has the tap's read for each of the nest's references. */
static const expr *term_at(arena *a, const nest *n, const expr *e, int tap, const expr *const *reads)
{
    if (e->kind == EXPR_READ)
        return reads[e->reference];
    if (e->kind == EXPR_INDEX) {
        const affine index = at_tap(n, *e->index, tap);
        return expr_index(a, &index);
    }

    expr *made = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        made->operand[k] = term_at(a, n, e->operand[k], tap, reads);
    return made;
}

static nest *written_out(arena *a, const nest *n, int tap_count)
{
    nest *draft = draft_of_nest(a, n);
    const expr *sum = NULL, **reads = ARENA_NEW(a, const expr *, n->reference_count);
    for (int tap = 0; tap < tap_count; tap++) {
        for (int r = 1; r < n->reference_count; r++) {
            const reference *read = &n->references[r];
            affine *subscripts = ARENA_NEW(a, affine, read->value->array->rank);
            for (int axis = 0; axis < read->value->array->rank; axis++)
                subscripts[axis] = at_tap(n, read->subscripts[axis], tap);
            reads[r] = draft_read(a, draft, read->value, subscripts);
        }
        const expr *term = term_at(a, n, n->body, tap, reads);
        sum = sum ? expr_binary(a, EXPR_ADD, sum, term) : term;
    }

    nest *map = draft_finish(a, draft, n->references[0], sum, 0, NULL);
    if (map) {
        map->accumulates = n->accumulates;
        map->base = n->base;
        map->derived = n->derived;
    }
    return map;
}

static nest *rewrite(builder *b, nest *n, void *changed)
{
    const int tap_count = b->depth > 0 ? count_taps(n) : 0;
    nest *map = tap_count ? written_out(b->arena, n, tap_count) : NULL;
    *(bool *)changed |= map != NULL;
    return map ? map : n;
}

const program *taps_write_out(arena *a, const program *p)
{
    builder b = builder_start(a, p);
    bool changed = false;
    builder_add_rewritten(&b, p->body, rewrite, &changed);
    return changed ? b.program : p;
}
