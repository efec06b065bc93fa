#include "hbl/word_graph.h"

#include "loopnest/operations.h"
#include "support/affine_nest.h"

#include <assert.h>
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

/* What an element holds if it is no word. */
enum { NOTHING = -1, CONSTANT = -2 };

typedef struct {
    arena *arena;
    const program *program;
    bool splits_terms;
    word_graph graph;
    int **contents;   /* by value */
    int ***histories; /* by `inside` value and pass */
    double *indices;  /* by value; NaN unless it is the index of a block */
    int statement;
    int64_t pass;
} builder;

static int *filled(arena *a, const array *of, const int *from)
{
    int *elements = ARENA_NEW(a, int, array_elements(of));
    for (int64_t e = 0; e < array_elements(of); e++)
        elements[e] = from ? from[e] : NOTHING;
    return elements;
}

static int add_word(builder *b, const array *of, bool is_input)
{
    *ARENA_PUSH(b->arena, b->graph.words, b->graph.word_count) =
        (graph_word){.input = is_input ? of : NULL, .bytes = dtype_bytes(of->type)};
    return b->graph.word_count - 1;
}

static void add_step(builder *b, graph_step step)
{
    step.operands = ARENA_COPY(b->arena, step.operands, step.operand_count);
    step.statement = b->statement;
    step.pass = b->pass;
    *ARENA_PUSH(b->arena, b->graph.steps, b->graph.step_count) = step;
}

typedef struct {
    const builder *builder;
    const nest *nest;
    const int64_t *point;
    int read_count;
    int reads[NEST_MAX_REFERENCES]; /* of words */
} iteration;

/* NaN unless only indices and numbers decide it. */
static double number_of(const iteration *it, const expr *e)
{
    if (e->kind == EXPR_NUMBER)
        return e->number;
    if (e->kind == EXPR_READ)
        return it->builder->indices[it->nest->references[e->reference].value->id];
    if (e->kind == EXPR_INDEX) {
        int64_t sum = e->index->constant;
        for (int l = 0; l < it->nest->loop_count; l++)
            sum += e->index->coefficient[l] * it->point[l];
        return (double)sum;
    }

    const double x = number_of(it, e->operand[0]), y = e->operand[1] ? number_of(it, e->operand[1]) : 0;
    if (isnan(x) || isnan(y))
        return NAN;
    const struct {
        expr_kind kind;
        double result;
    } results[] = {{EXPR_F64, x},         {EXPR_ADD, x + y},           {EXPR_SUBTRACT, x - y}, {EXPR_MULTIPLY, x * y},
                   {EXPR_LESS, x < y},    {EXPR_LESS_EQUAL, x <= y},   {EXPR_EQUAL, x == y},   {EXPR_NOT_EQUAL, x != y},
                   {EXPR_GREATER, x > y}, {EXPR_GREATER_EQUAL, x >= y}};
    for (size_t k = 0; k < sizeof results / sizeof *results; k++)
        if (results[k].kind == e->kind)
            return results[k].result;
    return NAN;
}

static int word_at(const iteration *it, int r)
{
    const int64_t place = support_element(it->nest, r, it->point);
    const int *contents = it->builder->contents[it->nest->references[r].value->id];
    return place < 0 || !contents ? NOTHING : contents[place];
}

static bool is_test(const expr *e)
{
    return expr_has(e->kind, OP_COMPARISON) ||
           (e->kind == EXPR_MULTIPLY && is_test(e->operand[0]) && is_test(e->operand[1]));
}

/* Lists its reads, and gives false if a test of indices makes it 0. */
static bool visit(iteration *it, const expr *e)
{
    if (is_test(e) && number_of(it, e) == 0)
        return false;
    if (e->kind == EXPR_READ && word_at(it, e->reference) >= 0) {
        int k = 0;
        while (k < it->read_count && it->reads[k] != word_at(it, e->reference))
            k++;
        it->reads[k] = word_at(it, e->reference);
        it->read_count += k == it->read_count;
    }
    if (!expr_operand_count(e->kind))
        return true;

    const bool first = visit(it, e->operand[0]);
    if (e->kind == EXPR_WHEN)
        return first && visit(it, e->operand[1]);
    const bool second = e->operand[1] && visit(it, e->operand[1]);
    if (e->kind == EXPR_MULTIPLY)
        return first && second;
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT)
        return first || second;
    return first || (e->kind != EXPR_NEGATE && e->kind != EXPR_DIVIDE && e->kind != EXPR_F32 && e->kind != EXPR_F64);
}

/* For an extreme, the second half of a test only gives the identity. */
static const expr *body_of(const nest *n)
{
    const expr *e = n->body;
    const bool is_tested = n->reduce != REDUCE_SUM && e->kind == EXPR_ADD && e->operand[0]->kind == EXPR_WHEN &&
                           e->operand[1]->kind == EXPR_WHEN && e->operand[1]->operand[1]->kind == EXPR_NUMBER;
    return is_tested ? e->operand[0] : e;
}

