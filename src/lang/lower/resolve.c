#include "lang/lower/resolve.h"

#include "base/integer.h"
#include "lang/lower/constant.h"
#include "lang/lower/integers.h"
#include "lang/lower/later_extent.h"
#include "lang/lower/split.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <inttypes.h>

typedef struct {
    scope *scope;
    resolved *result;
    const node *target; /* or NULL */
    const node *first_use[NEST_MAX_LOOPS];
} resolver;

static bool is_variable(scope *s, const node *n)
{
    return n->kind == NODE_NAME && scope_index(s, n->name)->kind != DEFINED_CONST;
}

bool resolve_is_index(scope *s, const node *n)
{
    return is_variable(s, n) && !scope_array(s, n->name)->is_position;
}

static bool is_computed(scope *s, const node *n, bool in_function)
{
    if (n->kind == NODE_NAME)
        return is_variable(s, n) && (in_function || !resolve_is_index(s, n));
    if (n->kind != NODE_OPERATION)
        return n->kind == NODE_VALUE ? in_function : n->kind != NODE_NUMBER && n->kind != NODE_LEN;

    bool found = false;
    for (int k = 0; !found && k < n->count; k++)
        found = is_computed(s, n->children[k], in_function || expr_has(n->operation, OP_FUNCTION));
    return found;
}

bool resolve_is_computed(scope *s, const node *n)
{
    return is_computed(s, n, false);
}

/* In a reduction's body, a bare name is a scalar again. */
static loop_set named_loops(scope *s, const node *n, bool in_subscript)
{
    if (n->kind == NODE_NAME)
        return in_subscript && resolve_is_index(s, n) && !scope_index(s, n->name)->fixed
                   ? affine_loops((affine[]){scope_index_form(s, n->name)})
                   : 0;

    loop_set loops = 0, bound = 0;
    for (int k = 0; n->kind != NODE_LEN && k < n->count; k++)
        if (n->kind == NODE_REDUCTION && k < n->count - 1)
            bound |= named_loops(s, n->children[k], true);
        else
            loops |= named_loops(s, n->children[k],
                                 n->kind == NODE_ELEMENT || n->kind == NODE_VALUE ||
                                     (in_subscript && n->kind != NODE_REDUCTION));
    return loops & ~bound;
}

loop_set resolve_named_loops(scope *s, const node *n)
{
    return named_loops(s, n, n->kind != NODE_NAME);
}

int resolve_mention(const resolved *statement, const node *n)
{
    const int *place = table_find(&statement->places, &n, sizeof n);
    return place ? *place : -1;
}

static bool collect(resolver *r, const node *n);

static bool collect_indices(resolver *r, const node *subscript)
{
    scope *s = r->scope;
    nest *draft = r->result->draft;
    if (resolve_is_index(s, subscript) && scope_index(s, subscript->name)->loop < 0) {
        if (draft->loop_count == NEST_MAX_LOOPS)
            return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, subscript->at,
                             "the statement has more indices than the limit of %d", NEST_MAX_LOOPS);
        r->first_use[draft->loop_count] = subscript;
        r->result->indices[draft->loop_count] = scope_index(s, subscript->name);
        if (scope_index(s, subscript->name)->fixed)
            r->result->fixed |= LOOP_BIT(draft->loop_count);
        draft->loops[draft->loop_count].name = subscript->name->text;
        scope_index(s, subscript->name)->loop = draft->loop_count++;
    }
    if (subscript->kind == NODE_NAME ? !resolve_is_index(s, subscript)
                                     : subscript->kind != NODE_OPERATION && subscript->kind != NODE_APPLICATION)
        return collect(r, subscript);
    for (int k = 0; k < subscript->count; k++)
        if (!collect_indices(r, subscript->children[k]))
            return false;
    return true;
}

