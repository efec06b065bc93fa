#include "loopnest/c/statement_nest.h"

#include "loopnest/c/accesses.h"

#include <math.h>
#include <string.h>

enum { MAX_OPERATIONS = 1500 };

typedef struct {
    arena *arena;
    storage_table *table;
    const item_order *order;
    const c_statement *statement; /* whose expression this is: the nest's own, or one that is inlined */
    const frame *frame;
    int *operations;
    const char **obstacle;
} builder;

static const expr *convert(builder b, const c_node *n);

static const expr *give_up(builder b, const char *obstacle)
{
    *b.obstacle = *b.obstacle ? *b.obstacle : obstacle;
    return expr_number(b.arena, 0);
}

static const expr *binary(builder b, expr_kind kind, const expr *left, const expr *right)
{
    return expr_binary(b.arena, kind, left, right);
}

static bool is_zero(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number == 0;
}

static const expr *truth(builder b, const expr *e)
{
    return e->kind >= EXPR_LESS ? e : binary(b, EXPR_NOT_EQUAL, e, expr_number(b.arena, 0));
}

static const expr *falsity(builder b, const expr *e)
{
    return binary(b, EXPR_EQUAL, e, expr_number(b.arena, 0));
}

/* Exact even where the value that is not chosen is NaN. */
static const expr *choice(builder b, const expr *test, const expr *then, const expr *otherwise)
{
    const expr *first = binary(b, EXPR_WHEN, test, then), *second = binary(b, EXPR_WHEN, falsity(b, test), otherwise);
    return is_zero(otherwise) ? first : is_zero(then) ? second : binary(b, EXPR_ADD, first, second);
}

static const expr *read(builder b, const c_node *n)
{
    const scop *s = b.table->scop;
    const c_access *x = scop_access(s, b.statement, n, false);
    x = x ? x : scop_access(s, b.statement, n, true);
    if (!x || !x->subscripts)
        return give_up(b, "a subscript needs a division or a choice");
    if (x->variable->symbol->type.kind == C_TYPE_INTEGER && (x->variable->rank || x->variable->is_written))
        return give_up(b, "it reads integers, and kernels compute in float and double");
    const storage *of = c_storage_of(b.table, b.order, x);
    if (b.table->for_running && of->scratch && of->scratch->inlined) {
        b.statement = of->scratch->inlined;
        return convert(b, b.statement->value);
    }
    nest *made = b.frame->nest;
    if (made->reference_count == NEST_MAX_REFERENCES)
        return give_up(b, "it is too long");
    made->references[made->reference_count] = c_reference(b.arena, of, b.frame, x->subscripts);
    return expr_read(b.arena, made->reference_count++);
}

static const expr *index_of(builder b, const c_node *n)
{
    const c_statement *st = b.statement;
    isl_pw_aff *function = c_index((c_place){b.table->scop, st->depth ? st->loops[st->depth - 1] : NULL, NULL}, n);
    affine form;
    if (!function || !c_affine_of(function, &form))
        return NULL;
    interval range;
    if (n->is_unsigned && (!c_range(st->domain, &form, &range) || range.low < 0))
        return give_up(b, "an unsigned number wraps around");
    form = c_frame_form(b.frame, &form);
    return affine_loops(&form) ? expr_index(b.arena, &form) : expr_number(b.arena, (double)form.constant);
}

/* fmax and fmin pass over a NaN, where max and min pass it on. `all_nan` gets NaN if every operand is, and else 0. */
static const expr *extreme_of_numbers(builder b, const c_node *n, const char *name, const expr **all_nan)
{
    const expr_kind kind = name[2] == 'a' ? EXPR_MAX : EXPR_MIN;
    if (n->kind == C_CALL && n->count && strcmp(c_pure_function(b.arena, n), name) == 0) {
        const expr *first = extreme_of_numbers(b, n->children[0], name, all_nan);
        return n->count == 1 ? first : binary(b, kind, first, extreme_of_numbers(b, n->children[1], name, all_nan));
    }
    const expr *e = convert(b, n);
    if (e->kind == EXPR_NUMBER) {
        *all_nan = expr_number(b.arena, 0);
        return e;
    }
    if (!*all_nan || !is_zero(*all_nan))
        *all_nan = binary(b, EXPR_WHEN, binary(b, EXPR_NOT_EQUAL, e, e), *all_nan ? *all_nan : e);
    return choice(b, binary(b, EXPR_EQUAL, e, e), e, expr_number(b.arena, kind == EXPR_MAX ? -INFINITY : INFINITY));
}

