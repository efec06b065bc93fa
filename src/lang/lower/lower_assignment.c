#include "lang/lower/lower.h"

#include "base/integer.h"
#include "base/text.h"
#include "lang/lower/constant.h"
#include "lang/lower/lowering.h"
#include "lang/lower/weak_scalar.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* The first condition that has one of these loops, or NULL. `l` gets that loop. */
static const node *condition_on(const lowering *w, loop_set loops, int *l)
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

static bool check_unconditioned(const lowering *w, const node *sum, loop_set bound)
{
    int l;
    const node *condition = condition_on(w, bound, &l);
    return !condition ||
           SCOPE_FAIL(w->scope, condition->at,
                      "'%s' may or may not limit '%s', which has a '%s' of its own; to limit it, make it a statement "
                      "of its own, and otherwise rename its index",
                      scope_quote(w->scope, condition), scope_quote(w->scope, sum), w->resolved.draft->loops[l].name);
}

static bool check_conditions_fit(const lowering *w, const node *term, loop_set loops)
{
    int l;
    const node *condition = condition_on(w, ~loops, &l);
    return !condition || SCOPE_FAIL(w->scope, condition->at,
                                    "the index '%s' of this condition must be on the left or in every term, but '%s' "
                                    "lacks it; give that term a statement of its own",
                                    w->resolved.draft->loops[l].name, scope_quote(w->scope, term));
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

/* For a temporary that holds a part of the statement, or a reduction of that. */
static dtype temporary_type(const lowering *w, const part *of)
{
    const bool is_integer =
        !of->reads_reals && (of->reads_integers || !reads_reals(w)) && expr_keeps_integers(of->expr);
    const dtype type = is_integer ? DTYPE_I64 : real_type(w), stored = widest_type(w, false);
    if (type == stored || stored == DTYPE_BOOL)
        return type;
    w->scope->program->differs_in_analysis = true;
    return w->scope->given->for_analysis ? stored : type;
}

static bool bound_loops(lowering *w, const node *sum, loop_set *loops)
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
    return reduce_into(w, &kept, REDUCE_SUM, r->free, DTYPE_I64,
                       expr_binary(a, EXPR_ADD, first, expr_number(a, (double)places)));
}

/* Into an array with an axis for each index that the reduction leaves free. */
static bool lower_reduction(lowering *w, const node *sum, part *result)
{
    loop_set bound;
    part body;
    bool is_limited = sum == w->whole_reduction;
    if (!bound_loops(w, sum, &bound) || !check_unconditioned(w, sum, is_limited ? bound & w->left_loops : bound) ||
        !lower_within(w, sum->children[sum->count - 1], false, false, &body))
        return false;
    loop_set free = body.indices.used & ~bound;
    for (int k = 0; is_limited && k < w->resolved.where.count; k++)
        if (affine_loops(&w->resolved.where.items[k].form) & bound)
            free |= affine_loops(&w->resolved.where.items[k].form) & w->left_loops & ~bound;

    const reducing r = {bound, free, is_limited ? free | bound : free};
    const dtype type = temporary_type(w, &body);
    const bool is_integer = sum->finds_place || dtype_is_integer(type);
    *result = (part){.expr = sum->finds_place ? find_place(w, sum, &r, type, body.expr)
                                              : reduce_into(w, &r, sum->reduce, free, type, body.expr),
                     .indices = {free, body.indices.paired & free, body.indices.ambiguous & free},
                     .reads_reals = !is_integer,
                     .reads_integers = is_integer};
    return result->expr;
}

static const expr *negated(arena *a, const expr *e)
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

static const char *print_loops(const lowering *w, loop_set loops)
{
    text names = {.arena = w->scope->arena};
    for (; loops; loops &= loops - 1)
        text_add(&names, "%s%s", names.length ? ", " : "", w->resolved.draft->loops[__builtin_ctz(loops)].name);
    return text_string(&names);
}

static bool refuse_ambiguous_sum(const lowering *w, const node *term, int l)
{
    scope *s = w->scope;
    const char *index = w->resolved.draft->loops[l].name;
    const node *product = w->pairing[l];
    return SCOPE_FAIL(s, product->at, "the sum over '%s' could go in two places; write %ssum(%s: %s)%s or sum(%s: %s)",
                      index, syntax_quote(s->arena, term->begin, product->begin), index, scope_quote(s, product),
                      syntax_quote(s->arena, product->end, term->end), index, scope_quote(s, term));
}