static bool collect(resolver *r, const node *n)
{
    scope *s = r->scope;
    if (n->kind == NODE_LEN)
        return true;
    if (n->kind == NODE_ELEMENT || is_variable(s, n)) {
        *table_slot(&r->result->places, &n, sizeof n) = ARENA_COPY(s->arena, &r->result->mention_count, 1);
        ARENA_PUSH(s->arena, r->result->mentions, r->result->mention_count)->node = n;
    }
    for (int k = 0; k < n->count; k++) {
        const node *child = n->children[k];
        bool binds = n->kind == NODE_REDUCTION && k < n->count - 1;
        if (binds && !resolve_is_index(s, child))
            return SCOPE_FAIL(s, child->at, "'%s' is a const, not an index", child->name->text);
        if (binds && scope_index(s, child->name)->fixed)
            return SCOPE_FAIL(s, child->at, "'%s' is fixed by an enclosing for, so it cannot be summed",
                              child->name->text);
        bool is_subscript = binds || n->kind == NODE_ELEMENT || n->kind == NODE_VALUE;
        if (!(is_subscript ? collect_indices(r, child) : collect(r, child)))
            return false;
    }
    return true;
}

bool resolve_scalar_target(scope *s, const node *name)
{
    const char *text = name->name->text;
    if (scope_index(s, name->name)->kind == DEFINED_CONST || symbol_is_complex_const(name->name))
        return SCOPE_FAIL(s, name->at, "'%s' is a const, so it cannot be assigned", text);
    return name->name != syntax_find(s->syntax, "inf") || SCOPE_FAIL(s, name->at, "inf is a number, not a scalar");
}

/* A bare name that is also an index could be its extent, its value or an input. */
static bool check_scalar_read(scope *s, const node *n)
{
    const index_meaning *index = scope_index(s, n->name);
    const array_meaning *scalar = scope_array(s, n->name);
    const char *name = n->name->text;
    if (scalar->assigned || scalar->is_position || (scalar->array && scalar->array->rank))
        return true;
    if (index->kind != DEFINED_SIZE && !index->fixed && (index->loop < 0 || scalar->array))
        return true;
    return SCOPE_FAIL(s, n->at,
                      "'%s' is an index: write len(%s) for its extent or value(%s) for the index itself, or give the "
                      "scalar input another name",
                      name, name, name);
}

static const char *shape_source(const scope *s, const array_meaning *m)
{
    if (m->origin == SHAPE_GIVEN)
        return "as it was given";
    return arena_format(s->arena, "%s line %d", m->origin == SHAPE_DECLARED ? "declared on" : "from its first use on",
                        m->shaped_at.line);
}

static bool check_rank(scope *s, const node *n)
{
    const array_meaning *m = scope_array(s, n->name);
    return !m->array || m->array->rank == n->count ||
           SCOPE_FAIL(s, n->at, "'%s' has %d subscript%s here, but its shape is %s, %s", n->name->text, n->count,
                      n->count == 1 ? "" : "s", scope_print_shape(s, m->array->rank, m->array->shape),
                      shape_source(s, m));
}

/* A .tns file without a header does not tell of its last slices if they are empty. */
static const char *hint_for_shorter(const array *of)
{
    return of->sparse_axes ? "; if the sparse array ends in empty slices, declare its shape with `array`" : "";
}

/* An index without a size takes the extent of an axis that it subscripts alone. */
static bool match_lone_index(scope *s, const node *element, int axis)
{
    const node *subscript = element->children[axis];
    const array_meaning *m = scope_array(s, element->name);
    index_meaning *index = scope_index(s, subscript->name);
    int64_t length = m->array->shape[axis];
    if (index->extent < 0) {
        index->extent = length;
        index->sized_from = m->array;
        index->sized_axis = axis;
    }
    if (index->extent == length)
        return true;
    if (index->sized_from)
        return SCOPE_FAIL(
            s, subscript->at,
            "index '%s' has extent %" PRId64 " from axis %d of '%s', but axis %d of '%s' has %" PRId64 "%s",
            subscript->name->text, index->extent, index->sized_axis + 1, index->sized_from->name, axis + 1,
            m->array->name, length, hint_for_shorter(index->extent < length ? index->sized_from : m->array));
    /* Using a part of a given array is more often a wrong size than a wish. */
    if (m->origin != SHAPE_GIVEN || element->name->mixed_axes >> axis & 1)
        return true;
    return SCOPE_FAIL(s, subscript->at, "index '%s' has size %" PRId64 ", but axis %d of '%s' has %" PRId64 "%s",
                      subscript->name->text, index->extent, axis + 1, m->array->name, length,
                      index->extent < length ? "; to use only a part of an input, declare it with `array`"
                                             : hint_for_shorter(m->array));
}

