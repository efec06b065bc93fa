#include "hbl/program/notation.h"

#include "base/text.h"
#include "loopnest/operations.h"

#include <inttypes.h>
#include <math.h>

/* Limits the nodes of a body that are searched for tests, since nodes may be shared. */
enum { MAX_VISITS = 1 << 17 };

static const char *tuple(const notation *around, int counters, char letter, int count)
{
    text out = {.arena = around->arena};
    for (int l = 0; l < counters; l++)
        text_add(&out, "%sc%d", out.length ? ", " : "", l);
    for (int l = 0; l < count; l++)
        text_add(&out, "%s%c%d", out.length ? ", " : "", letter, l);
    return text_string(&out);
}

static void add_form(text *out, const affine *f, int loop_count)
{
    text_add(out, "%" PRId64, f->constant);
    for (int l = 0; l < loop_count; l++)
        if (f->coefficient[l])
            text_add(out, " + %" PRId64 " * i%d", f->coefficient[l], l);
}

static const char *form_text(arena *a, const affine *f, int loop_count)
{
    text out = {.arena = a};
    add_form(&out, f, loop_count);
    return text_string(&out);
}

/* The condition that the counters are in range, to which others are added with "and". */
static text passes_condition(const notation *around)
{
    text out = {.arena = around->arena};
    text_add(&out, "true");
    for (int l = 0; l < around->depth; l++)
        text_add(&out, " and 0 <= c%d < %" PRId64, l, around->passes[l]);
    return out;
}

static void add_shape(text *out, char letter, const array *of)
{
    for (int axis = 0; axis < of->rank; axis++)
        text_add(out, " and 0 <= %c%d < %" PRId64, letter, axis, of->shape[axis]);
}

/* NULL unless the value is the index of one of the blocks. */
static const char *index_text(const notation *around, const value *v)
{
    for (int l = 0; l < around->depth; l++) {
        if (around->blocks[l]->index != v)
            continue;
        if (around->blocks[l]->reverses)
            return arena_format(around->arena, "(%" PRId64 " - c%d)", around->passes[l] - 1, l);
        return arena_format(around->arena, "c%d", l);
    }
    return NULL;
}

typedef struct {
    const notation *around;
    const nest *nest;
    int visits;
    const char **guards; /* for each reference that is read: the condition under which it is */
} body_reader;

static bool is_whole(const expr *e)
{
    return e->kind == EXPR_NUMBER && fabs(e->number) < 0x1p53 && e->number == floor(e->number);
}

/* NULL unless the expression is an affine form of loops and indices. */
static const char *form_of(body_reader *b, const expr *e)
{
    arena *a = b->around->arena;
    if (b->visits++ > MAX_VISITS)
        return NULL;
    if (is_whole(e))
        return arena_format(a, "(%.0f)", e->number + 0.0);
    if (e->kind == EXPR_INDEX)
        return arena_format(a, "(%s)", form_text(a, e->index, b->nest->loop_count));
    if (e->kind == EXPR_READ)
        return index_text(b->around, b->nest->references[e->reference].value);
    if (e->kind == EXPR_F64)
        return form_of(b, e->operand[0]);

    const bool scales = e->kind == EXPR_MULTIPLY && is_whole(e->operand[0]);
    if (!scales && e->kind != EXPR_ADD && e->kind != EXPR_SUBTRACT)
        return NULL;
    const char *left = form_of(b, e->operand[0]), *right = left ? form_of(b, e->operand[1]) : NULL;
    if (!right)
        return NULL;
    if (scales)
        return arena_format(a, "(%.0f * %s)", e->operand[0]->number + 0.0, right);
    return arena_format(a, "(%s %s %s)", left, expr_spelling(e->kind), right);
}

