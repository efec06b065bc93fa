#include "lang/lower/lower.h"

#include "base/text.h"
#include "lang/lower/lowering.h"
#include "lang/lower/weak_scalar.h"
#include "loopnest/draft.h"
#include "loopnest/mixed.h"
#include "loopnest/operations.h"

static bool check_conditions_fit(const lowering *w, const node *term, loop_set loops)
{
    int l;
    const node *condition = lower_condition_on(w, ~loops, &l);
    return !condition || SCOPE_FAIL(w->scope, condition->at,
                                    "the index '%s' of this condition must be on the left or in every term, but '%s' "
                                    "lacks it; give that term a statement of its own",
                                    w->resolved.draft->loops[l].name, scope_quote(w->scope, term));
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
    *ARENA_PUSH(a, w->groups, w->group_count) = (group){loops, sign == EXPR_ADD ? term : lower_negated(a, term)};
}

/* Lowers all of a term. If that is a reduction other than a sum, perhaps with a sign, `own` gets its loops. */
static bool lower_whole(lowering *w, const node *term, part *result, loop_set *own)
{
    const node *inner = term;
    while (inner->kind == NODE_OPERATION && inner->operation == EXPR_NEGATE)
        inner = inner->children[0];
    w->whole_reduction = inner->kind == NODE_REDUCTION && inner->reduce != REDUCE_SUM ? inner : NULL;
    *own = 0;
    return (!w->whole_reduction || lower_bound_loops(w, inner, own)) && lower_part(w, term, result);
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
        if (inner->kind == NODE_REDUCTION && inner->reduce == REDUCE_SUM && !lower_bound_loops(w, inner, &more))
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
    if (!lower_whole(w, body, &lowered, &own) || !lower_check_unconditioned(w, body, own & bound))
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

static dtype type_of_group(const lowering *w, const array *target, const group *g)
{
    const reference left = {&(value){.array = target}, w->resolved.mentions[0].subscripts};
    const nest *own = draft_finish(w->scope->arena, w->resolved.draft, left, g->body, g->loops, NULL);
    return own ? nest_compute_type(own) : DTYPE_F64;
}

static const expr *body_in_f64(const lowering *w, const expr *body)
{
    nest *draft = w->resolved.draft;
    const reference first = draft->references[0];
    draft_read(w->scope->arena, draft, first.value, first.subscripts); /* a tape has no read at place 0 */
    nest whole = *draft;
    whole.body = body;
    return mixed_body_in_f64(w->scope->arena, &whole);
}

const array *lower_widen(lowering *w, const array *target)
{
    scope *s = w->scope;
    if (dtype_is_plain(dtype_real(target->type)))
        return target;

    dtype widest = dtype_is_integer(target->type) ? DTYPE_I64 : DTYPE_F32;
    for (const group *g = w->groups; g < w->groups + w->group_count; g++)
        widest = type_of_group(w, target, g) == widest ? widest : DTYPE_F64;
    const bool is_extreme = w->clause->reduce == REDUCE_MAX || w->clause->reduce == REDUCE_MIN;
    if (widest == target->type || (widest == DTYPE_I64 && target->type != DTYPE_BOOL && !is_extreme))
        return target; /* sums and products wrap round alike at any step */
    s->program->differs_in_analysis = true;
    if (s->given->for_analysis || s->given->narrow_temporaries)
        return target;

    for (group *g = w->groups; widest == DTYPE_F64 && g < w->groups + w->group_count; g++)
        if (type_of_group(w, target, g) == DTYPE_F32 && w->resolved.draft->reference_count)
            g->body = body_in_f64(w, g->body);
    array *wide = ARENA_COPY(s->arena, target, 1);
    wide->name = scope_temporary_name(s, w->clause->left->name, "total");
    wide->type = widest;
    return wide;
}

const value *lower_converted(lowering *w, const value *v, const array *to)
{
    if (!v || v->array == to)
        return v;
    const value *made = scope_new_value(w->scope, to);
    nest *copy = draft_whole_copy(w->scope->arena, made, v, w->clause->at);
    scope_add_statement(w->scope, (statement){.kind = STATEMENT_NEST, .nest = copy});
    return made;
}

static const value *add_groups(lowering *w, const array *target, affine *subscripts, const value *base)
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
        const expr *body = c->subtracts ? lower_negated(w->scope->arena, w->groups[g].body) : w->groups[g].body;
        const limits own = limits_of(&w->windows, c->reduce, w->groups[g].loops);
        model.base = limits_add_nests(&own, &model, target, subscripts, body, w->groups[g].loops);
        model.accumulates = true;
        if (!model.base)
            return NULL;
    }
    return model.base;
}

const value *lower_groups(lowering *w, const array *target, affine *subscripts, const value *base)
{
    bool has_parts = w->group_count > 1;
    for (int k = 0; k < w->resolved.where.count; k++)
        has_parts |= w->resolved.where.items[k].excludes;
    const array *total = has_parts ? lower_widen(w, target) : target;
    if (total == target)
        return add_groups(w, target, subscripts, base);
    return lower_converted(w, add_groups(w, total, subscripts, lower_converted(w, base, total)), target);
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
    if (s->given->for_analysis)
        lower_merge_picked(&w);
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
    const dtype type = test.reads_reals || !test.reads_integers ? s->given->default_type : DTYPE_BOOL;
    const array *holder = draft_array_over(s->arena, w.resolved.draft, 0, "until", type);
    reference left = {scope_new_value(s, holder), draft_lone_subscripts(s->arena, 0)};
    return draft_finish(s->arena, w.resolved.draft, left, test.expr, 0, s->diag);
}
