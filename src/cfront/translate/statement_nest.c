#include "cfront/translate/statement_nest.h"

#include "cfront/scop/accesses.h"
#include "cfront/scop/symbols.h"
#include "cfront/simplify/passes.h"
#include "cfront/translate/integers.h"
#include "cfront/translate/precision.h"
#include "lang/print.h"
#include "loopnest/counting/region.h"
#include "loopnest/number.h"
#include "loopnest/operations.h"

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
    bool *needs_64_bits; /* some integer of the statement may not fit a double */
    bool is_subscript;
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

/* `e` after C converts it to the type of `like`. */
static const expr *as_type(builder b, const expr *e, const c_node *like)
{
    const bool is_float = like->type.kind == C_TYPE_REAL && like->type.bytes == sizeof(float);
    return is_float ? c_rounded(b.arena, b.frame->nest, e) : e;
}

static bool is_integer(const c_node *n)
{
    return n->type.kind == C_TYPE_INTEGER && !n->type.rank;
}

static c_range range_of(builder b, const c_node *n)
{
    return c_range_of(b.table->scop, b.statement, n);
}

/* An array of unsigned integers holds them as signed ones. */
static c_range stored_range(const c_type *type)
{
    return c_range_of_type(&(c_type){.element = "", .bytes = type->bytes});
}

static const expr *wrapped(builder b, const expr *e, c_range values, c_range to)
{
    e = c_wrapped(b.arena, e, values, to);
    return e ? e : give_up(b, "a wide integer may wrap around");
}

static const expr *truth(builder b, const expr *e);

static const expr *convert_to(builder b, const c_node *n, const c_node *like)
{
    const expr *e = convert(b, n);
    if (!is_integer(like) || *b.obstacle)
        return as_type(b, e, like);
    const c_range to = c_range_of_type(&like->type), ints = c_range_of_type(&c_int_type);
    if (to.high == 1)
        return truth(b, e);
    if (is_integer(n))
        return b.is_subscript && like->type.bytes == 8 ? e : wrapped(b, e, range_of(b, n), to);
    return c_range_is_within(to, ints) ? wrapped(b, c_real_as_int(b.arena, e), ints, to)
                                       : give_up(b, "a real becomes an integer that is wider than `int`");
}

static bool is_zero(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number == 0;
}

static const expr *truth(builder b, const expr *e)
{
    return expr_has(e->kind, OP_COMPARISON) ? e : binary(b, EXPR_NOT_EQUAL, e, expr_number(b.arena, 0));
}

static const expr *falsity(builder b, const expr *e)
{
    return binary(b, EXPR_EQUAL, e, expr_number(b.arena, 0));
}

static const char *obstacle_of(const c_access *x)
{
    if (!x || !x->is_indirect)
        return "a subscript needs a division or a choice";
    return x->writes ? "it writes at an indirect subscript" : "it reads at an indirect subscript";
}

/* A program copies the elements that it picks, so it would be slower than the loops. It serves for their adjoint. */
static bool takes_indirect(const storage_table *table, const c_access *x)
{
    return x->is_indirect && table->for_running && !table->replaces_loops && !x->variable->is_unbounded &&
           !x->variable->origin && (x->variable->symbol->type.rank > 1 || x->variable->rank == 1);
}

static loop_set loops_in(const nest *n, const expr *e)
{
    loop_set loops = e->kind == EXPR_INDEX ? affine_loops(e->index) : 0;
    if (e->kind == EXPR_READ)
        loops = reference_loops(&n->references[e->reference]);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_in(n, e->operand[k]);
    return loops;
}

static reference indirect_reference(builder b, const c_access *x)
{
    const nest *n = b.frame->nest;
    storage *of = c_storage_for_indirect(b.table, x->variable);
    const reference made = {&of->value, ARENA_NEW(b.arena, affine, 1)};
    of->index_reads.low = n->reference_count;
    of->indirect = "";
    b.is_subscript = true;
    for (const c_node *element = x->node; element->kind != C_NAME;) {
        const c_sum row = c_as_sum(b.arena, element->children[0]);
        const bool is_moved = row.offset->kind != C_NUMBER || row.offset->integer;
        const c_node *place = element->kind != C_SUBSCRIPT ? row.offset
                              : is_moved                   ? c_node_long(b.arena, "+", row.offset, element->children[1])
                                                           : element->children[1];
        const expr *subscript = convert(b, place);
        FOR_EACH_LOOP (l, loops_in(n, subscript))
            made.subscripts->coefficient[l] = 1;
        if (!*b.obstacle && n->loop_count && n->loops[0].name) /* a trial's loops have no names */
            of->indirect = arena_format(b.arena, "%s%s%s", print_expr(b.arena, subscript, n), *of->indirect ? ", " : "",
                                        of->indirect);
        element = row.root;
    }
    if (!n->loop_count || c_storage_of(b.table, b.order, x)->scratch)
        give_up(b, obstacle_of(x));
    of->index_reads.high = n->reference_count - 1;
    of->indirect = arena_format(b.arena, "%s[%s]", x->variable->name, of->indirect);
    return made;
}

