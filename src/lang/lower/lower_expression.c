/* An expression's syntax becomes its operations. Its reductions become nests of their own. */
#include "lang/lower/lowering.h"

#include "base/integer.h"
#include "lang/lower/constant.h"
#include "lang/lower/integers.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

const node *lower_condition_on(const lowering *w, loop_set loops, int *l)
{
    for (int k = 0; k < w->resolved.where.count; k++) {
        loop_set shared = affine_loops(&w->resolved.where.items[k].form) & loops & ~w->resolved.fixed;
        if (shared) {
            *l = __builtin_ctz(shared);
            return w->resolved.where.items[k].node;
        }
    }
    return NULL;
}

bool lower_check_unconditioned(const lowering *w, const node *sum, loop_set bound)
{
    int l;
    const node *condition = lower_condition_on(w, bound, &l);
    return !condition ||
           SCOPE_FAIL(w->scope, condition->at,
                      "'%s' may or may not limit '%s', which has a '%s' of its own; to limit it, make it a statement "
                      "of its own, and otherwise rename its index",
                      scope_quote(w->scope, condition), scope_quote(w->scope, sum), w->resolved.draft->loops[l].name);
}

/* As wide as the widest array of the statement, but for the weak scalars that it reads. That is how it is bounded. */
static dtype widest_type(const lowering *w, bool of_reals)
{
    dtype widest = of_reals ? DTYPE_F16 : DTYPE_BOOL;
    for (int k = 0; k < w->resolved.mention_count; k++) {
        const array_meaning *m = scope_array(w->scope, w->resolved.mentions[k].node->name);
        const dtype type = m->array->type;
        if ((k > 0 && m->weak) || (of_reals && dtype_is_integer(type)) || m->is_subscript)
            continue;
        if (dtype_bytes(type) > dtype_bytes(widest) || (dtype_bytes(type) == dtype_bytes(widest) && type < widest))
            widest = type;
    }
    return widest;
}

static bool reads_reals(const lowering *w)
{
    for (int k = 0; k < w->resolved.mention_count; k++)
        if (!dtype_is_integer(scope_array(w->scope, w->resolved.mentions[k].node->name)->array->type))
            return true;
    return false;
}

/* The type of reals that the statement computes in. */
static dtype real_type(const lowering *w)
{
    return reads_reals(w) && widest_type(w, true) != DTYPE_F64 ? DTYPE_F32 : DTYPE_F64;
}

static bool writes_integers(const lowering *w)
{
    return w->clause->kind == CLAUSE_ASSIGNMENT &&
           dtype_is_integer(scope_array(w->scope, w->clause->left->name)->array->type);
}

/* Elsewhere a place can be held as a real, which all that runs a program takes. */
static bool wants_integers(const lowering *w)
{
    return w->in_subscript || writes_integers(w);
}

/* For a temporary that holds a part of the statement, or a reduction of that. */
static dtype temporary_type(const lowering *w, const node *text, const part *of)
{
    const bool is_exact = !of->reads_reals && (of->reads_integers || !reads_reals(w)) && expr_keeps_integers(of->expr);
    const bool counts = writes_integers(w) && real_type(w) == DTYPE_F32 && integers_has_no_fractions(w->scope, text);
    const bool is_integer = is_exact || counts;
    const dtype type = is_integer ? DTYPE_I64 : real_type(w), stored = widest_type(w, false);
    if (type == stored || stored == DTYPE_BOOL)
        return type;
    w->scope->program->differs_in_analysis = true;
    return w->scope->given->for_analysis || w->scope->given->narrow_temporaries ? stored : type;
}

bool lower_bound_loops(lowering *w, const node *sum, loop_set *loops)
{
    *loops = 0;
    for (int k = 0; k < sum->count - 1; k++) {
        const node *index = sum->children[k];
        const affine form = scope_index_form(w->scope, index->name);
        const loop_set bit = affine_loops(&form);
        if (*loops & bit)
            return SCOPE_FAIL(w->scope, index->at, "the sum names '%s' twice", index->name->text);
        *loops |= bit;
    }
    return true;
}