/* With one operand it is the term of a reduction, which a NaN leaves as it is. */
static const expr *extreme(builder b, const c_node *n, const char *name)
{
    const expr *all_nan = NULL, *e = extreme_of_numbers(b, n, name, &all_nan);
    return n->count == 1 || is_zero(all_nan) ? e : binary(b, EXPR_ADD, e, all_nan);
}

static const expr *call_of(builder b, const c_node *n)
{
    static const struct {
        const char *name;
        expr_kind kind;
    } functions[] = {{"fabs", EXPR_ABS},  {"sqrt", EXPR_SQRT}, {"exp", EXPR_EXP}, {"log", EXPR_LOG},
                     {"tanh", EXPR_TANH}, {"sin", EXPR_SIN},   {"cos", EXPR_COS}};
    const char *name = c_pure_function(b.arena, n);
    for (size_t k = 0; k < sizeof functions / sizeof *functions; k++)
        if (strcmp(name, functions[k].name) == 0 && n->count == 1)
            return expr_unary(b.arena, functions[k].kind, convert(b, n->children[0]));
    if ((strcmp(name, "fmax") == 0 || strcmp(name, "fmin") == 0) && n->count)
        return extreme(b, n, name);
    if (strcmp(name, "inf") == 0 || strcmp(name, "huge_val") == 0)
        return expr_number(b.arena, INFINITY);
    const bool is_power = strcmp(name, "pow") == 0 && n->count == 2;
    if (!is_power && (strcmp(name, "fma") != 0 || n->count != 3))
        return give_up(b, arena_format(b.arena, "kernels have no %s", name));
    const expr *first = convert(b, n->children[0]);
    const expr *pair = binary(b, is_power ? EXPR_POWER : EXPR_MULTIPLY, first, convert(b, n->children[1]));
    return is_power ? pair : binary(b, EXPR_ADD, pair, convert(b, n->children[2]));
}

static bool has_kind(const expr *e, expr_kind kind)
{
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (has_kind(e->operand[k], kind))
            return true;
    return e->kind == kind;
}

static const expr *operation(builder b, const c_node *n)
{
    static const struct {
        const char *text;
        expr_kind kind;
    } signs[] = {{"+", EXPR_ADD},     {"-", EXPR_SUBTRACT},    {"*", EXPR_MULTIPLY},       {"/", EXPR_DIVIDE},
                 {"<", EXPR_LESS},    {"<=", EXPR_LESS_EQUAL}, {"==", EXPR_EQUAL},         {"!=", EXPR_NOT_EQUAL},
                 {">", EXPR_GREATER}, {"&&", EXPR_WHEN},       {">=", EXPR_GREATER_EQUAL}, {"||", EXPR_MAX}};
    const bool is_integer = n->children[0]->type.kind == C_TYPE_INTEGER && n->children[1]->type.kind == C_TYPE_INTEGER;
    for (size_t k = 0; k < sizeof signs / sizeof *signs; k++) {
        const expr_kind kind = signs[k].kind;
        if (strcmp(signs[k].text, n->text) != 0 || (is_integer && (kind == EXPR_DIVIDE || n->is_unsigned)))
            continue;
        const expr *left = convert(b, n->children[0]), *right = convert(b, n->children[1]);
        const bool is_logical = kind == EXPR_WHEN || kind == EXPR_MAX;
        if (is_logical)
            return binary(b, kind, truth(b, left), truth(b, right));
        const expr *e = binary(b, kind, left, right);
        if (is_integer && c_node_compares(n) && has_kind(e, EXPR_INDEX) && has_kind(e, EXPR_READ))
            return give_up(b, "it compares an index with data, which may be what keeps it within an array");
        return e;
    }
    return give_up(b, arena_format(b.arena, "kernels have no integer %s", n->text));
}