static const expr *read(builder b, const c_node *n)
{
    const scop *s = b.table->scop;
    const c_access *x = scop_access(s, b.statement, n, false);
    x = x ? x : scop_access(s, b.statement, n, true);
    if (!x || (!x->subscripts && !takes_indirect(b.table, x)))
        return give_up(b, obstacle_of(x));
    if (x->variable->symbol->type.kind == C_TYPE_INTEGER && (x->variable->rank || x->variable->is_written) &&
        !scop_has_kernel_integers(s, &x->variable->symbol->type))
        return give_up(b, "it reads integers of a type that kernels lack");
    const storage *of = c_storage_of(b.table, b.order, x);
    if (b.table->for_running && of->scratch && of->scratch->inlined) {
        b.statement = of->scratch->inlined;
        return convert_to(b, b.statement->value, b.statement->target);
    }
    nest *made = b.frame->nest;
    const reference own = x->subscripts ? c_reference(b.arena, of, b.frame, x->subscripts) : indirect_reference(b, x);
    if (made->reference_count == NEST_MAX_REFERENCES)
        return give_up(b, "it is too long");
    made->references[made->reference_count] = own;
    const expr *e = expr_read(b.arena, made->reference_count++);
    const bool is_misread =
        n->type.is_unsigned && dtype_is_integer(of->array.type) && strcmp(n->type.element, "_Bool") != 0;
    return is_misread ? wrapped(b, e, stored_range(&n->type), c_range_of_type(&n->type)) : e;
}

static const expr *index_of(builder b, const c_node *n)
{
    const c_statement *st = b.statement;
    c_place at = {b.table->scop, st->depth ? st->loops[st->depth - 1] : NULL, NULL};
    isl_pw_aff *function = c_index(at, n);
    affine form;
    if (!function || !c_affine_of(function, &form))
        return NULL;

    at.where = st->domain;
    function = c_exact_index(at, n);
    if (!function)
        return give_up(b, "an integer wraps around");
    isl_pw_aff_free(function);

    form = frame_form(b.frame, &form);
    return affine_loops(&form) ? expr_index(b.arena, &form) : expr_number(b.arena, (double)form.constant);
}

/* fmax and fmin pass over a NaN, where max and min pass it on. `all_nan` gets NaN if every operand is, and else 0. */
static const expr *extreme_of_numbers(builder b, const c_node *n, const c_node *call, const expr **all_nan)
{
    const char *name = c_pure_function(b.arena, call);
    const expr_kind kind = name[2] == 'a' ? EXPR_MAX : EXPR_MIN;
    if (n->kind == C_CALL && n->count && n->type.bytes == call->type.bytes &&
        strcmp(c_pure_function(b.arena, n), name) == 0) {
        const expr *first = extreme_of_numbers(b, n->children[0], call, all_nan);
        return n->count == 1 ? first : binary(b, kind, first, extreme_of_numbers(b, n->children[1], call, all_nan));
    }
    const expr *e = convert_to(b, n, call);
    if (e->kind == EXPR_NUMBER && !isnan(e->number)) {
        *all_nan = expr_number(b.arena, 0);
        return e;
    }
    if (!*all_nan || !is_zero(*all_nan))
        *all_nan = binary(b, EXPR_WHEN, binary(b, EXPR_NOT_EQUAL, e, e), *all_nan ? *all_nan : e);
    return c_choice(b.arena, binary(b, EXPR_EQUAL, e, e), e,
                    expr_number(b.arena, kind == EXPR_MAX ? -INFINITY : INFINITY));
}