static bool is_copy(const iteration *it, const int *terms, int64_t place, int *reference)
{
    const expr *e = body_of(it->nest);
    while (e->kind == EXPR_WHEN && !isnan(number_of(it, e->operand[0])))
        e = e->operand[1];
    *reference = e->reference;
    return e->kind == EXPR_READ && terms[place] == 1 && !(it->nest->accumulates && it->nest->base) &&
           it->builder->contents[it->nest->references[e->reference].value->id] &&
           it->nest->references[e->reference].value->array->type == it->nest->references[0].value->array->type;
}

static void clear_named(builder *b, const nest *n, int *result)
{
    nest *left = nest_copy(b->arena, n);
    const loop_set own = reference_loops(&n->references[0]);
    left->constraint_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~own))
            left->constraints[left->constraint_count++] = n->constraints[c];
    for (int l = 0; l < n->loop_count; l++)
        left->loops[l].extent = own & LOOP_BIT(l) ? n->loops[l].extent : 1;

    const int64_t **points;
    for (int count = support_domain_points(b->arena, left, &points), p = 0; p < count; p++)
        if (support_element(left, 0, points[p]) >= 0)
            result[support_element(left, 0, points[p])] = NOTHING;
}

static void add_iteration(builder *b, iteration *it, int *element, bool *is_started)
{
    if (!it->read_count && *element < 0) {
        *element = CONSTANT;
        return;
    }
    if (!*is_started) {
        int start = *element;
        *element = add_word(b, it->nest->references[0].value->array, false);
        if (start >= 0)
            add_step(b, (graph_step){.target = *element, .operand_count = 1, .operands = &start});
        *is_started = true;
    }
    const int each = b->splits_terms || !it->read_count ? 1 : it->read_count;
    for (int k = 0; k < it->read_count; k += each)
        add_step(b, (graph_step){*element, each, it->reads + k, .nest = it->nest, .point = it->point});
}

static void add_nest(builder *b, const nest *n)
{
    const value *made = n->references[0].value;
    int *result = filled(b->arena, made->array, n->base ? b->contents[n->base->id] : NULL);
    if (n->base && !n->accumulates)
        clear_named(b, n, result);

    const int64_t **points;
    const int count = support_domain_points(b->arena, n, &points);
    int *terms = ARENA_NEW(b->arena, int, array_elements(made->array));
    bool *is_started = ARENA_NEW(b->arena, bool, array_elements(made->array));
    for (int p = 0; p < count; p++)
        if (support_element(n, 0, points[p]) >= 0)
            terms[support_element(n, 0, points[p])]++;

    for (int p = 0; p < count; p++) {
        iteration it = {b, n, points[p], 0, {0}};
        const int64_t place = support_element(n, 0, points[p]);
        int copied;
        if (place < 0 || (!visit(&it, body_of(n)) && (n->reduce == REDUCE_SUM || body_of(n) != n->body)))
            continue;
        if (is_copy(&it, terms, place, &copied))
            result[place] = word_at(&it, copied);
        else
            add_iteration(b, &it, &result[place], &is_started[place]);
    }
    b->contents[made->id] = result;
}

/* The place in the whole array of an element of the window, or -1. */
static int64_t place_in_whole(const builder *b, const call *c, const array *window, int64_t element)
{
    const array *whole = c->arguments[0].value->array;
    const int first_index = c->kind == CALL_WRITE_WINDOW ? 2 : 1;
    int64_t place = 0, stride = 1;
    for (int axis = window->rank - 1; axis >= 0; element /= window->shape[axis], stride *= whole->shape[axis--]) {
        int64_t at = (element % window->shape[axis]) + c->corner[axis].constant;
        for (int k = first_index; k < c->argument_count; k++)
            at += c->corner[axis].coefficient[k - first_index] * (int64_t)b->indices[c->arguments[k].value->id];
        if (at < 0 || at >= whole->shape[axis])
            return -1;
        place += at * stride;
    }
    return place;
}

static void move_window(builder *b, const call *c)
{
    const bool writes = c->kind == CALL_WRITE_WINDOW;
    cr_assert(writes || c->kind == CALL_READ_WINDOW);
    const value *made = c->results[0].value, *window = writes ? c->arguments[1].value : made;
    const int *whole = b->contents[c->arguments[0].value->id];
    int *result = filled(b->arena, made->array, writes ? whole : NULL);
    for (int64_t e = 0; e < array_elements(window->array); e++) {
        const int64_t place = place_in_whole(b, c, window->array, e);
        if (place >= 0 && writes)
            result[place] = b->contents[window->id][e];
        else if (place >= 0)
            result[e] = whole[place];
    }
    b->contents[made->id] = result;
}

static void add_block(builder *b, const block *body);