/* As in `x - (float)x`, which is all rounding. */
static bool measures_rounding(builder b, const c_node *cast)
{
    const scop *s = b.table->scop;
    const c_access *x = scop_access(s, b.statement, cast->children[0], false);
    const c_access *first = s->accesses + b.statement->first_access;
    bool measures = false;
    for (const c_access *other = first; x && other < first + b.statement->access_count; other++)
        measures |= other != x && !other->writes && c_node_equal(other->node, x->node);
    return measures && cast->type.bytes < x->node->type.bytes;
}

static const expr *convert_node(builder b, const c_node *n)
{
    const expr *index = index_of(b, n);
    if (index)
        return index;
    if (n->kind == C_NUMBER)
        return expr_number(b.arena, n->real);
    if (n->kind == C_NAME || n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*"))
        return read(b, n);
    if (n->kind == C_CALL)
        return call_of(b, n);
    if (n->kind == C_BINARY)
        return operation(b, n);
    if (n->kind == C_CAST && measures_rounding(b, n))
        return give_up(b, "it uses a value both rounded and whole");
    const expr *first = convert(b, n->children[0]);
    if (n->kind == C_CONDITIONAL && first->kind == EXPR_NUMBER)
        return convert(b, n->children[first->number != 0 ? 1 : 2]);
    if (n->kind == C_CONDITIONAL) {
        const expr *then = convert(b, n->children[1]);
        return choice(b, first, then, convert(b, n->children[2]));
    }
    const bool widens = n->children[0]->type.kind == C_TYPE_INTEGER && n->type.bytes >= 4 && !n->type.is_unsigned;
    if (n->kind == C_CAST ? n->type.kind == C_TYPE_REAL || widens : *n->text == '+')
        return first;
    if (c_is(n, C_UNARY, "-") && !n->is_unsigned)
        return first->kind == EXPR_NUMBER ? expr_number(b.arena, -first->number)
                                          : expr_unary(b.arena, EXPR_NEGATE, first);
    return c_is(n, C_UNARY, "!") ? falsity(b, first) : give_up(b, "it computes with integers");
}

/* What is left of `room` once the expression is written out, or a negative number. */
static int room_after(const expr *e, int room)
{
    room--;
    for (int k = 0; k < expr_operand_count(e->kind) && room >= 0; k++)
        room = room_after(e->operand[k], room);
    return room;
}

/* A choice repeats its test, so nested ones grow fast. */
static const expr *convert(builder b, const c_node *n)
{
    if (*b.obstacle || ++*b.operations > MAX_OPERATIONS)
        return give_up(b, "it is too long");
    const expr *e = convert_node(b, n);
    return room_after(e, 2 * MAX_OPERATIONS) < 0 ? give_up(b, "it is too long") : e;
}

const char *c_nest_fill(storage_table *table, const item_order *o, const c_statement *st, const frame *f)
{
    arena *a = table->scop->arena;
    if (!st->value)
        return "it is not one assignment";
    if (st->target->type.kind != C_TYPE_REAL)
        return "it assigns integers, and kernels compute in float and double";
    const c_access *write = scop_access(table->scop, st, st->target, true);
    if (!write->subscripts)
        return "a subscript needs a division or a choice";
    nest *made = f->nest;
    made->name = write->variable->name;
    made->at = st->node->at;
    made->references = ARENA_NEW(a, reference, NEST_MAX_REFERENCES);
    made->references[made->reference_count++] = c_reference(a, c_storage_of(table, o, write), f, write->subscripts);
    /* A product or an extreme that takes one term for each element is clearer, and more exact, as an assignment. */
    const loop_set left = reference_loops(&made->references[0]);
    made->accumulates = st->term && (st->reduce == REDUCE_SUM || __builtin_popcount(left) < made->loop_count ||
                                     __builtin_popcount(left) > made->references[0].value->array->rank);
    made->reduce = made->accumulates ? st->reduce : REDUCE_SUM;
    const char *obstacle = NULL;
    made->body = convert((builder){a, table, o, st, f, &(int){0}, &obstacle}, made->accumulates ? st->term : st->value);
    return obstacle;
}
