#include "cfront/translate/accumulators.h"

#include <string.h>

/* Expressions on their way from one nest to another, which has a loop of the same name and extent for each. */
typedef struct {
    arena *arena;
    const nest *from;
    nest *to;
    int loop[NEST_MAX_LOOPS];
} move;

static bool match_loops(move *m)
{
    for (int l = 0; l < m->from->loop_count; l++) {
        const loop *own = &m->from->loops[l];
        int k = 0;
        while (k < m->to->loop_count && strcmp(m->to->loops[k].name, own->name) != 0)
            k++;
        if (k == m->to->loop_count || m->to->loops[k].extent != own->extent)
            return false;
        m->loop[l] = k;
    }
    return true;
}

static affine moved_form(const move *m, const affine *f)
{
    affine form = {.constant = f->constant};
    for (int l = 0; l < m->from->loop_count; l++)
        form.coefficient[m->loop[l]] = f->coefficient[l];
    return form;
}

static reference moved_reference(const move *m, const reference *r)
{
    const reference made = {r->value, ARENA_NEW(m->arena, affine, r->value->array->rank)};
    for (int axis = 0; axis < r->value->array->rank; axis++)
        made.subscripts[axis] = moved_form(m, &r->subscripts[axis]);
    return made;
}

static const expr *moved(const move *m, const expr *e)
{
    expr *copy = ARENA_COPY(m->arena, e, 1);
    if (e->kind == EXPR_READ) {
        copy->reference = m->to->reference_count++;
        m->to->references[copy->reference] = moved_reference(m, &m->from->references[e->reference]);
    } else if (e->kind == EXPR_INDEX) {
        const affine form = moved_form(m, e->index);
        copy->index = ARENA_COPY(m->arena, &form, 1);
    }
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = moved(m, e->operand[k]);
    return copy;
}

/* Whether the two nests mean one element by these, and the first has no other loops and no other conditions. */
static bool are_in_step(const move *m, loop_set fixed, const reference *from, const reference *to)
{
    const reference same = moved_reference(m, from);
    bool are = reference_equal(&same, to) && (reference_loops(from) | fixed) == LOOP_BIT(m->from->loop_count) - 1;
    for (int c = 0; are && c < m->from->constraint_count; c++) {
        const affine form = moved_form(m, &m->from->constraints[c]);
        are = false;
        for (int k = 0; k < m->to->constraint_count; k++)
            are = are || affine_equal(&form, &m->to->constraints[k]);
    }
    return are;
}

static int reads_of(const nest *n, const expr *e, const value *v)
{
    int reads = e->kind == EXPR_READ && n->references[e->reference].value == v;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        reads += reads_of(n, e->operand[k], v);
    return reads;
}

static int mentions_of(const c_step *step, const value *v)
{
    const nest *n = step->nest;
    int mentions = n ? (n->references[0].value == v) + reads_of(n, n->body, v) : 0;
    for (int k = 0; k < step->count; k++)
        mentions += mentions_of(&step->steps[k], v);
    return mentions;
}

/* The user's body as rest + scale * T, where NULL is 0 for the first and 1 for the second. */
typedef struct {
    const expr *rest, *scale;
    const reference *read;
} linear_form;

static bool split(arena *a, const nest *user, const expr *e, const value *total, const expr *start, linear_form *form)
{
    if (e->kind == EXPR_READ) {
        *form = (linear_form){start, NULL, &user->references[e->reference]};
        return true;
    }
    if (e->kind != EXPR_ADD && e->kind != EXPR_SUBTRACT && e->kind != EXPR_MULTIPLY && e->kind != EXPR_NEGATE)
        return false;
    const int side = !reads_of(user, e->operand[0], total);
    if (!split(a, user, e->operand[side], total, start, form))
        return false;
    const expr *other = e->operand[!side];
    const bool negates = e->kind == EXPR_NEGATE || (e->kind == EXPR_SUBTRACT && side);
    if (negates)
        form->scale = form->scale ? expr_unary(a, EXPR_NEGATE, form->scale) : expr_number(a, -1);
    if (e->kind == EXPR_MULTIPLY)
        form->scale = form->scale ? expr_binary(a, EXPR_MULTIPLY, other, form->scale) : other;
    if (form->rest && e->kind == EXPR_NEGATE)
        form->rest = expr_unary(a, EXPR_NEGATE, form->rest);
    else if (form->rest)
        form->rest = expr_binary(a, e->kind, side ? other : form->rest, side ? form->rest : other);
    else if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT)
        form->rest = e->kind == EXPR_SUBTRACT && !side ? expr_unary(a, EXPR_NEGATE, other) : other;
    return true;
}