/* With one operand it is the term of a reduction, which a NaN leaves as it is. */
static const expr *extreme(builder b, const c_node *n)
{
    const expr *all_nan = NULL, *e = extreme_of_numbers(b, n, n, &all_nan);
    return n->count == 1 || is_zero(all_nan) ? e : binary(b, EXPR_ADD, e, all_nan);
}

/* A function of one number that follows from the language's, or NULL. */
static const expr *derived_function(builder b, const char *name, const expr *x)
{
    arena *a = b.arena;
    if (strcmp(name, "abs") == 0 || strcmp(name, "labs") == 0)
        return expr_unary(a, EXPR_ABS, x);
    if (strcmp(name, "ceil") == 0)
        return expr_unary(a, EXPR_NEGATE, expr_unary(a, EXPR_FLOOR, expr_unary(a, EXPR_NEGATE, x)));
    if (strcmp(name, "trunc") == 0)
        return c_truncated(a, x);
    if (strcmp(name, "round") != 0)
        return NULL;

    /* Halves go away from 0. The greatest double below one half takes them there, and nothing less. */
    const expr *sign = binary(b, EXPR_SUBTRACT, binary(b, EXPR_GREATER, x, expr_number(a, 0)),
                              binary(b, EXPR_LESS, x, expr_number(a, 0)));
    const expr *raised = binary(b, EXPR_ADD, expr_unary(a, EXPR_ABS, x), expr_number(a, nextafter(0.5, 0)));
    return binary(b, EXPR_MULTIPLY, sign, expr_unary(a, EXPR_FLOOR, raised));
}

static const expr *call_of(builder b, const c_node *n)
{
    const char *name = c_pure_function(b.arena, n);
    for (int kind = 0; kind < EXPR_KIND_COUNT; kind++)
        if (expr_info(kind)->libm_name && strcmp(name, expr_info(kind)->libm_name) == 0 && n->count == 1)
            return expr_unary(b.arena, kind, convert_to(b, n->children[0], n));
    if ((strcmp(name, "fmax") == 0 || strcmp(name, "fmin") == 0) && n->count)
        return extreme(b, n);
    if (strcmp(name, "inf") == 0 || strcmp(name, "huge_val") == 0)
        return expr_number(b.arena, INFINITY);
    if (strcmp(name, "atan2") == 0 && n->count == 2) {
        const expr *y = convert_to(b, n->children[0], n);
        return binary(b, EXPR_ATAN2, y, convert_to(b, n->children[1], n));
    }
    const expr *derived = n->count == 1 ? derived_function(b, name, convert_to(b, n->children[0], n)) : NULL;
    if (derived)
        return derived;
    const bool is_power = strcmp(name, "pow") == 0 && n->count == 2;
    /* Double holds the product of two floats, but nothing that of two doubles. */
    const bool is_fma = strcmp(name, "fma") == 0 && n->count == 3;
    if (!is_power && !(is_fma && (n->type.bytes == sizeof(float) || !b.table->replaces_loops)))
        return give_up(b, arena_format(b.arena, "kernels have no %s", name));
    const expr *first = convert_to(b, n->children[0], n);
    const expr *pair = binary(b, is_power ? EXPR_POWER : EXPR_MULTIPLY, first, convert_to(b, n->children[1], n));
    return is_power ? pair : binary(b, EXPR_ADD, pair, convert_to(b, n->children[2], n));
}

static bool has_kind(const expr *e, expr_kind kind)
{
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (has_kind(e->operand[k], kind))
            return true;
    return e->kind == kind;
}

/* Constants are combined here, since the result may suit f32 where they do not. */
static const expr *arithmetic(builder b, expr_kind kind, const expr *left, const expr *right)
{
    if (left->kind != EXPR_NUMBER || right->kind != EXPR_NUMBER || expr_has(kind, OP_COMPARISON))
        return binary(b, kind, left, right);
    return expr_number(b.arena,
                       number_apply(kind, (number){.real = left->number}, (number){.real = right->number}).real);
}

