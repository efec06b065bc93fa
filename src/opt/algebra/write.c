#include "opt/algebra/write.h"

#include "ad/algebra.h"
#include "base/text.h"
#include "loopnest/draft.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/mirrors.h"
#include "opt/algebra/writer.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { MAX_REFERENCES = 48, MAX_NAMED_FACTORS = 4 };

/* The nests that make one array, each adding to the last. */
typedef struct {
    writer *writer;
    const tensor *tensor;
    const storage *result;
    const value *base;
    int count;
    nest **nests;
} series;

static nest *start_draft(const series *s, const loop *loops, int count)
{
    arena *scratch = s->writer->graph->arena;
    const statement *written = s->tensor->written ? s->tensor->written->statement : NULL;
    nest *draft = ARENA_NEW(scratch, nest, 1);
    *ARENA_PUSH(scratch, draft->references, draft->reference_count) = (reference){0};
    draft->name = !written ? NULL : written->kind == STATEMENT_NEST ? written->nest->name : written->call->name;
    draft->at = s->tensor->at;
    draft->loop_count = count;
    writer_name_loops(s->writer, s->tensor->level, loops, count, draft->loops);
    return draft;
}

static reference reference_to(arena *a, const storage *stored, const uint8_t *loops)
{
    reference r = {stored->value, ARENA_NEW(a, affine, stored->value->array->rank)};
    for (int axis = 0; axis < stored->value->array->rank; axis++)
        r.subscripts[stored->place[axis]] = affine_of_loop(loops[axis]);
    return r;
}

/* Index i of the term is the draft's loop loop_of[i]. */
static const expr *term_expr(writer *w, nest *draft, const term *t, const uint8_t *loop_of)
{
    arena *a = w->graph->arena;
    const expr *product = expr_number(a, t->coefficient), *tested = NULL;
    for (int divisors = 0; divisors < 2; divisors++)
        for (const factor *f = t->factors; f < t->factors + t->factor_count; f++) {
            const bool computed = f->tensor->kind == TENSOR_FORMULA;
            if ((computed && f->tensor->formula.divides) != divisors)
                continue;
            uint8_t loops[ARRAY_MAX_RANK] = {0};
            for (int axis = 0; axis < f->tensor->rank; axis++)
                loops[axis] = loop_of[f->index[axis]];
            const expr *operand;
            if (computed) {
                operand = formula_copy(a, draft, f->tensor->formula.nest, f->tensor->formula.nest->body, loops);
            } else {
                const reference read = reference_to(a, writer_stored(w, f->tensor), loops);
                operand = draft_read(a, draft, read.value, read.subscripts);
            }

            /* A test of a sparse array's entries stays a factor, so that it is made once for each. */
            if (!divisors && operand->kind == EXPR_WHEN && f->tensor->sparse_axes && f->tensor->rank < t->index_count)
                tested = tested ? expr_binary(a, EXPR_MULTIPLY, tested, operand) : operand;
            else
                product = divisors ? algebra_divide(a, product, operand) : algebra_multiply(a, product, operand);
        }
    return tested ? expr_binary(a, EXPR_MULTIPLY, tested, product) : product;
}

static void add_nest(series *s, const nest *draft, const uint8_t *left_loops, const expr *body)
{
    arena *scratch = s->writer->graph->arena;
    nest *n = draft_finish(s->writer->kept, draft, reference_to(scratch, s->result, left_loops), body, 0, NULL);
    assert(n);
    *ARENA_PUSH(scratch, s->nests, s->count) = n;
}

static void count_up(uint8_t *numbers, int count)
{
    for (int k = 0; k < count; k++)
        numbers[k] = (uint8_t)k;
}

static void add_term(series *s, const term *t)
{
    uint8_t same[TERM_MAX_INDICES];
    count_up(same, TERM_MAX_INDICES);
    nest *draft = start_draft(s, t->indices, t->index_count);
    add_nest(s, draft, t->axis, term_expr(s->writer, draft, t, same));
}

