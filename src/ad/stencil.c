#include "ad/stencil.h"

#include "ad/algebra.h"
#include "loopnest/draft.h"
#include "loopnest/tape.h"

enum { MOST_REFERENCES_GATHERED = 48, MOST_INCREMENTS = 256 };

/* An increment at `left[loops + constants]`, as a number times the rest of its body. */
typedef struct {
    const nest *nest;
    double factor;
    const expr *rest;
    bool is_shifted;
    int like;            /* the first of the terms with this rest over this box */
    int sharers;         /* of the first: how many of those are shifted */
    const value *padded; /* of the first: holds the rest at each point of the box, and 0 outside */
    bool is_gathered;
} stencil_term;

/* Loops are numbered as they first appear, so loop l is that of axis l. */
static bool is_translation(const nest *n)
{
    const reference *left = &n->references[0];
    if (n->constraint_count || n->exclusion_count || n->loop_count != left->value->array->rank || !n->loop_count)
        return false;
    for (int axis = 0; axis < n->loop_count; axis++) {
        affine shifted = affine_of_loop(axis);
        shifted.constant = left->subscripts[axis].constant;
        if (!affine_equal(&shifted, &left->subscripts[axis]))
            return false;
    }
    return nest_box_points(n) > array_elements(left->value->array) / 2;
}

static stencil_term term_of(const nest *n)
{
    stencil_term t = {n, 1, n->body, .is_shifted = !reference_covers_array(&n->references[0], n)};
    while (t.rest->kind == EXPR_NEGATE || (t.rest->kind == EXPR_MULTIPLY && t.rest->operand[0]->kind == EXPR_NUMBER)) {
        t.factor *= t.rest->kind == EXPR_NEGATE ? -1 : t.rest->operand[0]->number;
        t.rest = t.rest->operand[t.rest->kind == EXPR_MULTIPLY];
    }
    return t;
}

static bool same_expression(const nest *m, const expr *e, const nest *n, const expr *f)
{
    if (e->kind != f->kind || (e->kind == EXPR_NUMBER && e->number != f->number) ||
        (e->kind == EXPR_INDEX && !affine_equal(e->index, f->index)) ||
        (e->kind == EXPR_READ && !reference_equal(&m->references[e->reference], &n->references[f->reference])))
        return false;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!same_expression(m, e->operand[k], n, f->operand[k]))
            return false;
    return true;
}

static bool are_alike(const stencil_term *t, const stencil_term *u)
{
    for (int l = 0; l < t->nest->loop_count; l++)
        if (t->nest->loops[l].extent != u->nest->loops[l].extent)
            return false;
    return same_expression(t->nest, t->rest, u->nest, u->rest);
}

/* The array that the rest reads, if that is 0 just outside the box. */
static const value *padded_already(const stencil_term *t)
{
    const reference *read = t->rest->kind == EXPR_READ ? &t->nest->references[t->rest->reference] : NULL;
    const array *of = read ? read->value->array : NULL;
    if (!of || !of->padded || of->pad != 0 || of->rank != t->nest->loop_count)
        return NULL;
    for (int axis = 0; axis < of->rank; axis++) {
        const affine lone = affine_of_loop(axis);
        if (!affine_equal(&lone, &read->subscripts[axis]) || of->shape[axis] != t->nest->loops[axis].extent)
            return NULL;
    }
    return read->value;
}

/* Says how many of the increments could be gathered, if at least one of those is shifted. */
static int find_terms(const increments *sum, stencil_term *terms)
{
    for (int k = 0; k < sum->count; k++) {
        if (!is_translation(sum->nests[k]))
            continue;
        stencil_term *t = &terms[k];
        *t = term_of(sum->nests[k]);
        while (!terms[t->like].nest || !are_alike(&terms[t->like], t))
            t->like++;
        terms[t->like].sharers += t->is_shifted;
        t->padded = padded_already(t);
    }
    int count = 0, references = 0;
    bool any_shifted = false;
    for (stencil_term *t = terms; t < terms + sum->count; t++) {
        if (!t->nest || (t->is_shifted && !t->padded && terms[t->like].sharers < 2))
            continue;
        references += t->is_shifted ? 1 : t->nest->reference_count - 1;
        t->is_gathered = references <= MOST_REFERENCES_GATHERED;
        count += t->is_gathered;
        any_shifted |= t->is_gathered && t->is_shifted;
    }
    return any_shifted ? count : 0;
}