static const expr *operator_of(builder b, const c_node *n)
{
    static const struct {
        const char *text;
        expr_kind kind;
    } signs[] = {{"+", EXPR_ADD},     {"-", EXPR_SUBTRACT},    {"*", EXPR_MULTIPLY},       {"/", EXPR_DIVIDE},
                 {"<", EXPR_LESS},    {"<=", EXPR_LESS_EQUAL}, {"==", EXPR_EQUAL},         {"!=", EXPR_NOT_EQUAL},
                 {">", EXPR_GREATER}, {"&&", EXPR_WHEN},       {">=", EXPR_GREATER_EQUAL}, {"||", EXPR_MAX}};
    const bool is_of_integers = is_integer(n->children[0]) && is_integer(n->children[1]);
    const expr *left = convert(b, n->children[0]), *right = convert(b, n->children[1]);
    for (size_t k = 0; k < sizeof signs / sizeof *signs; k++) {
        const expr_kind kind = signs[k].kind;
        if (strcmp(signs[k].text, n->text) != 0 || (is_of_integers && kind == EXPR_DIVIDE))
            continue;
        if (kind == EXPR_WHEN || kind == EXPR_MAX)
            return binary(b, kind, truth(b, left), truth(b, right));
        const c_node *common = c_node_compares(n) ? c_node_wider(n->children[0], n->children[1]) : n;
        return arithmetic(b, kind, as_type(b, left, common), as_type(b, right, common));
    }

    const expr *e = is_of_integers ? c_integer_operation(b.arena, n->text, left, range_of(b, n->children[0]), right,
                                                         range_of(b, n->children[1]))
                                   : NULL;
    return e ? e : give_up(b, arena_format(b.arena, "kernels have no integer %s", n->text));
}

/* The arithmetic on integers that C does modulo a power of 2, or whose values a double may not hold. */
static const expr *within_type(builder b, const expr *e, const c_node *n)
{
    if (!is_integer(n))
        return e;
    const c_range values = c_unwrapped_range(b.table->scop, b.statement, n);
    const bool is_of_indices =
        b.is_subscript || n->kind == C_SUBSCRIPT || (c_node_compares(n) && !has_kind(e, EXPR_READ));
    for (int k = 0; !is_of_indices && k < n->count; k++)
        if (is_integer(n->children[k]))
            *b.needs_64_bits |=
                !c_range_fits_double(range_of(b, n->children[k])) || !c_range_fits_double(range_of(b, n));
    if (n->type.is_unsigned && (n->kind == C_BINARY || n->kind == C_UNARY))
        return wrapped(b, e, values, c_range_of_type(&n->type));
    return n->is_unsigned && !n->type.is_unsigned && range_of(b, n).low < 0
               ? give_up(b, "a signed integer becomes unsigned")
               : e;
}