static void add_passes(builder *b, const repetition *r)
{
    int **carried = ARENA_NEW(b->arena, int *, r->carried_count);
    for (int k = 0; k < r->carried_count; k++) {
        const carried_value *c = &r->carried[k];
        carried[k] = c->initial ? b->contents[c->initial->id] : filled(b->arena, c->inside->array, NULL);
        b->histories[c->inside->id] = ARENA_NEW(b->arena, int *, r->passes);
    }

    const int first_statement = b->statement;
    for (int64_t pass = 0; pass < r->passes; pass++) {
        const int64_t index = r->reverses ? r->passes - 1 - pass : pass;
        b->pass = pass;
        b->statement = first_statement;
        if (r->index)
            b->indices[r->index->id] = (double)index;
        for (int k = 0; k < r->carried_count; k++)
            b->histories[r->carried[k].inside->id][pass] = b->contents[r->carried[k].inside->id] = carried[k];
        for (int k = 0; k < r->restored_count; k++)
            b->contents[r->restored[k].value->id] = b->histories[r->restored[k].was->id][index];
        add_block(b, &r->body);
        for (int k = 0; k < r->carried_count; k++)
            carried[k] = b->contents[r->carried[k].next->id];
    }
    for (int k = 0; k < r->carried_count; k++)
        b->contents[r->carried[k].final->id] = carried[k];
}

static void add_block(builder *b, const block *body)
{
    for (const statement *s = body->statements; s != body->statements + body->count; s++, b->statement++)
        if (s->kind == STATEMENT_NEST)
            add_nest(b, s->nest);
        else if (s->kind == STATEMENT_CALL)
            move_window(b, s->call);
        else if (s->kind == STATEMENT_REPETITION)
            add_passes(b, s->repetition);
}

static void mark_outputs(builder *b)
{
    for (int k = 0; k < b->program->output_count; k++) {
        const array *of = b->program->outputs[k]->array;
        for (int64_t e = 0; e < array_elements(of); e++) {
            int word = b->contents[b->program->outputs[k]->id][e];
            const array *input = word >= 0 && b->graph.words ? b->graph.words[word].input : NULL;
            if (word == NOTHING || (input && strcmp(input->name, of->name) == 0))
                continue;
            if (input) { /* it must pass through fast memory */
                const int copy = add_word(b, of, false);
                add_step(b, (graph_step){.target = copy, .operand_count = 1, .operands = &word});
                word = copy;
            }
            assert(word == CONSTANT || b->graph.words);
            if (word == CONSTANT || b->graph.words[word].is_output)
                b->graph.extra_bytes += dtype_bytes(of->type);
            else
                b->graph.words[word].is_output = true;
        }
    }
}

/* A sum that only goes on into another is one with it, so that their terms may come in any order. */
static void join_sums(arena *a, word_graph *g)
{
    int *uses = ARENA_NEW(a, int, g->word_count), *joined = ARENA_NEW(a, int, g->word_count);
    for (const graph_step *s = g->steps; s != g->steps + g->step_count; s++)
        for (int k = 0; k < s->operand_count; k++)
            uses[s->operands[k]]++;
    for (int w = 0; w < g->word_count; w++)
        joined[w] = w;

    int count = 0;
    for (graph_step *s = g->steps, *end = s + g->step_count; s != end; s++) {
        const int start = s->operands[0];
        if (!s->nest && uses[start] == 1 && !g->words[start].input && !g->words[joined[start]].is_output) {
            joined[s->target] = joined[start];
            g->words[joined[start]].is_output = g->words[s->target].is_output;
            g->words[s->target].is_output = false;
            continue;
        }
        s->target = joined[s->target];
        for (int k = 0; k < s->operand_count; k++)
            s->operands[k] = joined[s->operands[k]];
        g->words[s->target].step_count++;
        g->steps[count++] = *s;
    }
    g->step_count = count;
}

word_graph word_graph_of(arena *a, const program *p, bool splits_terms)
{
    builder b = {.arena = a,
                 .program = p,
                 .splits_terms = splits_terms,
                 .contents = ARENA_NEW(a, int *, p->value_count),
                 .histories = ARENA_NEW(a, int **, p->value_count),
                 .indices = ARENA_NEW(a, double, p->value_count)};
    for (int v = 0; v < p->value_count; v++)
        b.indices[v] = NAN;
    for (int k = 0; k < p->input_count; k++) {
        const value *v = p->inputs[k].value;
        b.contents[v->id] = filled(a, v->array, NULL);
        for (int64_t e = 0; e < array_elements(v->array); e++)
            b.contents[v->id][e] = add_word(&b, v->array, true);
    }
    add_block(&b, &p->body);
    mark_outputs(&b);
    join_sums(a, &b.graph);
    return b.graph;
}

int64_t word_graph_compulsory_bytes(arena *a, const word_graph *g)
{
    bool *is_read = ARENA_NEW(a, bool, g->word_count);
    for (const graph_step *s = g->steps; s != g->steps + g->step_count; s++)
        for (int k = 0; k < s->operand_count; k++)
            is_read[s->operands[k]] = true;
    int64_t bytes = g->extra_bytes;
    for (int w = 0; w < g->word_count; w++)
        bytes += g->words[w].is_output || (g->words[w].input && is_read[w]) ? g->words[w].bytes : 0;
    return bytes;
}