static const expr *added(arena *a, const expr *sum, writer *w, nest *draft, term t)
{
    uint8_t loop_of[TERM_MAX_INDICES];
    for (int axis = 0; axis < t.rank; axis++)
        loop_of[t.axis[axis]] = (uint8_t)axis;
    if (!sum)
        return term_expr(w, draft, &t, loop_of);
    const expr_kind sign = t.coefficient < 0 ? EXPR_SUBTRACT : EXPR_ADD;
    t.coefficient = fabs(t.coefficient);
    return expr_binary(a, sign, sum, term_expr(w, draft, &t, loop_of));
}

/* The terms that neither sum nor are diagonal, in few nests. */
static void add_maps(series *s, const polynomial *p)
{
    arena *scratch = s->writer->graph->arena;
    uint8_t axes[ARRAY_MAX_RANK];
    count_up(axes, ARRAY_MAX_RANK);
    for (int k = 0; k < p->count;) {
        nest *draft = start_draft(s, s->tensor->axes, s->tensor->rank);
        const expr *sum = NULL;
        for (; k < p->count && draft->reference_count < MAX_REFERENCES; k++)
            if (!term_sums(&p->terms[k]) && !term_is_diagonal(&p->terms[k]))
                sum = added(scratch, sum, s->writer, draft, p->terms[k]);
        if (sum)
            add_nest(s, draft, axes, sum);
    }
    if (!s->count && !s->base)
        add_nest(s, start_draft(s, s->tensor->axes, s->tensor->rank), axes, expr_number(scratch, 0));
}

static void finish_series(series *s)
{
    for (int k = 0; k < s->count; k++) {
        nest *n = s->nests[k];
        n->base = s->base;
        n->accumulates = s->base != NULL;
        if (k < s->count - 1)
            n->references[0].value = builder_new_value(&s->writer->builder, s->result->value->array);
        s->base = n->references[0].value;
        writer_add(s->writer, s->tensor->level, (statement){.kind = STATEMENT_NEST, .nest = n});
    }
}

static const expr *factor_expr(writer *w, nest *draft, const factor *f, const uint8_t *loop_of)
{
    return term_expr(w, draft, &(term){1, .factor_count = 1, .factors = f}, loop_of);
}

/* A new array over these loops of the draft, which holds the body summed over its other loops. */
static const expr *stored_part(series *s, nest *draft, const char *stem, loop_set loops, const expr *body)
{
    writer *w = s->writer;
    const int rank = __builtin_popcount(loops);
    affine *subscripts = draft_lone_subscripts(w->kept, loops);

    /* A masked copy keeps its operand's layout, since a transposition costs more than the product. */
    const expr *copied = body->kind == EXPR_WHEN ? body->operand[1] : body;
    const reference *model = copied->kind == EXPR_READ ? &draft->references[copied->reference] : NULL;
    if (model && model->value->array->rank == rank && reference_loops(model) == loops)
        subscripts = ARENA_COPY(w->kept, model->subscripts, rank);

    loop axes[NEST_MAX_LOOPS];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = draft->loops[__builtin_ctz(affine_loops(&subscripts[axis]))];
    const reference left = {writer_new_array(w, stem, rank, axes, s->tensor->type), subscripts};
    nest *n = draft_finish(w->kept, draft, left, body, 0, NULL);
    writer_add(w, s->tensor->level, (statement){.kind = STATEMENT_NEST, .nest = n});
    return draft_read(w->kept, draft, left.value, left.subscripts);
}

/* Where a sparse operand had no entries, its partial product has dense zeros, which must stay 0 beside an infinite
 * input. A contraction stays plain, and reads a copy of the other factor without the rows that no entry reaches. */
