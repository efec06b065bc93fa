#include "ad/rules/stencil.h"

#include "ad/algebra.h"
#include "loopnest/draft.h"

#include <math.h>

enum { MAX_REFERENCES_GATHERED = 48, MAX_INCREMENTS = 256, MAX_NODES = 200 };

/* An increment at `left[loops + constants]`, as a number times the rest of its body. */
typedef struct {
    const nest *nest;
    double factor;
    const expr *rest;
    bool is_shifted;
    int like;            /* the first of the terms with this rest over this box */
    int sharers;         /* of the first: how many of those are shifted */
    const value *padded; /* of the first: holds the rest at each point of the box, and 0 outside */
    int weight;          /* of a term that shares no rest: the reference of a factor that is 0 outside the box, or 0 */
    int weight_like;     /* the term whose `padded` holds that factor, unless its own array is padded; then -1 */
    bool is_gathered;
} stencil_term;

/* Takes one from the budget for each node, shared ones each time, and stops when it is spent. */
static bool fits(const expr *e, int *budget)
{
    bool is_within = --*budget >= 0;
    for (int k = 0; is_within && k < expr_operand_count(e->kind); k++)
        is_within = fits(e->operand[k], budget);
    return is_within;
}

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

/* The array that a part of the term reads, if that is 0 just outside the box. */
static const value *padded_already(const stencil_term *t, const expr *e)
{
    const reference *read = e->kind == EXPR_READ ? &t->nest->references[e->reference] : NULL;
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

static bool is_weight(const stencil_term *t, const expr *e)
{
    return e->kind == EXPR_READ && e->reference == t->weight;
}

static bool is_multiple_of_weight(const stencil_term *t, const expr *e)
{
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT)
        return is_multiple_of_weight(t, e->operand[0]) && is_multiple_of_weight(t, e->operand[1]);
    if (e->kind == EXPR_MULTIPLY)
        return is_multiple_of_weight(t, e->operand[0]) || is_multiple_of_weight(t, e->operand[1]);
    return e->kind == EXPR_NEGATE ? is_multiple_of_weight(t, e->operand[0]) : is_weight(t, e);
}

static bool find_weight(const stencil_term *terms, int count, stencil_term *t)
{
    for (t->weight = t->nest->reference_count - 1; t->weight > 0; t->weight--) {
        const expr read = {.kind = EXPR_READ, .reference = t->weight};
        if (!is_multiple_of_weight(t, t->rest))
            continue;
        t->weight_like = -1;
        if (padded_already(t, &read))
            return true;
        for (t->weight_like = 0; t->weight_like < count; t->weight_like++)
            if (terms[t->weight_like].sharers > 1 &&
                are_alike(&terms[t->weight_like], &(stencil_term){.nest = t->nest, .rest = &read}))
                return true;
    }
    return false;
}

static bool is_whole_power(const expr *e)
{
    const expr *exponent = e->kind == EXPR_POWER ? e->operand[1] : NULL;
    return exponent && exponent->kind == EXPR_NUMBER && exponent->number >= 0 &&
           exponent->number == floor(exponent->number);
}

/* Whether it can be computed just outside the box too, and is finite there, so that a weight of 0 cancels it. */
static bool is_tame(const stencil_term *t, const expr *e, const value *v)
{
    if (is_weight(t, e) || e->kind == EXPR_NUMBER)
        return is_weight(t, e) || isfinite(e->number);
    if (e->kind == EXPR_READ) {
        const reference *read = &t->nest->references[e->reference];
        const array *of = read->value->array;
        return (of->padded && isfinite(of->pad)) ||
               reference_equal(read, &(reference){v, t->nest->references[0].subscripts});
    }
    bool tame = e->kind == EXPR_NEGATE || e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT || e->kind == EXPR_MULTIPLY ||
                is_whole_power(e);
    for (int k = 0; tame && k < expr_operand_count(e->kind); k++)
        tame = is_tame(t, e->operand[k], v);
    return tame;
}