/* NULL unless the expression is 1 where affine forms meet a condition, and else 0. */
static const char *test_of(body_reader *b, const expr *e)
{
    arena *a = b->around->arena;
    if (b->visits++ > MAX_VISITS || (e->kind != EXPR_MULTIPLY && !expr_has(e->kind, OP_COMPARISON)))
        return NULL;
    const char *first = test_of(b, e->operand[0]);
    if (e->kind == EXPR_MULTIPLY) {
        const char *second = first ? test_of(b, e->operand[1]) : NULL;
        return second ? arena_format(a, "(%s and %s)", first, second) : NULL;
    }
    if (first && e->kind == EXPR_EQUAL && is_whole(e->operand[1]) && e->operand[1]->number == 0)
        return arena_format(a, "(not %s)", first);

    const char *left = form_of(b, e->operand[0]), *right = left ? form_of(b, e->operand[1]) : NULL;
    const char *relation = e->kind == EXPR_EQUAL ? "=" : expr_spelling(e->kind);
    return right ? arena_format(a, "(0 + %s %s %s)", left, relation, right) : NULL;
}

/* NULL stands for a condition that always holds. */
static const char *both(arena *a, const char *first, const char *second)
{
    if (first && second)
        return arena_format(a, "%s and %s", first, second);
    return first ? first : second;
}

/* A condition outside which the expression is 0 by its form. */
static const char *support_of(body_reader *b, const expr *e)
{
    arena *a = b->around->arena;
    const char *test = test_of(b, e);
    if (test || b->visits > MAX_VISITS)
        return test;
    if (e->kind == EXPR_NEGATE || e->kind == EXPR_DIVIDE || e->kind == EXPR_F32 || e->kind == EXPR_F64)
        return support_of(b, e->operand[0]);
    if (e->kind == EXPR_WHEN || e->kind == EXPR_MULTIPLY)
        return both(a, support_of(b, e->operand[0]), support_of(b, e->operand[1]));
    if (e->kind != EXPR_ADD && e->kind != EXPR_SUBTRACT)
        return NULL;
    const char *left = support_of(b, e->operand[0]), *right = left ? support_of(b, e->operand[1]) : NULL;
    return right ? arena_format(a, "((%s) or (%s))", left, right) : NULL;
}

/* A reference that is read in several places keeps the guard of one, which lists fewer reads than there are. */
static void find_reads(body_reader *b, const expr *e, const char *guard)
{
    if (b->visits++ > MAX_VISITS)
        return;
    if (e->kind == EXPR_READ && !index_text(b->around, b->nest->references[e->reference].value))
        b->guards[e->reference] = guard;
    if (e->kind == EXPR_WHEN) {
        find_reads(b, e->operand[0], guard);
        const char *test = support_of(b, e->operand[0]);
        find_reads(b, e->operand[1], both(b->around->arena, guard, test));
        return;
    }
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        find_reads(b, e->operand[k], guard);
}

/* For an extreme or a product, a test is written when(test, body) + when(test == 0, identity). */
static const expr *masked_part(const nest *n)
{
    const expr *e = n->body;
    if (n->reduce == REDUCE_SUM)
        return e;
    if (e->kind != EXPR_ADD || e->operand[0]->kind != EXPR_WHEN || e->operand[1]->kind != EXPR_WHEN)
        return NULL;
    const expr *otherwise = e->operand[1]->operand[1];
    return otherwise->kind == EXPR_NUMBER && otherwise->number == reduction_identity(n->reduce) ? e->operand[0] : NULL;
}

static const char *map_of(const notation *around, const nest *n, const reference *r, const char *condition)
{
    const array *of = r->value->array;
    text out = {.arena = around->arena};
    text_add(&out, "{ [%s] -> [%s] : %s", tuple(around, around->depth, 'i', n->loop_count),
             tuple(around, 0, 'e', of->rank), condition);
    for (int axis = 0; axis < of->rank; axis++) {
        text_add(&out, " and e%d = ", axis);
        add_form(&out, &r->subscripts[axis], n->loop_count);
    }
    if (of->padded)
        add_shape(&out, 'e', of);
    text_add(&out, " }");
    return text_string(&out);
}