static void add_guarded_product(series *s, const recipe *r)
{
    writer *w = s->writer;
    arena *a = w->graph->arena;
    const term *t = r->steps.terms;
    uint8_t same[TERM_MAX_INDICES];
    count_up(same, TERM_MAX_INDICES);
    nest *draft = start_draft(s, t->indices, t->index_count);

    const bool is_large = (factor_indices(&t->factors[0]) & ~factor_indices(&t->factors[1])) &&
                          (factor_indices(&t->factors[1]) & ~factor_indices(&t->factors[0]));
    const expr *plain[] = {factor_expr(w, draft, &t->factors[0], same), factor_expr(w, draft, &t->factors[1], same)};
    const expr *guarded[] = {plain[0], plain[1]};
    for (int k = 0; k < 2; k++) {
        const factor *other = &t->factors[1 - k];
        if (!r->filled[k])
            continue;

        const loop_set rows = (loop_set)factor_indices_on(&t->factors[k], r->filled[k]);
        const expr *test =
            is_large ? stored_part(s, draft, "reached", rows, expr_unary(a, EXPR_ABS, plain[k])) : plain[k];
        guarded[1 - k] = expr_binary(a, EXPR_WHEN, test, plain[1 - k]);
        if (is_large)
            guarded[1 - k] = stored_part(s, draft, "kept", (loop_set)factor_indices(other), guarded[1 - k]);
    }
    add_nest(s, draft, t->axis, expr_binary(a, EXPR_MULTIPLY, guarded[0], guarded[1]));
}

static bool is_guarded(const tensor *product)
{
    return product->recipe->filled[0] || product->recipe->filled[1];
}

static bool is_call(const tensor *product)
{
    return product->recipe->steps.terms->factors[0].tensor->kind == TENSOR_INVERSE;
}

static void write_product(writer *w, const tensor *t, const storage *result)
{
    series s = {.writer = w, .tensor = t, .result = result};
    if (is_call(t)) {
        write_call(w, t, result);
        return;
    }
    if (is_guarded(t))
        add_guarded_product(&s, t->recipe);
    else
        add_term(&s, t->recipe->steps.terms);
    finish_series(&s);
}

/* The product that a step reads whole, if that is not written yet and belongs at the sum's level. */
static const tensor *unwritten_product(const writer *w, const tensor *sum, const term *step)
{
    const tensor *t = step->factor_count ? step->factors[0].tensor : NULL;
    return t && t->kind == TENSOR_PRODUCT && !w->stored[t->id] && t->level == sum->level &&
                   t->rank == step->index_count && factor_indices(step->factors) == first_bits(t->rank)
               ? t
               : NULL;
}

/* A product that nothing else needs is computed in the sum's own nests, unless its coefficient would then be applied
 * at every point of a contraction. */
static term opened(const writer *w, const tensor *sum, const term *step)
{
    const tensor *t = unwritten_product(w, sum, step);
    term inner;
    if (!t || t->holds > 1 || is_call(t) || is_guarded(t) ||
        (term_sums(t->recipe->steps.terms) && fabs(step->coefficient) != 1))
        return *step;
    return term_substitute(w->graph->arena, step, 0, t->recipe->steps.terms, &inner) ? inner : *step;
}

/* An earlier value of the array, as it is: the nests can add to that in place. */
static bool is_base(const series *s, const term *t)
{
    const value *read = t->factor_count == 1 ? t->factors[0].tensor->value : NULL;
    return read && writer_stored(s->writer, t->factors[0].tensor)->value == read &&
           read->array == s->result->value->array && t->coefficient == 1 && !term_is_diagonal(t) &&
           memcmp(t->axis, t->factors[0].index, (size_t)t->rank) == 0;
}