static nest *with_room(arena *a, const nest *n)
{
    nest *copy = ARENA_COPY(a, n, 1);
    copy->references = ARENA_NEW(a, reference, NEST_MAX_REFERENCES);
    memcpy(copy->references, n->references, sizeof *n->references * (size_t)n->reference_count);
    return copy;
}

static bool is_scratch(const storage_table *table, const value *v)
{
    for (int k = 0; k < table->count; k++)
        if (&table->items[k]->value == v)
            return table->items[k]->scratch;
    return false;
}

static bool has_pattern(const storage_table *table, const c_step *root, const c_step *steps)
{
    const nest *first = steps[0].nest, *sum = steps[1].nest, *user = steps[2].nest;
    if (!first || !sum || !user ||
        first->reference_count + sum->reference_count + user->reference_count > NEST_MAX_REFERENCES / 4)
        return false;
    const value *total = first->references[0].value, *result = user->references[0].value;
    return is_scratch(table, total) && !first->accumulates && sum->accumulates && sum->reduce == REDUCE_SUM &&
           sum->references[0].value == total && user->reduce == REDUCE_SUM && reads_of(user, user->body, total) == 1 &&
           mentions_of(root, total) == 3 && !reads_of(sum, sum->body, result) &&
           result->array->type == total->array->type;
}

/* Gives the number of steps that take the place of the three, or 0 if those stay. */
static int merge(arena *a, c_step *steps)
{
    const nest *first = steps[0].nest;
    nest *sum = with_room(a, steps[1].nest), *user = with_room(a, steps[2].nest);
    const reference result = user->references[0];
    move to_user = {.arena = a, .from = first, .to = user}, to_sum = {.arena = a, .from = user, .to = sum};
    if (!match_loops(&to_user) || !match_loops(&to_sum))
        return 0;
    const bool from_zero = first->body->kind == EXPR_NUMBER && first->body->number == 0;
    linear_form form;
    if (!split(a, user, user->body, first->references[0].value, from_zero ? NULL : moved(&to_user, first->body),
               &form) ||
        !are_in_step(&to_user, steps[0].fixed, &first->references[0], form.read) ||
        !are_in_step(&to_sum, steps[2].fixed, form.read, &sum->references[0]) ||
        (form.scale && reads_of(user, form.scale, result.value)))
        return 0;
    sum->references[0] = moved_reference(&to_sum, &result);
    sum->name = user->name;
    if (form.scale)
        sum->body = expr_binary(a, EXPR_MULTIPLY, moved(&to_sum, form.scale), sum->body);
    user->body = form.rest ? form.rest : expr_number(a, 0);
    const bool keeps =
        user->body->kind == EXPR_READ && reference_equal(&user->references[user->body->reference], &result);
    sum->accumulates = form.rest || user->accumulates || sum->constraint_count;
    const bool is_idle = !sum->accumulates || (user->accumulates ? !form.rest : keeps);
    const c_step summing = {.nest = sum, .fixed = steps[1].fixed};
    steps[0] = (c_step){.nest = user, .fixed = steps[2].fixed};
    steps[!is_idle] = summing;
    return is_idle ? 1 : 2;
}

static void remove_in(const storage_table *table, const c_step *root, c_step *block)
{
    for (int k = 0; k < block->count; k++) {
        c_step *steps = &block->steps[k];
        const int left = k + 2 < block->count && has_pattern(table, root, steps) ? merge(table->scop->arena, steps) : 0;
        if (left) {
            memmove(steps + left, steps + 3, sizeof *steps * (size_t)(block->count - k - 3));
            block->count -= 3 - left;
        }
        remove_in(table, root, steps);
    }
}

void c_remove_accumulators(const storage_table *table, c_step *root)
{
    remove_in(table, root, root);
}
