/* A reference with a subscript that is not affine becomes a gather before the statement's nests, or a scatter after
 * them.
 *
 * In a program that is read to be bounded, each such subscript is 0 instead, and so is that axis wherever else the
 * statement reads the array. Any order of the true statement is an order of that one which moves no more data, since
 * elements only merge. So its bounds hold, whatever the subscripts are. */
#include "lang/lower/lowering.h"

#include "loopnest/draft.h"
#include "loopnest/parts.h"
#include "loopnest/picking.h"

#include <string.h>

/* A gather or a scatter in the making. Until it is added, its loops are numbered as the draft's. */
typedef struct {
    lowering *w;
    const mention *mention;
    picking how;
    int direct[ARRAY_MAX_RANK]; /* for each axis, the loop that runs over the whole of it, or -1 if it is picked */
    int position_count;
    reference positions[ARRAY_MAX_RANK];
    int rank, order[NEST_MAX_LOOPS]; /* the part's loops */
    loop_set loops;
} picker;

/* A condition may leave as little as one point, so the bound is for that one. */
static void keep_first_point(lowering *w, where_condition tested)
{
    where_condition first = {.node = tested.node};
    affine_add_multiple(&first.form, -1, &tested.form);
    w->scope->program->differs_in_analysis = true;
    if (w->scope->given->for_analysis)
        *ARENA_PUSH(w->scope->arena, w->resolved.where.items, w->resolved.where.count) = first;
}

bool lower_tests(lowering *w)
{
    where_list *where = &w->resolved.where;
    const int count = where->count;
    const expr **tests = ARENA_NEW(w->scope->arena, const expr *, count);
    bool *reads = ARENA_NEW(w->scope->arena, bool, count);
    where->count = 0; /* no condition limits what another reads */
    for (int k = 0; k < count; k++) {
        part test = {0};
        if (where->items[k].is_computed && !lower_within(w, where->items[k].node, true, true, &test))
            return false;
        tests[k] = test.expr;
        reads[k] = test.reads_integers;
    }

    where->count = count;
    for (int k = 0; k < count; k++) {
        where->items[k].test = tests[k];
        if (reads[k])
            keep_first_point(w, where->items[k]);
    }
    return true;
}

static bool may_leave_axis(const lowering *w, const mention *m, const array *of, int axis)
{
    const affine *subscript = &m->subscripts[axis];
    if (m->computed_axes >> axis & 1 || loops_are_empty(affine_loops(subscript), w->resolved.draft))
        return false;
    const interval reach = affine_range(subscript, w->resolved.draft);
    return reach.low < 0 || reach.high >= of->shape[axis];
}

/* A picked element may be one that the statement reads otherwise, so all reads of the array lose the picked axes, or
 * every axis if a symmetry could undo that merging. Where a read is padding it moves nothing, and must not come to name
 * an element; so one that may be is put outside altogether. */
void lower_merge_picked(const lowering *w)
{
    const mention *const first = w->resolved.mentions, *const end = first + w->resolved.mention_count;
    const mention *const reads = first + !w->clause->accumulates;
    for (const mention *picked = first; picked != end; picked++) {
        const array *of = scope_array(w->scope, picked->node->name)->array;
        for (const mention *m = first; picked->computed_axes && m != end; m++) {
            if (m != picked && (m < reads || picked < reads || scope_array(w->scope, m->node->name)->array != of))
                continue;
            for (int axis = 0; axis < m->node->count; axis++)
                if (picked->computed_axes >> axis & 1 || of->symmetry)
                    m->subscripts[axis] = (affine){.constant = of->padded && may_leave_axis(w, m, of, axis) ? -1 : 0};
        }
    }
}

bool lower_positions_unused(lowering *w, const mention *m)
{
    part unused;
    for (int axis = 0; axis < m->node->count; axis++)
        if (m->computed_axes >> axis & 1 && !lower_within(w, m->node->children[axis], true, true, &unused))
            return false;
    return true;
}

static void add_loops(picker *p, loop_set loops)
{
    for (loops &= ~p->loops; loops; loops &= loops - 1) {
        p->order[p->rank++] = __builtin_ctz(loops);
        p->loops |= loops & -loops;
    }
}