/* If the sum is just a product, makes its array the product's too. */
static bool write_as_product(writer *w, const tensor *sum, const storage *result)
{
    const term *step = sum->recipe->steps.terms;
    const tensor *t = sum->recipe->steps.count == 1 ? unwritten_product(w, sum, step) : NULL;
    if (!t || step->coefficient != 1 || term_is_diagonal(step) || (t->holds == 1 && !is_call(t) && !is_guarded(t)))
        return false;
    storage *shared = w->stored[t->id] = ARENA_NEW(w->graph->arena, storage, 1);
    shared->value = result->value;
    for (int axis = 0; axis < t->rank; axis++)
        shared->place[axis] = (uint8_t)__builtin_ctz(term_axes_of(step, step->factors[0].index[axis]));
    write_product(w, t, shared);
    return true;
}

/* Contractions come first, so that fusion can finish them with the maps. */
static void write_sum(writer *w, const tensor *t, const storage *result)
{
    if (write_as_product(w, t, result))
        return;
    series s = {.writer = w, .tensor = t, .result = result};
    const polynomial *steps = &t->recipe->steps;
    polynomial p = {0, ARENA_NEW(w->graph->arena, term, steps->count)};
    for (int k = 0; k < steps->count; k++)
        if (!s.base && steps->count > 1 && is_base(&s, &steps->terms[k]))
            s.base = steps->terms[k].factors[0].tensor->value;
        else
            p.terms[p.count++] = opened(w, t, &steps->terms[k]);
    for (int k = 0; k < p.count; k++)
        if (term_sums(&p.terms[k]) && !term_is_diagonal(&p.terms[k]))
            add_term(&s, &p.terms[k]);
    add_maps(&s, &p);
    for (int k = 0; k < p.count; k++)
        if (term_is_diagonal(&p.terms[k]))
            add_term(&s, &p.terms[k]);
    finish_series(&s);
}

static void write_checked_sum(writer *w, const tensor *t, const storage *result)
{
    arena *scratch = w->graph->arena;
    storage unchecked = *result, magnitude = *result;
    unchecked.value = writer_new_array(w, arena_format(scratch, "%s_unchecked", t->name), t->rank, t->axes, t->type);
    magnitude.value = writer_new_array(w, arena_format(scratch, "%s_magnitude", t->name), t->rank, t->axes, t->type);

    series s = {.writer = w, .tensor = t, .result = &magnitude};
    uint8_t same[TERM_MAX_INDICES];
    count_up(same, TERM_MAX_INDICES);
    FOR_EACH_TERM (step, &t->recipe->steps) {
        nest *draft = start_draft(&s, step->indices, step->index_count);
        add_nest(&s, draft, step->axis, expr_unary(scratch, EXPR_ABS, term_expr(w, draft, step, same)));
    }
    finish_series(&s);

    write_sum(w, t, &unchecked);
    write_check(w, t, unchecked.value, magnitude.value, result->value);
}

/* A short product is named after its factors, as X_C_D, and anything else after the statement that it is part of. */
static const char *stem_of(const writer *w, const tensor *t)
{
    text name = {.arena = w->graph->arena};
    if (t->kind == TENSOR_ARRAY || t->definition->terms->factor_count > MAX_NAMED_FACTORS)
        return arena_format(name.arena, "%s_part", t->name);
    const term *product = t->definition->terms;
    for (int f = 0; f < product->factor_count; f++) {
        const tensor *of = product->factors[f].tensor;
        const char *own = of->kind == TENSOR_INVERSE ? "inv" : of->name;
        text_add(&name, "%s%.16s", f ? "_" : "", own ? own : "f");
    }
    if (product->factor_count == 1)
        text_add(&name, "_%s", term_sums(product) ? "total" : "values");
    return text_string(&name);
}

static void write_statement(writer *w, const tensor *t)
{
    statement s = *t->recipe->statement;
    if (s.kind == STATEMENT_REPETITION) {
        s.repetition = ARENA_COPY(w->kept, s.repetition, 1);
        s.repetition->body = t->inner->body;
    }
    writer_add(w, t->level, s);
}