static void look_ahead_for_extents(scope *s, const node *target)
{
    for (int axis = 0; axis < target->count; axis++) {
        const node *subscript = target->children[axis];
        if (resolve_is_index(s, subscript) && scope_index(s, subscript->name)->extent < 0)
            scope_index(s, subscript->name)->extent = later_extent(s, target->name, axis);
    }
}

static bool settle_extents(resolver *r)
{
    scope *s = r->scope;
    for (int k = 0; k < r->result->mention_count; k++) {
        const node *n = r->result->mentions[k].node;
        if (!scope_adopt_given_shape(s, n) || !check_rank(s, n))
            return false;
        if (n != r->target && n->kind == NODE_NAME && !check_scalar_read(s, n))
            return false;
        for (int axis = 0; axis < n->count && scope_array(s, n->name)->array; axis++)
            if (resolve_is_index(s, n->children[axis]) && !match_lone_index(s, n, axis))
                return false;
    }
    if (r->target && !s->given->default_extent)
        look_ahead_for_extents(s, r->target);

    nest *draft = r->result->draft;
    for (int l = 0; l < draft->loop_count; l++)
        if (!constant_len(s, r->first_use[l], &draft->loops[l].extent))
            return false;
    return true;
}

static bool evaluate_subscripts(scope *s, const nest *draft, mention *a)
{
    a->subscripts = ARENA_NEW(s->arena, affine, a->node->count);
    for (int axis = 0; axis < a->node->count; axis++) {
        const node *subscript = a->node->children[axis];
        division_obstacle obstacle = {.is_met = resolve_is_computed(s, subscript)};
        if (!obstacle.is_met && constant_subscript(s, subscript, draft, &a->subscripts[axis], &obstacle))
            continue;
        if (!obstacle.is_met)
            return false;
        if (!integers_is_whole(s, subscript))
            return SCOPE_FAIL(s, subscript->at,
                              "'%s' cannot be in a subscript, since it may not be a whole number; write floor() or "
                              "round() around it, or declare its arrays as integers",
                              scope_quote(s, subscript));
        a->computed_axes |= UINT32_C(1) << axis;
    }
    return true;
}

/* The least shape that holds all of the statement's subscripts of the array of mention `first`. */
static bool infer_shape(scope *s, const resolved *all, int first)
{
    const node *n = all->mentions[first].node;
    int64_t shape[ARRAY_MAX_RANK] = {0};
    for (int k = first; k < all->mention_count; k++) {
        const mention *a = &all->mentions[k];
        for (int axis = 0; a->node->name == n->name && axis < a->node->count; axis++)
            if (a->computed_axes >> axis & 1 && !s->given->default_extent)
                return SCOPE_FAIL(s, a->node->at,
                                  "the subscript '%s' does not tell how large '%s' is; declare its shape with `array`",
                                  scope_quote(s, a->node->children[axis]), n->name->text);
            else if (!loops_are_empty(affine_loops(&a->subscripts[axis]), all->draft))
                shape[axis] = max64(shape[axis], affine_range(&a->subscripts[axis], all->draft).high + 1);
    }

    for (int axis = 0; axis < n->count; axis++)
        if (shape[axis] > NEST_MAX_MAGNITUDE)
            return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, n->at, "'%s' would need an extent past the limit of 2^56",
                             n->name->text);
    return scope_shape_array(s, n, n->count, shape, SHAPE_INFERRED);
}

