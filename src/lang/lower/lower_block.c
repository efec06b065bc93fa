/* `repeat`, `for` and `fixpoint`. Every array that a block writes is carried; what nothing needs is dropped later. */
#include "lang/lower/constant.h"
#include "lang/lower/lower.h"

#include <float.h>

/* The length of an axis of known shape that the index subscripts alone, or -1. */
static int64_t lone_axis_length(const scope *s, const node *n, const symbol *index)
{
    if (!n)
        return -1;
    const array_meaning *m = n->kind == NODE_ELEMENT ? scope_array(s, n->name) : NULL;
    int rank = m && m->array ? m->array->rank : m && m->given ? m->given->rank : -1;
    for (int k = 0; k < n->count; k++) {
        const node *child = n->children[k];
        if (rank == n->count && child->kind == NODE_NAME && child->name == index)
            return (m->array ? m->array->shape : m->given->shape)[k];
        int64_t length = lone_axis_length(s, child, index);
        if (length >= 0)
            return length;
    }
    return -1;
}

static bool fix_index(scope *s, const clause *c, repetition *r)
{
    const symbol *name = c->left->name;
    index_meaning *m = scope_index(s, name);
    if (m->fixed)
        return SCOPE_FAIL(s, c->left->at, "'%s' is already the index of an enclosing for", name->text);
    for (const clause *inner = c + 1; m->extent < 0 && inner <= c + c->inner_count; inner++)
        if (inner->kind == CLAUSE_ASSIGNMENT) {
            m->extent = lone_axis_length(s, inner->left, name);
            m->extent = m->extent < 0 ? lone_axis_length(s, inner->right, name) : m->extent;
        }
    if (!r->reverses && !constant_len(s, c->left, &r->passes))
        return false;
    if (r->passes > INT64_C(1) << DBL_MANT_DIG)
        return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, c->at, "a for has more passes than the limit of 2^53");
    /* An f64 would make the statements that use value(t) compute in f64. */
    bool narrow = s->given->default_type == DTYPE_F32 && r->passes <= 1 << FLT_MANT_DIG;
    array holder = {.name = name->text,
                    .shape = ARENA_NEW(s->arena, int64_t, 0),
                    .type = narrow ? DTYPE_F32 : DTYPE_F64,
                    .is_index = true};
    m->fixed = r->index = scope_new_value(s, ARENA_COPY(s->arena, &holder, 1));
    m->passes = r->passes;
    return true;
}

static bool writes(const clause *block_head, const symbol *name)
{
    for (const clause *inner = block_head + 1; inner <= block_head + block_head->inner_count; inner++)
        for (int k = 0; k < inner->result_count; k++)
            if (inner->results[k]->name == name)
                return true;
    return false;
}

static bool read_tolerance(scope *s, const clause *c, convergence *goal)
{
    const node *n = c->right;
    if (n->kind == NODE_NAME && scope_index(s, n->name)->kind == DEFINED_NOT) {
        if (writes(c, n->name))
            return SCOPE_FAIL(s, n->at, "the tolerance '%s' cannot change inside the fixpoint", n->name->text);
        if (!scope_take_shape(s, n, 0, ARENA_NEW(s->arena, int64_t, 0), "a tolerance"))
            return false;
        goal->given = scope_read(s, n->name);
        return true;
    }
    number tolerance;
    if (!constant_number(s, n, &tolerance))
        return false;
    goal->tolerance = tolerance.real;
    return tolerance.real >= 0 || SCOPE_FAIL(s, n->at, "the tolerance '%s' must be 0 or more", scope_quote(s, n));
}

static bool read_convergence(scope *s, const clause *c, repetition *r)
{
    convergence *goal = ARENA_NEW(s->arena, convergence, 1);
    *goal = (convergence){.name = c->names[0]->name->text, .relative = c->relative};
    r->fixpoint = goal;
    r->passes = FIXPOINT_DEFAULT_ROUNDS;
    for (int k = 0; k < c->name_count; k++)
        if (!writes(c, c->names[k]->name))
            return SCOPE_FAIL(s, c->names[k]->at, "no statement in this fixpoint writes '%s'", c->names[k]->name->text);
    if (!c->left)
        return read_tolerance(s, c, goal);
    return read_tolerance(s, c, goal) && constant_extent(s, c->left, &r->passes) &&
           (r->passes > 0 || SCOPE_FAIL(s, c->left->at, "a fixpoint needs at least one round"));
}

typedef struct {
    int count;
    carrier **items;
} carriers;

static carriers carry_written_arrays(scope *s, const clause *c, const repetition *r)
{
    carriers all = {0};
    for (const clause *inner = c; inner <= c + c->inner_count; inner++)
        for (int k = 0; k < inner->result_count; k++) {
            array_meaning *m = scope_array(s, inner->results[k]->name);
            const symbol *name = inner->results[k]->name;
            const bool starts_in_each_pass = name->own_name && name->first_clause > c - s->syntax->clauses;
            if ((m->carrier && m->carrier->block == r) || starts_in_each_pass)
                continue;
            carrier made = {inner->results[k]->name, r, {.initial = m->current}, m->carrier};
            if (m->current) {
                m->current = made.values.inside = scope_new_value(s, m->array);
                m->overwritten = true;
            }
            *ARENA_PUSH(s->arena, all.items, all.count) = m->carrier = ARENA_COPY(s->arena, &made, 1);
        }
    return all;
}

static void carry_out(scope *s, const carriers *all, repetition *r)
{
    for (int k = 0; k < all->count; k++) {
        carrier *c = all->items[k];
        array_meaning *m = scope_array(s, c->name);
        c->values.next = m->current;
        m->current = c->values.final = scope_new_value(s, m->array);
        m->carrier = c->outer;
        *ARENA_PUSH(s->arena, r->carried, r->carried_count) = c->values;
    }
}

static bool read_head(scope *s, const clause *c, repetition *r)
{
    if (c->kind == CLAUSE_REVERSE)
        return lower_reverse_head(s, c, r) && (!c->left || fix_index(s, c, r));
    return c->kind == CLAUSE_FOR        ? fix_index(s, c, r)
           : c->kind == CLAUSE_FIXPOINT ? read_convergence(s, c, r)
                                        : constant_extent(s, c->left, &r->passes);
}

bool lower_block(scope *s, const clause *c)
{
    repetition *r = ARENA_NEW(s->arena, repetition, 1);
    r->at = c->at;
    if (!read_head(s, c, r))
        return false;
    carriers all = carry_written_arrays(s, c, r);
    for (int k = 0; r->fixpoint && k < c->name_count; k++)
        scope_array(s, c->names[k]->name)->carrier->values.settles = true;
    if (c->right && !r->fixpoint) {
        r->until = lower_condition(s, c);
        if (!r->until)
            return false;
    }
    block *outer = s->body;
    s->body = &r->body;
    const int labels_outside = s->labelled_count;
    bool lowered = (!r->reverses || lower_restored(s, c, r)) && lower_clauses(s, c + 1, c->inner_count);
    s->labelled_count = labels_outside;
    s->body = outer;
    if (!lowered)
        return false;
    if (r->index)
        s->indices[c->left->name->id].fixed = NULL;
    carry_out(s, &all, r);
    lower_note_label(s, c, r);
    scope_add_statement(s, (statement){.kind = STATEMENT_REPETITION, .repetition = r});
    return true;
}