static bool refuse_mixed_update(const lowering *w, const node *term, loop_set implied)
{
    scope *s = w->scope;
    bool first_has_more = w->first_implied & ~implied;
    const node *with = first_has_more ? w->first_term : term, *without = first_has_more ? term : w->first_term;
    const char *indices = print_loops(w, first_has_more ? w->first_implied & ~implied : implied & ~w->first_implied);
    return SCOPE_FAIL(s, term->at,
                      "the terms of this update differ in their summed indices: '%s' could count once, or once for "
                      "each %s. Write sum(%s: %s) for the first, or sum(%s: %s) for the second",
                      scope_quote(s, without), indices, indices, scope_quote(s, with), indices,
                      scope_quote(s, w->clause->right));
}

static void add_to_group(lowering *w, loop_set loops, expr_kind sign, const expr *term)
{
    arena *a = w->scope->arena;
    for (int g = 0; g < w->group_count; g++)
        if (w->groups[g].loops == loops) {
            w->groups[g].body = expr_binary(a, sign, w->groups[g].body, term);
            return;
        }
    *ARENA_PUSH(a, w->groups, w->group_count) = (group){loops, sign == EXPR_ADD ? term : negated(a, term)};
}

/* Lowers all of a term. If that is a reduction other than a sum, perhaps with a sign, `own` gets its loops. */
static bool lower_whole(lowering *w, const node *term, part *result, loop_set *own)
{
    const node *inner = term;
    while (inner->kind == NODE_OPERATION && inner->operation == EXPR_NEGATE)
        inner = inner->children[0];
    w->whole_reduction = inner->kind == NODE_REDUCTION && inner->reduce != REDUCE_SUM ? inner : NULL;
    *own = 0;
    return (!w->whole_reduction || bound_loops(w, inner, own)) && lower_part(w, term, result);
}

static bool lower_term(lowering *w, const node *term, expr_kind sign)
{
    /* A sum that is the whole term needs no array, unless it reuses the name of an index on the left. */
    const node *body = term;
    loop_set bound = 0;
    bool negates = false;
    for (const node *inner = term;; inner = inner->children[inner->count - 1]) {
        if (inner->kind == NODE_OPERATION && inner->operation == EXPR_NEGATE) {
            negates = !negates;
            continue;
        }
        loop_set more = 0;
        if (inner->kind == NODE_REDUCTION && inner->reduce == REDUCE_SUM && !bound_loops(w, inner, &more))
            return false;
        if (!more || more & (bound | w->left_loops))
            break;
        bound |= more;
        body = inner->children[inner->count - 1];
        sign = negates == (sign == EXPR_ADD) ? EXPR_SUBTRACT : EXPR_ADD;
        negates = false;
    }
    part lowered;
    loop_set own;
    if (!lower_whole(w, body, &lowered, &own) || !check_unconditioned(w, body, own & bound))
        return false;
    loop_set implied = lowered.indices.used & ~bound & ~w->left_loops;
    if (implied & lowered.indices.ambiguous)
        return refuse_ambiguous_sum(w, term, __builtin_ctz(implied & lowered.indices.ambiguous));
    if (!w->first_term) {
        w->first_term = term;
        w->first_implied = implied;
    }
    if (w->clause->accumulates && implied != w->first_implied)
        return refuse_mixed_update(w, term, implied);
    add_to_group(w, w->left_loops | bound | implied, sign, lowered.expr);
    return check_conditions_fit(w, term, w->left_loops | bound | implied | own);
}

static bool lower_terms(lowering *w, const node *n)
{
    if (n->kind != NODE_OPERATION || n->parenthesised || (n->operation != EXPR_ADD && n->operation != EXPR_SUBTRACT))
        return lower_term(w, n, EXPR_ADD);
    return lower_terms(w, n->children[0]) && lower_term(w, n->children[1], n->operation);
}