/* A reduction in the making: its own loops, those that it leaves free, and those whose conditions hold for it. */
typedef struct {
    loop_set bound, free, limited;
} reducing;

/* Reduces the body into a temporary with an axis for each of the `kept` loops, and reads that. NULL on failure. */
static const expr *reduce_into(lowering *w, const reducing *r, reduction reduce, loop_set kept, dtype type,
                               const expr *body)
{
    static const char *const tags[] = {
        [REDUCE_SUM] = "sum", [REDUCE_MAX] = "max", [REDUCE_MIN] = "min", [REDUCE_PRODUCT] = "prod"};
    arena *a = w->scope->arena;
    const char *name = scope_temporary_name(w->scope, w->clause->left->name, tags[reduce]);
    const array *holder = draft_array_over(a, w->resolved.draft, kept, name, type);
    const limits own = limits_of(&w->windows, reduce, r->limited);
    affine *subscripts = draft_lone_subscripts(a, kept);
    const value *made = limits_add_nests(&own, &(nest){.reduce = reduce}, holder, subscripts, body, r->free | r->bound);
    return made ? draft_read(a, w->resolved.draft, made, subscripts) : NULL;
}

/* The first place, counted over the named indices in row-major order, that holds the extreme or a NaN. The candidates
 * are stored first, so that both passes over them see the same roundings. */
static const expr *find_place(lowering *w, const node *n, const reducing *r, dtype type, const expr *body)
{
    arena *a = w->scope->arena;
    if (body->kind != EXPR_READ)
        body = reduce_into(w, r, REDUCE_SUM, r->free | r->bound, type, body);
    const expr *extreme = body ? reduce_into(w, r, n->reduce, r->free, type, body) : NULL;
    if (!extreme)
        return NULL;

    affine place = {0};
    int64_t places = 1;
    for (int k = n->count - 2; k >= 0; k--) {
        const affine form = scope_index_form(w->scope, n->children[k]->name);
        const int64_t more = saturating_mul(places, loops_are_empty(affine_loops(&form), w->resolved.draft)
                                                        ? 0
                                                        : affine_range(&form, w->resolved.draft).high + 1);
        if (more <= NEST_MAX_MAGNITUDE)
            affine_add_multiple(&place, places, &form);
        places = more;
    }
    if (places == 0 || places > INT64_C(1) << DBL_MANT_DIG) {
        diag_set(w->scope->diag, HBLTILE_INVALID, n->at, "'%s' chooses among %s places", scope_quote(w->scope, n),
                 places ? "more than 2^53" : "no");
        return NULL;
    }

    /* Places are counted from the end, so that the 0 of a miss loses to each of them. */
    place.constant = -places;
    const expr *is_hit =
        expr_binary(a, EXPR_ADD, expr_binary(a, EXPR_EQUAL, body, extreme), expr_binary(a, EXPR_NOT_EQUAL, body, body));
    const dtype counted = places > 1 << FLT_MANT_DIG && type != DTYPE_I64 ? DTYPE_F64 : type;
    const expr *first =
        reduce_into(w, r, REDUCE_MIN, r->free, counted, expr_binary(a, EXPR_WHEN, is_hit, expr_index(a, &place)));
    if (!first)
        return NULL;
    const reducing kept = {.free = r->free};
    return reduce_into(w, &kept, REDUCE_SUM, r->free, wants_integers(w) || type == DTYPE_I64 ? DTYPE_I64 : counted,
                       expr_binary(a, EXPR_ADD, first, expr_number(a, (double)places)));
}