/* The loops of the indices that the position adds up. `others` gets a loop if any other term could vary. */
static loop_set distinguished_loop(const nest *draft, const expr *e, loop_set *others)
{
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT) {
        const loop_set first = distinguished_loop(draft, e->operand[0], others),
                       second = distinguished_loop(draft, e->operand[1], others);
        *others |= first && second ? first : 0;
        return first | second;
    }
    if (e->kind == EXPR_INDEX)
        return affine_loops(e->index);
    if (e->kind == EXPR_READ)
        *others |= reference_loops(&draft->references[e->reference]);
    *others |= expr_operand_count(e->kind) ? ~(loop_set)0 : 0;
    return 0;
}

/* The index of a `for` is held as a real, which would round a large position. Where it is the only real, it is read
 * from a copy in i64 instead. */
static const expr *with_integer_indices(lowering *w, const expr *e)
{
    scope *s = w->scope;
    nest *draft = w->resolved.draft;
    if (e->kind == EXPR_READ && !dtype_is_integer(draft->references[e->reference].value->array->type)) {
        const value *index = draft->references[e->reference].value;
        const char *name = scope_temporary_name(s, w->clause->left->name, "pass");
        const value *whole = lower_converted(w, index, draft_array_over(s->arena, draft, 0, name, DTYPE_I64));
        return draft_read(s->arena, draft, whole, draft_lone_subscripts(s->arena, 0));
    }
    if (e->kind == EXPR_F64)
        return with_integer_indices(w, e->operand[0]);

    expr copy = *e;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy.operand[k] = with_integer_indices(w, e->operand[k]);
    return ARENA_COPY(s->arena, &copy, 1);
}

/* The least i64 means that a point is skipped, so a position that would be stored as that, as NaN is, gets another. */
static const expr *above_least(arena *a, const expr *position)
{
    const expr *least = expr_number(a, -0x1p50), *is_above = expr_binary(a, EXPR_GREATER, position, least);
    return expr_binary(a, EXPR_ADD, expr_binary(a, EXPR_WHEN, is_above, position),
                       expr_binary(a, EXPR_WHEN, expr_binary(a, EXPR_EQUAL, is_above, expr_number(a, 0)), least));
}

/* An array of integers serves as it is. Any other position is computed, and is the least i64 where a condition fails.
 */
static bool add_position(picker *p, int axis, const part *subscript, loop_set conditioned)
{
    lowering *w = p->w;
    scope *s = w->scope;
    const nest *draft = w->resolved.draft;
    const node *text = p->mention->node->children[axis];
    const bool is_computed = p->mention->computed_axes >> axis & 1, skips = is_computed && p->how.skips;
    const reference *read = subscript->expr->kind == EXPR_READ ? &draft->references[subscript->expr->reference] : NULL;
    const int k = p->position_count++;
    p->how.unchecked |= (uint32_t)(!is_computed || scope_array(s, p->mention->node->name)->may_leave) << k;
    const char **spelling = (const char **)&p->how.spellings[k];
    *spelling = scope_quote(s, text);
    if (read && !skips && dtype_is_integer(read->value->array->type) && reference_covers_array(read, draft)) {
        p->positions[k] = *read;
        *spelling = syntax_find(s->syntax, read->value->array->name) ? NULL : *spelling;
        return true;
    }

    const bool may_read_index = w->resolved.fixed && !subscript->reads_reals && subscript->expr->kind != EXPR_READ &&
                                expr_is_small(subscript->expr, DRAFT_MAX_OPERATIONS);
    const expr *body = may_read_index ? with_integer_indices(w, subscript->expr) : subscript->expr;
    body = skips && subscript->reads_reals ? above_least(s->arena, body) : body;
    const loop_set loops = subscript->indices.used | (skips ? conditioned : 0);
    const nest model = {.reduce = skips ? REDUCE_MAX : REDUCE_SUM};
    const limits own = skips ? limits_of(&w->windows, model.reduce, loops) : (limits){.windows = &w->windows};
    const array *holder =
        draft_array_over(s->arena, draft, loops, scope_temporary_name(s, p->mention->node->name, "at"), DTYPE_I64);
    p->positions[k].subscripts = draft_lone_subscripts(s->arena, loops);
    p->positions[k].value = limits_add_nests(&own, &model, holder, p->positions[k].subscripts, body, loops);
    return p->positions[k].value;
}