static bool lower_right_side(lowering *w)
{
    if (w->clause->reduce == REDUCE_SUM)
        return lower_terms(w, w->clause->right);
    part whole;
    loop_set own;
    if (!lower_whole(w, w->clause->right, &whole, &own))
        return false;
    add_to_group(w, w->left_loops | whole.indices.used, EXPR_ADD, whole.expr);
    return check_conditions_fit(w, w->clause->right, w->left_loops | whole.indices.used | own);
}

/* The value(...) past f32 that the expression gives unchanged where it gives anything, as an argmax does; or NULL. */
static const node *selected_wide_index(const lowering *w, const expr *e)
{
    const node *found = table_find(&w->wide_indices, &e, sizeof e);
    for (int k = 0; !found && k < expr_operand_count(e->kind); k++)
        if (e->kind == EXPR_NEGATE || e->kind == EXPR_MAX || e->kind == EXPR_MIN || (e->kind == EXPR_WHEN && k == 1) ||
            (e->kind == EXPR_MULTIPLY && expr_has(e->operand[1 - k]->kind, OP_COMPARISON)))
            found = selected_wide_index(w, e->operand[k]);
    return found;
}

static bool check_indices_fit(const lowering *w, const array *target)
{
    for (int g = 0; target->type == DTYPE_F32 && w->wide_indices.count && g < w->group_count; g++) {
        const expr *body = w->groups[g].body;
        const node *index = selected_wide_index(w, body);
        const bool adds_all =
            w->clause->reduce == REDUCE_SUM && body->kind == EXPR_INDEX && affine_loops(body->index) & ~w->left_loops;
        if (index && !adds_all)
            return SCOPE_FAIL(w->scope, index->at,
                              "%s goes past 2^24, up to which the f32 array '%s' holds whole numbers; declare that "
                              "array f64, or write f32(%s) to round",
                              scope_quote(w->scope, index), w->clause->left->name->text, scope_quote(w->scope, index));
    }
    return true;
}

const value *lower_groups(lowering *w, const array *target, affine *subscripts, const value *base)
{
    const clause *c = w->clause;
    const limits all = limits_of(&w->windows, c->reduce, ~(loop_set)0);
    nest model = {.name = (c->label ? c->label : c->left->name)->text, .reduce = c->reduce, .base = base};
    model.accumulates = c->accumulates && base;
    if (base && !c->accumulates && limits_need_clearing(&all, w->left_loops)) {
        model.base = limits_clear(&w->windows, &model, subscripts, w->left_loops);
        model.accumulates = true;
        if (!model.base)
            return NULL;
    }
    for (int g = 0; g < w->group_count; g++) {
        const expr *body = c->subtracts ? negated(w->scope->arena, w->groups[g].body) : w->groups[g].body;
        const limits own = limits_of(&w->windows, c->reduce, w->groups[g].loops);
        model.base = limits_add_nests(&own, &model, target, subscripts, body, w->groups[g].loops);
        model.accumulates = true;
        if (!model.base)
            return NULL;
    }
    return model.base;
}

/* An optional input starts at the reduction's identity, and a sparse array can leave out only zeros. */
static bool check_sparse_start(scope *s, const clause *c)
{
    const array_meaning *m = scope_array(s, c->left->name);
    if (!c->accumulates || c->reduce == REDUCE_SUM || m->current || m->given || !m->array->sparse_axes)
        return true;
    return SCOPE_FAIL(s, c->left->at,
                      "'%s' would start at %g everywhere, but a sparse array's missing elements are 0; declare it "
                      "without `sparse`, or give it as an input",
                      m->array->name, reduction_identity(c->reduce));
}

/* What a statement accumulates into, or scatters into as it does a cache, may come from the caller. A function's own
 * array starts at the identity instead. NULL stands for zeros. */
static const value *earlier_value(lowering *w)
{
    scope *s = w->scope;
    const clause *c = w->clause;
    const array_meaning *m = scope_array(s, c->left->name);
    if (!c->accumulates && (!w->resolved.mentions[0].computed_axes || m->current))
        return scope_base(s, c->left->name);
    if (m->current || !c->left->name->own_name || (m->carrier && c->reduce != REDUCE_SUM))
        return scope_read_to_accumulate(s, c->left->name, c->reduce);
    if (m->carrier || !w->resolved.mentions[0].computed_axes)
        return scope_base(s, c->left->name);

    nest *draft = draft_over_array(s->arena, scope_new_value(s, m->array));
    draft->at = c->at;
    nest *n = draft_finish(s->arena, draft, draft->references[0], expr_number(s->arena, reduction_identity(c->reduce)),
                           0, NULL);
    scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
    return n->references[0].value;
}