/* Each index of a condition is the statement's, or that of an enclosing `for`. */
static bool collect_condition(resolver *r, const node *n)
{
    scope *s = r->scope;
    if (resolve_is_index(s, n) && scope_index(s, n->name)->loop < 0 && !scope_index(s, n->name)->fixed)
        return SCOPE_FAIL(s, n->at, "'%s' is not an index of this statement; for a number, use a const or len(%s)",
                          n->name->text, n->name->text);
    if (n->kind == NODE_NAME || n->kind == NODE_LEN || n->kind == NODE_NUMBER ||
        (n->kind == NODE_ELEMENT && integers_is_whole(s, n)))
        return collect_indices(r, n);
    if (n->kind != NODE_OPERATION)
        return SCOPE_FAIL(
            s, n->at,
            "'%s' cannot be in a condition, which compares indices and integers, like j <= 2*i + 1; to test "
            "other values, write when(x[i] > 0, ...)",
            scope_quote(s, n));
    for (int k = 0; k < n->count; k++)
        if (!collect_condition(r, n->children[k]))
            return false;
    return true;
}

/* The first axis that the mention may leave at a point that meets the conditions, or -1. */
static int leaving_axis_within(scope *s, const resolved *all, const mention *a)
{
    const array *of = scope_array(s, a->node->name)->array;
    for (int axis = 0; axis < of->rank; axis++)
        if (!where_keeps_inside(s->arena, all->where, all->draft, &a->subscripts[axis], of->shape[axis]))
            return axis;
    return -1;
}

static bool check_range(scope *s, const resolved *all, const mention *a)
{
    const nest *draft = all->draft;
    const array_meaning *m = scope_array(s, a->node->name);
    int axis = reference_leaving_axis(&(reference){&(value){.array = m->array}, a->subscripts}, draft);
    if (axis < 0 || m->may_leave)
        return true;
    if (all->where.count)
        axis = leaving_axis_within(s, all, a);
    /* Either only points outside the domain leave the array, or the extents are arbitrary and the program not at fault.
     */
    if (axis < 0 || s->given->default_extent) {
        m->array->padded = true;
        return true;
    }
    const node *subscript = a->node->children[axis];
    interval range = affine_range(&a->subscripts[axis], draft);
    if (range.low < 0)
        return SCOPE_FAIL(s, subscript->at,
                          "the subscript '%s' of '%s' goes down to %" PRId64 ", but axes start at 0; shift it, or "
                          "declare the array with `pad`",
                          scope_quote(s, subscript), m->array->name, range.low);
    return SCOPE_FAIL(s, subscript->at,
                      "the subscript '%s' of '%s' goes up to %" PRId64 ", outside its shape %s, %s; give the indices "
                      "smaller sizes, or declare the array larger or with `pad`",
                      scope_quote(s, subscript), m->array->name, range.high,
                      scope_print_shape(s, m->array->rank, m->array->shape), shape_source(s, m));
}

static bool resolve(scope *s, const clause *c, const node *target, const node *right, resolved *result)
{
    *result = (resolved){.draft = ARENA_NEW(s->arena, nest, 1), .places.arena = s->arena};
    resolver r = {.scope = s, .result = result, .target = target};
    if ((target && !collect(&r, target)) || !collect(&r, right))
        return false;
    for (int k = 0; k < c->condition_count; k++)
        if (!(c->conditions[k]->kind == NODE_ELEMENT ? collect : collect_condition)(&r, c->conditions[k]))
            return false;
    if (!settle_extents(&r))
        return false;

    if (target)
        split_for_divisions(s, result, target, false);
    split_for_divisions(s, result, right, false);
    for (int k = 0; k < c->condition_count; k++)
        split_for_divisions(s, result, c->conditions[k], true);
    if (!where_read(s, c, result->draft, &result->where))
        return false;
    for (int k = 0; k < result->mention_count; k++)
        if (!evaluate_subscripts(s, result->draft, &result->mentions[k]))
            return false;
    for (int k = 0; k < result->mention_count; k++) {
        const mention *a = &result->mentions[k];
        if (!scope_array(s, a->node->name)->array && !infer_shape(s, result, k))
            return false;
        if (!check_rank(s, a->node) || !check_range(s, result, a))
            return false;
    }
    return true;
}

bool resolve_assignment(scope *s, const clause *c, resolved *result)
{
    return (c->left->kind != NODE_NAME || resolve_scalar_target(s, c->left)) &&
           resolve(s, c, c->left, c->right, result);
}

bool resolve_expression(scope *s, const node *e, resolved *result)
{
    return resolve(s, &(clause){0}, NULL, e, result);
}