/* Of the axes that are picked. `varying` gets their loops. */
static bool lower_subscripts(picker *p, const array *of, part *subscripts, loop_set *varying)
{
    lowering *w = p->w;
    const mention *m = p->mention;
    loop_set direct = 0, distinguished = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const int l = affine_lone_loop(&m->subscripts[axis]);
        const bool is_whole = l >= 0 && !((direct | w->resolved.fixed) & LOOP_BIT(l)) &&
                              w->resolved.draft->loops[l].extent == of->shape[axis];
        p->direct[axis] = is_whole ? l : -1;
        direct |= is_whole ? LOOP_BIT(l) : 0;
        if (is_whole)
            continue;

        if (!(m->computed_axes >> axis & 1))
            subscripts[axis] = (part){.expr = windows_index_value(&w->windows, m->subscripts[axis]),
                                      .indices.used = affine_loops(&m->subscripts[axis]) & ~w->resolved.fixed};
        else if (!lower_within(w, m->node->children[axis], true, true, &subscripts[axis]))
            return false;
        *varying |= subscripts[axis].indices.used;

        loop_set others = 0;
        const loop_set own = distinguished_loop(w->resolved.draft, subscripts[axis].expr, &others);
        distinguished |= !others && __builtin_popcount(own) == 1 ? own : 0;
    }
    p->how.is_distinct = !(resolve_named_loops(w->scope, m->node) & ~direct & ~distinguished);
    return true;
}

static bool start_picker(picker *p, bool writes)
{
    lowering *w = p->w;
    scope *s = w->scope;
    const array_meaning *m = scope_array(s, p->mention->node->name);
    const array *of = m->array;
    p->how = (picking){.array_name = of->name,
                       .pad = m->may_leave ? of->pad : 0,
                       .spellings = ARENA_NEW(s->arena, const char *, of->rank)};
    part subscripts[ARRAY_MAX_RANK] = {0};
    loop_set varying = 0, conditioned = 0;
    if (!lower_subscripts(p, of, subscripts, &varying))
        return false;

    /* A point outside the domain must not be tested, nor replace anything. */
    const where_list conditions =
        where_within(s->arena, w->resolved.where, (writes ? w->left_loops : varying) | w->resolved.fixed);
    p->how.skips = conditions.count && (writes || !m->may_leave);
    for (int k = 0; k < conditions.count; k++)
        conditioned |= affine_loops(&conditions.items[k].form) & ~w->resolved.fixed;

    for (int axis = 0; axis < of->rank; axis++) {
        add_loops(p, p->direct[axis] < 0 ? subscripts[axis].indices.used : LOOP_BIT(p->direct[axis]));
        if (p->direct[axis] < 0 && !add_position(p, axis, &subscripts[axis], conditioned))
            return false;
    }
    add_loops(p, writes ? w->left_loops : 0);
    return p->rank + p->position_count <= NEST_MAX_LOOPS ||
           DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, p->mention->node->at, "'%s' needs more indices than the limit of %d",
                     scope_quote(s, p->mention->node), NEST_MAX_LOOPS);
}

/* An array for the part, and its element at each point. */
static const array *new_part(const picker *p, dtype type, affine **subscripts)
{
    scope *s = p->w->scope;
    const symbol *name = p->mention->node->name;
    int64_t *shape = ARENA_NEW(s->arena, int64_t, p->rank);
    *subscripts = ARENA_NEW(s->arena, affine, p->rank);
    for (int axis = 0; axis < p->rank; axis++) {
        shape[axis] = p->w->resolved.draft->loops[p->order[axis]].extent;
        (*subscripts)[axis] = affine_of_loop(p->order[axis]);
    }
    const array made = {.name = scope_temporary_name(s, name, "picked"), .rank = p->rank, .shape = shape, .type = type};
    return ARENA_COPY(s->arena, &made, 1);
}

static int call_loop(const picker *p, int l)
{
    int place = 0;
    while (p->order[place] != l)
        place++;
    return place;
}

static call_operand operand_of(const picker *p, reference r)
{
    int *loops = ARENA_NEW(p->w->scope->arena, int, r.value->array->rank);
    for (int axis = 0; axis < r.value->array->rank; axis++)
        loops[axis] = call_loop(p, affine_lone_loop(&r.subscripts[axis]));
    return (call_operand){r.value, loops};
}