/* Says how many of the increments could be gathered, if at least one of those is shifted. */
static int find_terms(const increments *sum, stencil_term *terms, const value *v)
{
    for (int k = 0; k < sum->count; k++) {
        if (!is_translation(sum->nests[k]) || !fits(sum->nests[k]->body, &(int){MAX_NODES}))
            continue;
        stencil_term *t = &terms[k];
        *t = term_of(sum->nests[k]);
        while (!terms[t->like].nest || !are_alike(&terms[t->like], t))
            t->like++;
        terms[t->like].sharers += t->is_shifted;
        t->padded = padded_already(t, t->rest);
    }
    int count = 0, references = 0;
    bool any_shifted = false;
    for (stencil_term *t = terms; t < terms + sum->count; t++) {
        const bool is_alone = t->nest && t->is_shifted && !t->padded && terms[t->like].sharers < 2;
        if (!t->nest || (is_alone && !(find_weight(terms, sum->count, t) && is_tame(t, t->rest, v))))
            continue;
        references += t->is_shifted && !is_alone ? 1 : t->nest->reference_count - 1;
        t->is_gathered = references <= MAX_REFERENCES_GATHERED;
        count += t->is_gathered;
        any_shifted |= t->is_gathered && t->is_shifted;
    }
    return any_shifted ? count : 0;
}

/* If the last statement reads what the one before it updates, they trade places, so that the update needs no copy. */
static void read_before_update(block *b)
{
    statement *last = &b->statements[b->count - 1];
    const nest *update = b->count > 1 && last[-1].kind == STATEMENT_NEST ? last[-1].nest : NULL;
    bool reads_base = false, reads_result = false;
    for (int r = 1; update && r < last->nest->reference_count; r++) {
        reads_base |= last->nest->references[r].value == update->base;
        reads_result |= last->nest->references[r].value == update->references[0].value;
    }
    if (reads_base && !reads_result) {
        const statement reader = *last;
        *last = last[-1];
        last[-1] = reader;
    }
}

static bool store_rest(const sweep *s, stencil_term *t, const value *v)
{
    expansion *x = s->expansion;
    const loop_set loops = all_loops(t->nest);
    array *model = draft_array_over(x->arena, t->nest, loops, NULL, nest_compute_type(t->nest));
    model->padded = true;
    t->padded =
        expansion_new_value(x, expansion_new_array(x, model, arena_format(x->arena, "d%s_weight", v->array->name)));
    if (!expansion_emit(x, t->nest, (reference){t->padded, draft_lone_subscripts(x->arena, loops)}, t->rest, 0, NULL))
        return false;
    read_before_update(x->open);
    return true;
}

static const expr *read_shifted(arena *a, nest *draft, const stencil_term *t, const value *padded)
{
    affine *subscripts = draft_lone_subscripts(a, all_loops(draft));
    for (int axis = 0; axis < draft->loop_count; axis++)
        subscripts[axis].constant = -t->nest->references[0].subscripts[axis].constant;
    return draft_read(a, draft, padded, subscripts);
}

/* A part of the term, at the point that writes the draft's element. */
static const expr *copy_shifted(arena *a, nest *draft, const stencil_term *terms, const stencil_term *t, const expr *e)
{
    if (is_weight(t, e) && t->weight_like >= 0)
        return read_shifted(a, draft, t, terms[t->weight_like].padded);
    if (e->kind == EXPR_READ) {
        const reference *read = &t->nest->references[e->reference];
        affine *subscripts = ARENA_COPY(a, read->subscripts, read->value->array->rank);
        for (int axis = 0; axis < read->value->array->rank; axis++)
            for (int l = 0; l < t->nest->loop_count; l++)
                subscripts[axis].constant -=
                    subscripts[axis].coefficient[l] * t->nest->references[0].subscripts[l].constant;
        return draft_read(a, draft, read->value, subscripts);
    }
    expr *copy = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = copy_shifted(a, draft, terms, t, e->operand[k]);
    return copy;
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
            const value *padded = terms[t->like].padded;
            group = algebra_add(a, group,
                                padded ? read_shifted(a, draft, t, padded) : copy_shifted(a, draft, terms, t, t->rest));
            done[other] = true;
        }
        body = algebra_add(a, body, algebra_multiply(a, expr_number(a, terms[k].factor), group));
    }
    return body;
}

bool stencil_gather(const sweep *s, increments *sum, const value *v)
{
    arena *a = s->expansion->arena;
    if (s->forward || s->extra || sum->count < 2 || sum->count > MAX_INCREMENTS)
        return true;
    stencil_term *terms = ARENA_NEW(a, stencil_term, sum->count);
    if (find_terms(sum, terms, v) < 2)
        return true;
    nest *draft = draft_over_array(a, v);
    for (const stencil_term *t = terms; t < terms + sum->count; t++) {
        const int stored = t->weight ? t->weight_like : t->like;
        if (t->is_gathered && t->is_shifted && stored >= 0 && !terms[stored].padded &&
            !store_rest(s, &terms[stored], v))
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
