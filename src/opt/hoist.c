#include "opt/hoist.h"

#include "loopnest/builder.h"
#include "loopnest/counting/count.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/parts.h"
#include "loopnest/support.h"
#include "loopnest/timeline.h"

#include <math.h>

enum {
    MIN_REUSE = 8,           /* points of the nest, over all passes, for each element of the part */
    MIN_POINTS = 1 << 14,    /* in a smaller nest, starting another one costs more than it saves */
    MAX_OPERATIONS = 1 << 10 /* of a body written out in full */
};

typedef struct {
    builder builder;
    timeline timeline; /* of the program as it came */
    int depth;
    double passes[PROGRAM_MAX_DEPTH + 1]; /* of the blocks around, for each of their outer block's */
    bool changed;
} hoister;

typedef struct {
    loop_set loops;
    int depth;
    bool is_expensive, is_movable;
} part_facts;

static bool is_expensive(const expr *e)
{
    if (e->kind == EXPR_POWER)
        return e->operand[1]->kind != EXPR_NUMBER || e->operand[1]->number != 2;
    return expr_has(e->kind, OP_EXPENSIVE);
}

/* An index may be exact where an array would round it, and padding has a meaning of its own in a product. */
static part_facts facts_of(const hoister *h, const nest *n, const expr *e)
{
    if (e->kind == EXPR_READ) {
        const reference *read = &n->references[e->reference];
        return (part_facts){.loops = reference_loops(read),
                            .depth = timeline_depth(&h->timeline, read->value),
                            .is_movable = reference_leaving_axis(read, n) < 0};
    }

    part_facts facts = {.is_expensive = is_expensive(e), .is_movable = e->kind != EXPR_INDEX};
    for (int k = 0; k < expr_operand_count(e->kind); k++) {
        const part_facts own = facts_of(h, n, e->operand[k]);
        facts.loops |= own.loops;
        facts.depth = own.depth > facts.depth ? own.depth : facts.depth;
        facts.is_expensive |= own.is_expensive;
        facts.is_movable &= own.is_movable;
    }
    return facts;
}

/* An array that outlives a pass is only worth its memory if the part is computed from one as large. */
static bool pays(const hoister *h, const nest *n, const expr *e, part_facts facts)
{
    double reuse = loops_extent(all_loops(n) & ~facts.loops, n);
    if (n->constraint_count) /* the part's array has room for its whole box */
        reuse = (double)count_iterations(n).low / loops_extent(facts.loops, n);

    bool is_spanned = false;
    for (int r = 1; r < n->reference_count; r++)
        is_spanned |= reference_loops(&n->references[r]) == facts.loops;
    for (int depth = facts.depth + 1; is_spanned && depth <= h->depth; depth++)
        reuse *= h->passes[depth];

    return e != n->body && facts.loops && facts.is_movable && reuse >= MIN_REUSE &&
           reuse * loops_extent(facts.loops, n) >= MIN_POINTS;
}

static const expr *hoisted(hoister *h, nest *draft, const expr *e, block *to)
{
    arena *a = h->builder.arena;
    const part_facts facts = facts_of(h, draft, e);
    if (!facts.is_expensive)
        return e;

    if (pays(h, draft, e, facts)) {
        const array *model = draft_array_over(a, draft, facts.loops, NULL, nest_compute_type(draft));
        const char *stem = arena_format(a, "%s_part", draft->references[0].value->array->name);
        const reference left = {builder_new_temporary(&h->builder, model, stem), draft_lone_subscripts(a, facts.loops)};
        nest *part = draft_finish(a, draft_within(a, draft, facts.loops), left, e, 0, NULL);
        part->name = left.value->array->name;
        block_append(a, to, statement_of_nest(part));
        return draft_read(a, draft, left.value, left.subscripts);
    }

    /* Nobody chose how a derivative rounds, and the reciprocal of a root neither overflows nor loses digits. */
    const expr *divisor = e->operand[1];
    if (draft->derived && e->kind == EXPR_DIVIDE && divisor->kind == EXPR_SQRT &&
        pays(h, draft, divisor, facts_of(h, draft, divisor))) {
        const expr *reciprocal = expr_binary(a, EXPR_DIVIDE, expr_number(a, 1), divisor);
        e = expr_binary(a, EXPR_MULTIPLY, e->operand[0], reciprocal);
    }

    expr copy = *e;
    bool changed = false;
    for (int k = 0; k < expr_operand_count(e->kind); k++) {
        copy.operand[k] = hoisted(h, draft, e->operand[k], to);
        changed |= copy.operand[k] != e->operand[k];
    }
    return changed ? ARENA_COPY(a, &copy, 1) : e;
}

static nest *hoist_from_nest(hoister *h, nest *n, block *to)
{
    /* Among integers, a division means nothing without its floor. */
    if (nest_is_sparse(n) || nest_compute_type(n) == DTYPE_I64 || !expr_is_small(n->body, MAX_OPERATIONS) ||
        !facts_of(h, n, n->body).is_expensive)
        return n;

    nest *draft = draft_of_nest(h->builder.arena, n);
    const int before = to->count;
    const expr *body = hoisted(h, draft, n->body, to);
    if (to->count == before)
        return n;

    nest *rest = draft_finish(h->builder.arena, draft, n->references[0], body, all_loops(n), NULL);
    if (!rest) {
        to->count = before;
        return n;
    }
    rest->reduce = n->reduce;
    rest->accumulates = n->accumulates;
    rest->base = n->base;
    h->changed = true;
    return rest;
}

static block hoist_from_block(hoister *h, const block *b);

static repetition *hoist_from_repetition(hoister *h, const repetition *r)
{
    h->passes[++h->depth] = (double)r->passes;
    repetition *copy = ARENA_COPY(h->builder.arena, r, 1);
    copy->body = hoist_from_block(h, &r->body);
    h->depth--;
    return copy;
}

static block hoist_from_block(hoister *h, const block *b)
{
    block result = {0};
    for (int k = 0; k < b->count; k++) {
        statement own = b->statements[k];
        if (own.kind == STATEMENT_REPETITION)
            own.repetition = hoist_from_repetition(h, own.repetition);
        if (own.kind == STATEMENT_NEST)
            own.nest = hoist_from_nest(h, own.nest, &result);
        block_append(h->builder.arena, &result, own);
    }
    return result;
}

const program *hoist_invariants(arena *a, const program *p)
{
    hoister h = {.builder = builder_start(a, p), .timeline = timeline_of(a, p)};
    h.builder.program->body = hoist_from_block(&h, &p->body);
    return h.changed ? h.builder.program : p;
}