/* The box and the conditions on these loops alone. */
static void add_limits(text *out, const nest *n, loop_set loops)
{
    for (int l = 0; l < n->loop_count; l++)
        if (loops & LOOP_BIT(l))
            text_add(out, " and 0 <= i%d < %" PRId64, l, n->loops[l].extent);
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~loops))
            text_add(out, " and %s >= 0", form_text(out->arena, &n->constraints[c], n->loop_count));
    for (int c = 0; c < n->exclusion_count; c++)
        if (!(affine_loops(&n->exclusions[c]) & ~loops))
            text_add(out, " and %s != 0", form_text(out->arena, &n->exclusions[c], n->loop_count));
}

nest_notation notation_of_nest(const notation *around, const nest *n)
{
    arena *a = around->arena;
    body_reader b = {around, n, 0, ARENA_NEW(a, const char *, n->reference_count)};
    const expr *masked = masked_part(n);
    const char *support = masked ? support_of(&b, masked) : NULL;
    nest_notation said = {.value = masked ? masked : n->body, .maps = b.guards};
    while (masked && said.value->kind == EXPR_WHEN && test_of(&b, said.value->operand[0]))
        said.value = said.value->operand[1];

    text domain = passes_condition(around);
    add_limits(&domain, n, ~(loop_set)0);
    said.domain = arena_format(a, "{ [%s] : %s }", tuple(around, around->depth, 'i', n->loop_count),
                               both(a, text_string(&domain), support));

    b.guards[0] = "true";
    find_reads(&b, said.value, "true");
    for (int k = 0; k < n->reference_count; k++)
        if (k > 0 && b.visits > MAX_VISITS) /* a test may have been missed */
            said.maps[k] = NULL;
        else if (b.guards[k])
            said.maps[k] = map_of(around, n, &n->references[k], b.guards[k]);
    return said;
}

const char *notation_cleared(const notation *around, const nest *n)
{
    const reference *left = &n->references[0];
    const array *of = left->value->array;
    if (!n->base && around->depth == 0)
        return NULL;

    text condition = passes_condition(around);
    add_shape(&condition, 'e', of);
    if (n->base && n->loop_count) {
        text_add(&condition, " and exists (%s : true", tuple(around, 0, 'i', n->loop_count));
        add_limits(&condition, n, reference_loops(left));
    }
    for (int axis = 0; n->base && axis < of->rank; axis++)
        text_add(&condition, " and e%d = %s", axis, form_text(around->arena, &left->subscripts[axis], n->loop_count));
    return arena_format(around->arena, "{ [%s] -> [%s] : %s%s }", tuple(around, around->depth, 'i', 0),
                        tuple(around, 0, 'e', of->rank), text_string(&condition), n->base && n->loop_count ? ")" : "");
}

const char *notation_array_points(const notation *around, const array *of)
{
    text condition = passes_condition(around);
    add_shape(&condition, 'i', of);
    return arena_format(around->arena, "{ [%s] : %s }", tuple(around, around->depth, 'i', of->rank),
                        text_string(&condition));
}

const char *notation_own_element(const notation *around, const array *of, const char *leading)
{
    return arena_format(around->arena, "{ [%s] -> [%s%s%s] }", tuple(around, around->depth, 'i', of->rank),
                        leading ? leading : "", leading && of->rank ? ", " : "", tuple(around, 0, 'i', of->rank));
}

const char *notation_window(const notation *around, const call *move, const array *window)
{
    const int first_index = move->kind == CALL_WRITE_WINDOW ? 2 : 1;
    text out = {.arena = around->arena};
    text_add(&out, "{ [%s] -> [%s] : true", tuple(around, around->depth, 'i', window->rank),
             tuple(around, 0, 'e', window->rank));
    add_shape(&out, 'e', move->arguments[0].value->array);
    for (int axis = 0; axis < window->rank; axis++) {
        text_add(&out, " and e%d = i%d + %" PRId64, axis, axis, move->corner[axis].constant);
        for (int k = first_index; k < move->argument_count; k++) {
            const char *index = index_text(around, move->arguments[k].value);
            if (!index)
                return NULL;
            text_add(&out, " + %" PRId64 " * %s", move->corner[axis].coefficient[k - first_index], index);
        }
    }
    text_add(&out, " }");
    return text_string(&out);
}