/* Into an array with an axis for each index that the reduction leaves free. */
static bool lower_reduction(lowering *w, const node *sum, part *result)
{
    loop_set bound;
    part body;
    bool is_limited = sum == w->whole_reduction;
    if (!lower_bound_loops(w, sum, &bound) ||
        !lower_check_unconditioned(w, sum, is_limited ? bound & w->left_loops : bound) ||
        !lower_within(w, sum->children[sum->count - 1], false, false, &body))
        return false;
    loop_set free = body.indices.used & ~bound;
    for (int k = 0; is_limited && k < w->resolved.where.count; k++)
        if (affine_loops(&w->resolved.where.items[k].form) & bound)
            free |= affine_loops(&w->resolved.where.items[k].form) & w->left_loops & ~bound;

    const reducing r = {bound, free, is_limited ? free | bound : free};
    const dtype type = temporary_type(w, sum->children[sum->count - 1], &body);
    const bool is_integer = (sum->finds_place && wants_integers(w)) || dtype_is_integer(type);
    *result = (part){.expr = sum->finds_place ? find_place(w, sum, &r, type, body.expr)
                                              : reduce_into(w, &r, sum->reduce, free, type, body.expr),
                     .indices = {free, body.indices.paired & free, body.indices.ambiguous & free},
                     .reads_reals = !is_integer,
                     .reads_integers = is_integer};
    return result->expr;
}

const expr *lower_negated(arena *a, const expr *e)
{
    return e->kind == EXPR_NUMBER ? expr_number(a, -e->number) : expr_unary(a, EXPR_NEGATE, e);
}

static bool is_wide_index(const part *p)
{
    return p->whole.degree && p->whole.reach > 1 << FLT_MANT_DIG;
}

static void note_wide_index(lowering *w, const node *n, const part *p)
{
    w->wide_indices.arena = w->scope->arena;
    if (is_wide_index(p) && p->whole.degree == 1)
        *table_slot(&w->wide_indices, &p->expr, sizeof p->expr) = (void *)n;
}

/* Arithmetic on indices, as in the flat index value(i) * len(j) + value(j), is as exact as value() itself. */
static void keep_index_exact(lowering *w, const node *n, const part *left, const part *right, part *result)
{
    const bool adds = n->operation == EXPR_ADD || n->operation == EXPR_SUBTRACT;
    result->whole.reach = 0;
    result->whole.degree = 0;
    if (n->operation == EXPR_F64 && left->expr->kind == EXPR_F64)
        result->expr = left->expr;
    if (n->operation == EXPR_NEGATE)
        result->whole = left->whole;
    if (left->whole.reach == 0 || right->whole.reach == 0 || (!adds && n->operation != EXPR_MULTIPLY))
        return;

    if (adds) {
        result->whole = left->whole.degree > right->whole.degree ? left->whole : right->whole;
        result->whole.reach = left->whole.reach + right->whole.reach;
    } else {
        result->whole.reach = left->whole.reach * right->whole.reach;
        result->whole.degree = left->whole.degree + right->whole.degree;
    }
    if (is_wide_index(result) && !is_wide_index(left) && !is_wide_index(right) && reads_reals(w) &&
        real_type(w) == DTYPE_F32)
        result->expr = expr_unary(w->scope->arena, EXPR_F64, result->expr);
    if (adds)
        note_wide_index(w, n, result);
}

static bool lower_operation(lowering *w, const node *n, part *result)
{
    arena *a = w->scope->arena;
    part left, right = {0};
    const bool rounds_down = w->rounds_down && n->operation != EXPR_FLOOR && n->operation != EXPR_ROUND;
    if (!lower_within(w, n->children[0], w->in_subscript, rounds_down, &left) ||
        (n->count > 1 && !lower_within(w, n->children[1], w->in_subscript, rounds_down, &right)))
        return false;
    result->expr = function_operation(a, n, left.expr, right.expr, rounds_down);
    result->indices = notation_occurrences(result->expr, left.indices, right.indices);
    occurrences own = notation_occurrences(result->expr, (occurrences){.used = left.indices.used},
                                           (occurrences){.used = right.indices.used});
    if (n->operation == EXPR_POWER) /* in (A[i,j]*x[j] - b[i])^2, the sum that may be meant is of the product */
        own.paired &= ~left.indices.paired;
    for (loop_set paired = own.paired; paired; paired &= paired - 1)
        w->pairing[__builtin_ctz(paired)] = n;
    keep_index_exact(w, n, &left, &right, result);
    result->reads_reals = left.reads_reals || right.reads_reals;
    result->reads_integers = left.reads_integers || right.reads_integers;
    return true;
}