static const expr *convert_node(builder b, const c_node *n)
{

    if (n->kind == C_NUMBER)
        return expr_number(b.arena, n->real);
    if (n->kind == C_NAME || n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*"))
        return read(b, n);
    if (n->kind == C_CALL)
        return call_of(b, n);
    if (n->kind == C_BINARY)
        return operator_of(b, n);
    if (n->kind == C_CAST)
        return convert_to(b, n->children[0], n);
    const expr *first = convert(b, n->children[0]);
    if (n->kind == C_CONDITIONAL && first->kind == EXPR_NUMBER)
        return convert_to(b, n->children[first->number != 0 ? 1 : 2], n);
    if (n->kind == C_CONDITIONAL) {
        const expr *then = convert_to(b, n->children[1], n);
        return c_choice(b.arena, first, then, convert_to(b, n->children[2], n));
    }
    if (*n->text == '+')
        return first;
    if (c_is(n, C_UNARY, "-"))
        return first->kind == EXPR_NUMBER ? expr_number(b.arena, -first->number)
                                          : expr_unary(b.arena, EXPR_NEGATE, first);
    return c_is(n, C_UNARY, "!") ? falsity(b, first)
                                 : give_up(b, arena_format(b.arena, "kernels have no integer %s", n->text));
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
    const expr *index = index_of(b, n), *e = index ? index : within_type(b, as_type(b, convert_node(b, n), n), n);
    return room_after(e, 2 * MAX_OPERATIONS) < 0 ? give_up(b, "it is too long") : e;
}

static bool computes_in_integers(const nest *n, const expr *body)
{
    nest whole = *n;
    whole.body = body;
    return nest_compute_type(&whole) == DTYPE_I64 && !has_kind(body, EXPR_F32);
}

/* A nest that computes in integers stores modulo the type's range, as C does. One in double would saturate. */
static const expr *integer_body(builder b, const nest *made)
{
    const c_node *target = b.statement->target, *n = made->accumulates ? b.statement->term : b.statement->value;
    const c_type *type = &target->type;
    if (strcmp(type->element, "_Bool") == 0)
        return convert_to(b, n, target);
    if (n->kind == C_CAST && n->type.bytes == type->bytes && n->type.bytes < c_int_type.bytes &&
        c_range_of_type(&n->type).high > 1)
        n = n->children[0];
    if (!is_integer(n))
        return type->bytes < c_int_type.bytes || strcmp(type->element, c_int_type.element) == 0
                   ? wrapped(b, c_real_as_int(b.arena, convert(b, n)), c_range_of_type(&c_int_type), stored_range(type))
                   : convert_to(b, n, target);

    const expr *e = convert(b, n);
    if (computes_in_integers(made, e))
        return e;
    if (made->accumulates)
        return strcmp(type->element, c_int_type.element) == 0 && c_range_is_within(range_of(b, n), stored_range(type))
                   ? e
                   : give_up(b, "its sum may wrap around");
    return wrapped(b, e, range_of(b, n), stored_range(type));
}

/* Whether each element gets one term in a pass of the loops that stay in order. */
static bool takes_one_term(const scop *s, const c_access *write, const frame *f, loop_set ordered)
{
    loop_set named = reference_loops(&f->nest->references[0]) | c_symbol_loops(s);
    isl_map *element = isl_map_copy(write->map);
    FOR_EACH_LOOP (d, ordered) {
        named |= f->sign[d] ? LOOP_BIT(f->loop[d]) : 0;
        const int added = isl_map_dim(element, isl_dim_out);
        element = isl_map_equate(isl_map_add_dims(element, isl_dim_out, 1), isl_dim_in, d, isl_dim_out, added);
    }
    const bool is_injective = isl_map_is_injective(element) == isl_bool_true;
    isl_map_free(element);
    return is_injective && __builtin_popcount(named) == f->nest->loop_count;
}

const char *c_nest_fill(storage_table *table, const item_order *o, const c_statement *st, const frame *f,
                        loop_set ordered)
{
    arena *a = table->scop->arena;
    if (!st->value)
        return "it is not one assignment";
    if (is_integer(st->target) && !scop_has_kernel_integers(table->scop, &st->target->type))
        return "it assigns integers of a type that kernels lack";
    const c_access *write = scop_access(table->scop, st, st->target, true);
    if (!write->subscripts && !(takes_indirect(table, write) && st->term && st->reduce == REDUCE_SUM))
        return obstacle_of(write);
    const storage *of = c_storage_of(table, o, write);
    nest *made = f->nest;
    made->name = write->variable->name;
    made->at = st->node->at;
    made->references = ARENA_NEW(a, reference, NEST_MAX_REFERENCES);
    made->references[made->reference_count++] =
        c_reference(a, of, f, write->subscripts ? write->subscripts : ARENA_NEW(a, affine, C_MAX_RANK));

    /* With one term for each element there is no order to choose, so only `+= term` needs to stay an update. */
    made->accumulates = st->term && ((st->reduce == REDUCE_SUM && !st->is_regrouped) ||
                                     !takes_one_term(table->scop, write, f, ordered | of->expanded));
    made->reduce = made->accumulates ? st->reduce : REDUCE_SUM;
    const char *obstacle = NULL;
    const builder b = {a, table, o, st, f, &(int){0}, &obstacle, &(bool){false}, false};
    if (write->is_indirect) {
        made->references[0] = indirect_reference(b, write);
        made->accumulates = true;
        made->reduce = st->reduce;
    }
    const expr *body =
        is_integer(st->target) ? integer_body(b, made) : convert(b, made->accumulates ? st->term : st->value);
    const bool keeps_digits = table->scop->fast_math && made->accumulates && of->array.type == DTYPE_F64;
    const bool is_whole = is_integer(st->target) && computes_in_integers(made, body);
    made->body = table->for_running && !keeps_digits && !is_whole ? c_body_in_one_type(a, made, body)
                                                                  : c_without_conversions(a, body);
    if (*b.needs_64_bits && !is_whole && table->for_running)
        give_up(b, "it computes with 64-bit integers, which a double may not hold");
    return obstacle;
}

bool c_calls_function(const expr *e)
{
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (c_calls_function(e->operand[k]))
            return true;
    return expr_has(e->kind, OP_FUNCTION) && expr_has(e->kind, OP_EXPENSIVE);
}