bool lower_whole_copy(scope *s, const clause *c)
{
    const value *from = scope_read_whole(s, c->right);
    if (!from || (from->array->rank == 0 && !resolve_scalar_target(s, c->left)) ||
        !scope_take_shape(s, c->left, from->array->rank, from->array->shape, "the function's result"))
        return false;
    const value *to = scope_new_value(s, scope_array(s, c->left->name)->array);
    scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = draft_whole_copy(s->arena, to, from, c->at)});
    scope_write(s, c->left->name, to);
    return true;
}

bool lower_assignment(scope *s, const clause *c)
{
    lowering w = {.scope = s, .clause = c};
    if (!resolve_assignment(s, c, &w.resolved))
        return false;
    weak_scalar_infer(s, &w.resolved);
    nest *draft = w.resolved.draft;
    draft->name = c->label ? c->label->text : NULL;
    draft->at = c->at;
    w.windows = windows_place(s, &w.resolved, true);
    w.left_loops = resolve_named_loops(s, c->left);
    if (!lower_tests(&w) || !limits_read_stored(&w.windows, c, &w.resolved) || !lower_right_side(&w))
        return false;
    const symbol *name = c->left->name;
    if (!check_sparse_start(s, c))
        return false;
    const value *whole = earlier_value(&w);
    const array *target = windows_array(&w.windows, 0);
    if (!check_indices_fit(&w, target))
        return false;
    if (w.resolved.mentions[0].computed_axes && !s->given->for_analysis)
        return lower_scatter(&w, whole);
    if (w.resolved.mentions[0].computed_axes && !lower_positions_unused(&w, &w.resolved.mentions[0]))
        return false;
    if (lower_gathers_into(&w, target))
        return true;

    affine *subscripts = w.resolved.mentions[0].subscripts;
    const reference left = {&(value){.array = target}, subscripts};
    bool hides_base = !c->accumulates && !(reference_loops(&left) & w.resolved.fixed) &&
                      !where_within(s->arena, w.resolved.where, w.left_loops | w.resolved.fixed).count &&
                      reference_fills_array(&left, draft);
    const value *base = hides_base ? NULL : windows_read(&w.windows, 0, whole);
    const int first_made = s->program->value_count;
    const value *result = lower_groups(&w, target, subscripts, base);
    for (int id = first_made; id < s->program->value_count; id++) /* only the sum of all terms has the symmetry */
        s->program->values[id]->symmetric &= s->program->values[id] == result;
    if (result)
        scope_write(s, name, windows_write(&w.windows, whole, result));
    return result;
}

static bool has_sum(const node *n)
{
    bool found = n->kind == NODE_REDUCTION;
    for (int k = 0; !found && k < n->count; k++)
        found = has_sum(n->children[k]);
    return found;
}

nest *lower_condition(scope *s, const clause *c)
{
    lowering w = {.scope = s, .clause = c};
    if (!resolve_expression(s, c->right, &w.resolved))
        return NULL;
    bool scalars = !has_sum(c->right) && !(all_loops(w.resolved.draft) & ~w.resolved.fixed);
    for (int k = 0; k < w.resolved.mention_count; k++)
        for (int axis = 0; axis < w.resolved.mentions[k].node->count; axis++)
            scalars &= !w.resolved.mentions[k].computed_axes && !affine_loops(&w.resolved.mentions[k].subscripts[axis]);
    if (!scalars) {
        diag_set(s->diag, HBLTILE_INVALID, c->right->at,
                 "until compares scalars; compute this one in a statement of its own");
        return NULL;
    }
    w.resolved.draft->at = c->right->at;
    w.windows = windows_place(s, &w.resolved, false);
    part test;
    if (!lower_part(&w, c->right, &test))
        return NULL;
    const array *holder = draft_array_over(s->arena, w.resolved.draft, 0, "until", s->given->default_type);
    reference left = {scope_new_value(s, holder), draft_lone_subscripts(s->arena, 0)};
    return draft_finish(s->arena, w.resolved.draft, left, test.expr, 0, s->diag);
}