static bool store_rest(const sweep *s, stencil_term *t, const value *v)
{
    expansion *x = s->expansion;
    const loop_set loops = all_loops(t->nest);
    array *model = draft_array_over(x->arena, t->nest, loops, NULL, nest_compute_type(t->nest));
    model->padded = true;
    t->padded =
        expansion_new_value(x, expansion_new_array(x, model, arena_format(x->arena, "d%s_weight", v->array->name)));
    return expansion_emit(x, t->nest, (reference){t->padded, draft_lone_subscripts(x->arena, loops)}, t->rest, 0, NULL);
}

static const expr *copy_body(arena *a, nest *draft, const nest *n)
{
    const tape t = tape_of_nest(a, n);
    expr *copies = ARENA_NEW(a, expr, t.count);
    for (int k = 0; k < t.count; k++) {
        const operation *op = &t.operations[k];
        const reference *read = &n->references[op->reference];
        copies[k] = op->kind == EXPR_READ ? *draft_read(a, draft, read->value, read->subscripts)
                                          : (expr){.kind = op->kind, .number = op->number, .index = op->index};
        for (int side = 0; side < expr_operand_count(op->kind); side++)
            copies[k].operand[side] = &copies[op->operand[side]];
    }
    return &copies[t.count - 1];
}

static const expr *read_shifted(arena *a, nest *draft, const stencil_term *t, const value *padded)
{
    affine *subscripts = draft_lone_subscripts(a, all_loops(draft));
    for (int axis = 0; axis < draft->loop_count; axis++)
        subscripts[axis].constant = -t->nest->references[0].subscripts[axis].constant;
    return draft_read(a, draft, padded, subscripts);
}

/* The terms with one factor are added before it multiplies them. */
static const expr *gathered_body(arena *a, nest *draft, stencil_term *terms, int count)
{
    const expr *body = NULL;
    bool *done = ARENA_NEW(a, bool, count);
    for (int k = 0; k < count; k++) {
        if (!terms[k].is_gathered || done[k])
            continue;
        const expr *group = NULL;
        for (int other = k; other < count; other++) {
            const stencil_term *t = &terms[other];
            if (!t->is_gathered || (other > k && t->factor != terms[k].factor))
                continue;
            nest rest = *t->nest;
            rest.body = t->rest;
            const value *padded = terms[t->like].padded;
            group = algebra_add(a, group, padded ? read_shifted(a, draft, t, padded) : copy_body(a, draft, &rest));
            done[other] = true;
        }
        body = algebra_add(a, body, algebra_multiply(a, expr_number(a, terms[k].factor), group));
    }
    return body;
}

bool stencil_gather(const sweep *s, increments *sum, const value *v)
{
    arena *a = s->expansion->arena;
    if (s->forward || s->extra || sum->count < 2 || sum->count > MOST_INCREMENTS)
        return true;
    stencil_term *terms = ARENA_NEW(a, stencil_term, sum->count);
    if (find_terms(sum, terms) < 2)
        return true;
    nest *draft = draft_over_array(a, v);
    for (const stencil_term *t = terms; t < terms + sum->count; t++) {
        if (t->is_gathered && t->is_shifted && !terms[t->like].padded && !store_rest(s, &terms[t->like], v))
            return false;
        for (int l = 0; t->is_gathered && l < draft->loop_count; l++)
            if (t->nest->loops[l].extent == draft->loops[l].extent)
                draft->loops[l].name = t->nest->loops[l].name;
    }
    const increments before = *sum;
    sum->nests = NULL;
    sum->count = 0;
    if (!increments_add(s, sum, draft, draft->references[0], gathered_body(a, draft, terms, before.count)))
        return false;
    for (int k = 0; k < before.count; k++)
        if (!terms[k].is_gathered)
            *ARENA_PUSH(a, sum->nests, sum->count) = before.nests[k];
    return true;
}