static void write_placing(writer *w, const tensor *t)
{
    arena *scratch = w->graph->arena;
    const nest *written = t->recipe->placing;
    const factor *f = t->recipe->steps.terms->factors;
    nest *draft = draft_of_nest(scratch, written);
    const reference read = reference_to(scratch, writer_stored(w, f->tensor), f->index);
    const expr *body = draft_read(scratch, draft, read.value, read.subscripts);
    nest *n = draft_finish(w->kept, draft, written->references[0], body, 0, NULL);
    n->base = written->base;
    n->accumulates = written->accumulates;
    writer_add(w, t->level, (statement){.kind = STATEMENT_NEST, .nest = n});
}

/* A sum that is only another array, and that nothing needs under its own name, is not copied. */
static bool store_as_view(writer *w, const tensor *t)
{
    uint8_t place[ARRAY_MAX_RANK];
    const polynomial *steps = &t->recipe->steps;
    const tensor *read = steps->count == 1 && !t->recipe->placing && steps->terms->coefficient == 1
                             ? term_as_permutation(steps->terms, place)
                             : NULL;
    if (t->kind != TENSOR_ARRAY || t->is_output || t->is_in_formula || w->is_named[t->id] || !read ||
        read->kind == TENSOR_FORMULA || unwritten_product(w, t, steps->terms))
        return false;
    const storage *source = writer_stored(w, read);
    storage *view = writer_place(w, t, source->value);
    for (int axis = 0; axis < t->rank; axis++)
        view->place[axis] = source->place[place[axis]];
    return true;
}

/* A product is declared with the symmetry that its factors give it, which its one nest may not show. */
static const value *new_temporary(writer *w, const tensor *t)
{
    value *v = writer_new_array(w, stem_of(w, t), t->rank, t->axes, t->type);
    const symmetry *s = t->kind == TENSOR_PRODUCT ? mirrors_of_product(w->kept, t->definition->terms, v->array) : NULL;
    if (s) {
        array *declared = ARENA_COPY(w->kept, v->array, 1);
        declared->symmetry = s;
        *v = (value){.array = declared, .id = v->id, .symmetric = true};
    }
    return v;
}

const storage *writer_stored(writer *w, const tensor *t)
{
    if (w->stored[t->id] || store_as_view(w, t))
        return w->stored[t->id];
    const recipe *r = t->recipe;
    if (r->statement || r->placing) {
        writer_place(w, t, t->value);
        (r->placing ? write_placing : write_statement)(w, t);
    } else if (r->need_count && r->needs[0]->kind == TENSOR_EIGH) {
        write_eigh(w, r->needs[0]);
    } else if (t->value && !t->definition) {
        writer_place(w, t, t->value);
    } else {
        const value *v = t->value ? t->value : new_temporary(w, t);
        const storage *result = writer_place(w, t, v);
        if (t->kind == TENSOR_PRODUCT)
            write_product(w, t, result);
        else if (t->numerics.is_checked && t->definition != t->written_definition && r->steps.count > 1)
            write_checked_sum(w, t, result);
        else
            write_sum(w, t, result);
    }
    return w->stored[t->id];
}

program *write_program(graph *g, arena *kept)
{
    const program *p = g->program;
    writer w = {g, kept, builder_start(kept, p), ARENA_NEW(g->arena, storage *, g->tensor_count + 1),
                ARENA_NEW(g->arena, bool, g->tensor_count + 1)};
    w.builder.names.arena = g->arena;
    for (int k = 0; k < g->listed_count; k++) {
        const recipe *r = g->listed[k]->recipe;
        for (int need = 0; g->listed[k]->holds && (r->statement || r->placing) && need < r->need_count; need++)
            w.is_named[r->needs[need]->id] = true;
    }
    for (int k = 0; k < g->listed_count; k++)
        if (g->listed[k]->holds && (g->listed[k]->value || g->listed[k]->kind == TENSOR_STATEMENT))
            writer_stored(&w, g->listed[k]);
    w.builder.program->body = g->top.body;
    return w.builder.program;
}
