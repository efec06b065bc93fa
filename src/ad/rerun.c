#include "ad/rerun.h"

#include "loopnest/copier.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"

typedef struct {
    arena *arena;
    builder builder;
    bool *is_listed; /* by the id of a value of the given program */
} rewriter;

static const value *new_scalar(rewriter *w, const char *name)
{
    const array holder = {.name = name, .shape = ARENA_NEW(w->arena, int64_t, 0), .type = DTYPE_F64};
    return builder_new_value(&w->builder, ARENA_COPY(w->arena, &holder, 1));
}

/* result = left `operation` right, or 1 where there is no right. */
static nest *scalar_nest(rewriter *w, position at, const value *result, const value *left, expr_kind operation,
                         const value *right)
{
    arena *a = w->arena;
    nest *draft = draft_over_array(a, result);
    draft->at = at;
    affine *none = draft->references[0].subscripts;
    const expr *first = draft_read(a, draft, left, none);
    const expr *second = right ? draft_read(a, draft, right, none) : expr_number(a, 1);
    hbltile_diag never;
    return draft_finish(a, draft, draft->references[0], expr_binary(a, operation, first, second), 0, &never);
}

/* Returns the number of the pass, from 0. The block's lists must be ones that can grow. */
static const value *count_passes(rewriter *w, repetition *r)
{
    carried_value counter = {.inside = new_scalar(w, "passes")};
    counter.next = builder_new_version(&w->builder, counter.inside);
    counter.final = builder_new_version(&w->builder, counter.inside);
    *ARENA_PUSH(w->arena, r->carried, r->carried_count) = counter;
    block_append(w->arena, &r->body,
                 (statement){.kind = STATEMENT_NEST,
                             .nest = scalar_nest(w, r->at, counter.next, counter.inside, EXPR_ADD, NULL)});
    return counter.inside;
}

/* The block without its `until`, and with only what the listed values need; NULL if it has none of them. */
static const repetition *needed_part(const rewriter *w, const repetition *r)
{
    repetition untested = *r;
    untested.until = NULL;
    program alone = {.value_count = w->builder.program->value_count,
                     .body = {1, &(statement){.kind = STATEMENT_REPETITION, .repetition = &untested}}};
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (w->is_listed[c->inside->id])
            *ARENA_PUSH(w->arena, alone.outputs, alone.output_count) = c->final;
    return alone.output_count ? program_live_body(w->arena, &alone).statements[0].repetition : NULL;
}

/* A copy of the block that ends before the pass with this number. A `for` has no `until`, so each of its passes goes
 * into a block of one pass that has. */
static repetition *passes_before(rewriter *w, const repetition *model, const value *number)
{
    copier c = copier_start(&w->builder);
    repetition *outer = model->index ? copier_enter(&c, model) : NULL;
    repetition tested = *model;
    tested.index = NULL;
    tested.passes = outer ? 1 : model->passes;
    const statement copy = copier_statement(&c, &(statement){.kind = STATEMENT_REPETITION, .repetition = &tested});
    repetition *inner = copy.repetition;
    const value *own_number = outer ? outer->index : count_passes(w, inner);
    inner->until = scalar_nest(w, model->at, new_scalar(w, "until"), own_number, EXPR_GREATER_EQUAL, number);
    if (!outer)
        return inner;
    block_append(w->arena, &outer->body, copy);
    for (int k = 0; k < model->carried_count; k++) {
        inner->carried[k].initial = outer->carried[k].inside;
        outer->carried[k].next = inner->carried[k].final;
        outer->carried[k].final = builder_new_version(&w->builder, model->carried[k].final);
    }
    return outer;
}

/* Each listed value becomes a result of the rerun, so the statements that read it need not change. */
static void start_with_rerun(rewriter *w, repetition *r, const repetition *needed)
{
    const int own_count = r->carried_count;
    repetition *rerun = passes_before(w, needed, r->index ? r->index : count_passes(w, r));
    copier tested = copier_start(&w->builder);
    for (int k = 0, n = 0; k < own_count && n < needed->carried_count; k++) {
        const value *inside = r->carried[k].inside;
        if (inside != needed->carried[n].inside)
            continue;
        if (w->is_listed[inside->id]) {
            rerun->carried[n].final = inside;
            r->carried[k].inside = copier_renew(&tested, inside);
        }
        n++;
    }
    r->until = r->until ? copier_nest(&tested, r->until) : NULL;
    block_append(w->arena, &r->body, statement_of_repetition(rerun));
}

static void add_rewritten(rewriter *w, block *to, const block *from);

static repetition *rewritten(rewriter *w, const repetition *old)
{
    repetition *r = ARENA_COPY(w->arena, old, 1);
    r->body = (block){0};
    r->carried = NULL;
    r->carried_count = 0;
    for (int k = 0; k < old->carried_count; k++)
        *ARENA_PUSH(w->arena, r->carried, r->carried_count) = old->carried[k];
    const repetition *needed = old->fixpoint || old->reverses || old->record ? NULL : needed_part(w, old);
    if (needed)
        start_with_rerun(w, r, needed);
    add_rewritten(w, &r->body, &old->body);
    return r;
}

static void add_rewritten(rewriter *w, block *to, const block *from)
{
    for (int k = 0; k < from->count; k++) {
        statement s = from->statements[k];
        if (s.kind == STATEMENT_REPETITION)
            s.repetition = rewritten(w, s.repetition);
        block_append(w->arena, to, s);
    }
}

const program *rerun_earlier_passes(arena *a, const program *p, value_list insides)
{
    rewriter w = {a, builder_start(a, p), ARENA_NEW(a, bool, p->value_count)};
    for (int k = 0; k < insides.count; k++)
        w.is_listed[insides.values[k]->id] = true;
    add_rewritten(&w, &w.builder.program->body, &p->body);
    return w.builder.program;
}