/* A scatter if there is a result of the whole array. */
static void add_call(const picker *p, const value *whole, reference picked, const value *result)
{
    scope *s = p->w->scope;
    arena *a = s->arena;
    call c = {.kind = result ? CALL_SCATTER : CALL_GATHER,
              .name = whole->array->name,
              .at = p->mention->node->at,
              .picking = ARENA_COPY(a, &p->how, 1)};
    for (; c.loop_count < p->rank; c.loop_count++)
        c.loops[c.loop_count] = p->w->resolved.draft->loops[p->order[c.loop_count]];
    int *loops = ARENA_NEW(a, int, whole->array->rank);
    for (int axis = 0; axis < whole->array->rank; axis++) {
        loops[axis] = p->direct[axis] < 0 ? c.loop_count : call_loop(p, p->direct[axis]);
        if (p->direct[axis] >= 0)
            continue;
        c.rows |= LOOP_BIT(c.loop_count);
        c.loops[c.loop_count++] = (loop){"picked", whole->array->shape[axis]};
    }

    *ARENA_PUSH(a, c.results, c.result_count) = result ? (call_operand){result, loops} : operand_of(p, picked);
    *ARENA_PUSH(a, c.arguments, c.argument_count) = (call_operand){whole, loops};
    if (result)
        *ARENA_PUSH(a, c.arguments, c.argument_count) = operand_of(p, picked);
    for (int k = 0; k < p->position_count; k++)
        *ARENA_PUSH(a, c.arguments, c.argument_count) = operand_of(p, p->positions[k]);
    scope_add_statement(s, (statement){.kind = STATEMENT_CALL, .call = ARENA_COPY(a, &c, 1)});
}

bool lower_gather(lowering *w, const mention *m, reference *read)
{
    w->scope->program->differs_in_analysis = true;
    if (w->scope->given->for_analysis)
        return lower_positions_unused(w, m);

    picker p = {w, m, .rank = 0};
    if (!start_picker(&p, false))
        return false;
    const value *whole = read->value;
    read->value = scope_new_value(w->scope, new_part(&p, whole->array->type, &read->subscripts));
    add_call(&p, whole, *read, NULL);
    return true;
}

/* The reference, if the right side is nothing but all of one array of this type, at the left side's loops. */
static const reference *copied_reference(const lowering *w, dtype type)
{
    const expr *body = w->groups[0].body;
    if (w->group_count != 1 || body->kind != EXPR_READ || w->clause->subtracts || w->resolved.where.count)
        return NULL;
    const reference *read = &w->resolved.draft->references[body->reference];
    const bool copies = w->groups[0].loops == w->left_loops && reference_loops(read) == w->left_loops &&
                        read->value->array->type == type && reference_covers_array(read, w->resolved.draft);
    return copies ? read : NULL;
}

bool lower_gathers_into(lowering *w, const array *target)
{
    scope *s = w->scope;
    const reference *read = w->clause->accumulates ? NULL : copied_reference(w, target->type);
    const int k = resolve_mention(&w->resolved, w->clause->right);
    if (!read || k < 0 || !w->resolved.mentions[k].computed_axes || s->given->for_analysis || target->symmetry ||
        target->sparse_axes || target != scope_array(s, w->clause->left->name)->array ||
        target->rank != read->value->array->rank ||
        !reference_equal(read, &(reference){read->value, w->resolved.mentions[0].subscripts}) ||
        (target->rank &&
         memcmp(target->shape, read->value->array->shape, (size_t)target->rank * sizeof *target->shape) != 0))
        return false;

    s->program->values[read->value->id]->array = target;
    scope_write(s, w->clause->left->name, read->value);
    return true;
}

bool lower_scatter(lowering *w, const value *whole)
{
    scope *s = w->scope;
    const array *target = scope_array(s, w->clause->left->name)->array;
    s->program->differs_in_analysis = true;
    picker p = {w, &w->resolved.mentions[0], .rank = 0};
    if (!start_picker(&p, true))
        return false;
    p.how.reduce = w->clause->reduce;
    p.how.accumulates = w->clause->accumulates;

    const reference *copied = copied_reference(w, target->type);
    reference terms = copied ? *copied : (reference){0};
    const array *total = copied || (p.how.is_distinct && !p.how.accumulates) ? target : lower_widen(w, target);
    if (!copied) {
        const array *holder = new_part(&p, total->type, &terms.subscripts);
        terms.value = lower_groups(w, holder, terms.subscripts, NULL);
        if (!terms.value)
            return false;
    }

    whole = lower_converted(w, whole, total);
    const value *result = scope_new_value(s, total);
    add_call(&p, whole, terms, result);
    scope_write(s, w->clause->left->name, lower_converted(w, result, target));
    return true;
}