static bool lower_application(lowering *w, const node *n, part *result)
{
    part *arguments = ARENA_NEW(w->scope->arena, part, n->count);
    loop_set paired_before = 0;
    for (int k = 0; k < n->count; k++) {
        if (!lower_within(w, n->children[k], w->in_subscript, false, &arguments[k]))
            return false;
        paired_before |= arguments[k].indices.paired;
    }
    *result = function_apply(w->scope->arena, n->name->function, arguments);
    for (loop_set paired = result->indices.paired & ~paired_before; paired; paired &= paired - 1)
        w->pairing[__builtin_ctz(paired)] = n;
    return true;
}

static bool lower_index_value(lowering *w, const node *n, part *result)
{
    affine index;
    const node *subscript = n->kind == NODE_VALUE ? n->children[0] : n;
    division_obstacle obstacle = {.is_met = resolve_is_computed(w->scope, subscript)};
    if (obstacle.is_met || !constant_subscript(w->scope, subscript, w->resolved.draft, &index, &obstacle))
        return obstacle.is_met && lower_within(w, subscript, true, true, result);

    const loop_set used =
        n->kind == NODE_VALUE ? resolve_named_loops(w->scope, n) : affine_loops(&index) & ~w->resolved.fixed;
    *result = (part){.expr = windows_index_value(&w->windows, index), .indices = {.used = used}};
    result->whole.reach = fmax(1, windows_index_reach(&w->windows, index));
    result->whole.degree = 1;
    note_wide_index(w, n, result);
    return true;
}

static bool lower_constant(lowering *w, const node *n, part *result)
{
    scope *s = w->scope;
    const array *namesake = n->kind == NODE_NAME ? scope_array(s, n->name)->array : NULL;
    if (namesake && namesake->rank == 0)
        return SCOPE_FAIL(s, n->at, "'%s' is both a const and a scalar; rename one of them", namesake->name);
    number constant;
    if (!constant_number(s, n, &constant))
        return false;
    if (constant.integral && (constant.real >= 0x1p63 || (int64_t)constant.real != constant.integer))
        return SCOPE_FAIL(s, n->at,
                          "%" PRId64 " is an integer that f64 cannot hold; subtract in a const, where integers are "
                          "exact, or add '.0' to have it rounded",
                          constant.integer);
    *result = (part){.expr = expr_number(s->arena, constant.real)};
    if (constant.real == floor(constant.real) && fabs(constant.real) <= 1 << FLT_MANT_DIG)
        result->whole.reach = fmax(1, fabs(constant.real));
    return true;
}

bool lower_part(lowering *w, const node *n, part *result)
{
    scope *s = w->scope;
    if (n->kind == NODE_OPERATION)
        return lower_operation(w, n, result);
    if (n->kind == NODE_REDUCTION)
        return lower_reduction(w, n, result);
    if (n->kind == NODE_APPLICATION)
        return lower_application(w, n, result);
    if (n->kind == NODE_VALUE || (w->in_subscript && resolve_is_index(s, n)))
        return lower_index_value(w, n, result);
    const int k = resolve_mention(&w->resolved, n);
    if (k < 0)
        return lower_constant(w, n, result);

    const mention *m = &w->resolved.mentions[k];
    reference read = {windows_read(&w->windows, k, scope_read(s, n->name)), m->subscripts};
    if (m->computed_axes && !lower_gather(w, m, &read))
        return false;
    *result = (part){.expr = draft_read(s->arena, w->resolved.draft, read.value, read.subscripts),
                     .indices = {.used = resolve_named_loops(s, n)},
                     .reads_reals = !dtype_is_integer(read.value->array->type),
                     .reads_integers = dtype_is_integer(read.value->array->type)};
    return true;
}

bool lower_within(lowering *w, const node *n, bool in_subscript, bool rounds_down, part *result)
{
    const bool outer[] = {w->in_subscript, w->rounds_down};
    w->in_subscript = in_subscript;
    w->rounds_down = rounds_down;
    const bool lowered = lower_part(w, n, result);
    w->in_subscript = outer[0];
    w->rounds_down = outer[1];
    return lowered;
}
