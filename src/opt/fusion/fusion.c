#include "opt/fusion/fusion.h"

#include "ad/conditions.h"
#include "base/integer.h"
#include "loopnest/arithmetic.h"
#include "loopnest/def_use.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"

enum {
    MAX_OPERATIONS = 96, /* in a fused body, which must still compile quickly and fit the registers */
    MAX_REFERENCES = 24,
    STENCIL_ROOM = 3,             /* times those, for a wide stencil in a map, whose register tile is small */
    MAX_REPEATED = 16,            /* cheap operations for each element, against a store and a load from memory */
    MIN_EPILOGUE_POINTS = 1 << 15 /* a smaller output stays in the cache, and its threads may have to split the sum */
};

/* Whether each axis has a loop of its own, so that every element of the array gets the value of one point. */
static bool is_map(const nest *n)
{
    return reference_covers_array(n->references, n) && reference_loops(n->references) == all_loops(n) &&
           !n->constraint_count && !nest_is_sparse(n) && nest_box_points(n) > 0;
}

static bool computes_in(const nest *n, dtype type)
{
    for (int r = 1; r < n->reference_count; r++) {
        const dtype own = n->references[r].value->array->type;
        if (own != type && dtype_is_plain(own)) /* any other is widened to the type as it is loaded */
            return false;
    }
    return nest_compute_type(n) == type;
}

static bool has_one_type(const nest *n, dtype type)
{
    return n->references[0].value->array->type == type && computes_in(n, type);
}

static int add_reference(arena *a, nest *n, reference added)
{
    for (int r = 1; r < n->reference_count; r++)
        if (reference_equal(&n->references[r], &added))
            return r;
    reference *longer = ARENA_NEW(a, reference, n->reference_count + 1);
    for (int r = 0; r < n->reference_count; r++)
        longer[r] = n->references[r];
    longer[n->reference_count] = added;
    n->references = longer;
    return n->reference_count++;
}

static nest *nest_at(const fusion *f, int time)
{
    return f->timeline->events[time].statement.nest;
}

/* When a nest in the user's own block makes a value that nothing else uses, else -1. */
static int private_maker(const fusion *f, const value *v, int user)
{
    const event *events = f->timeline->events;
    int time = f->timeline->made_at[v->id];
    bool is_nest = time >= 0 && events[time].statement.kind == STATEMENT_NEST;
    return is_nest && f->users[v->id] == 1 && events[time].block == events[user].block ? time : -1;
}

static nest *as_map(const fusion *f, const nest *n)
{
    bool reads_base = n->accumulates && n->base;
    if (!is_map(n) || (reads_base && f->timeline->made_at[n->base->id] < 0) ||
        n->reference_count > STENCIL_ROOM * MAX_REFERENCES)
        return NULL;
    nest *map = ARENA_COPY(f->arena, n, 1);
    if (reads_base) {
        int old = add_reference(f->arena, map, (reference){n->base, n->references[0].subscripts});
        map->body = expr_binary(f->arena, reduction_operation(n->reduce), expr_read(f->arena, old), n->body);
    }
    map->base = NULL;
    map->accumulates = false;
    map->reduce = REDUCE_SUM;
    return map;
}

nest *fusion_as_map(const fusion *f, int s)
{
    return as_map(f, nest_at(f, s));
}

/* A `where` does not matter to a user that reads only elements at which it holds. */
static nest *as_map_for(const fusion *f, const nest *maker, const nest *user)
{
    nest everywhere = *maker;
    everywhere.constraint_count = 0;
    nest *map = as_map(f, &everywhere);
    for (int r = 1; map && maker->constraint_count && r < user->reference_count; r++)
        if (user->references[r].value == maker->references[0].value &&
            !conditions_hold_for(maker, user, &user->references[r]))
            return NULL;
    return map;
}

static affine at_element(const nest *map, const affine *f, const affine *element)
{
    affine composed = {.constant = f->constant};
    for (int axis = 0; axis < map->references[0].value->array->rank; axis++)
        affine_add_multiple(&composed,
                            f->coefficient[__builtin_ctz(affine_loops(&map->references[0].subscripts[axis]))],
                            &element[axis]);
    return composed;
}

/* A body copied into the host. With `element`, the nest is a map, taken at those subscripts of the host's loops. Reads
 * of the value that `inner` makes become its body. */
static const expr *copy_body(arena *a, nest *host, const nest *n, const affine *element, const nest *inner)
{
    arena scratch = {0};
    tape body = tape_of_nest(&scratch, n);
    const expr **copies = ARENA_NEW(&scratch, const expr *, body.count);
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        if (op->kind == EXPR_NUMBER) {
            copies[o] = expr_number(a, op->number);
        } else if (op->kind == EXPR_INDEX) {
            affine index = element ? at_element(n, op->index, element) : *op->index;
            copies[o] = expr_index(a, &index);
        } else if (op->kind == EXPR_READ) {
            reference read = n->references[op->reference];
            read.subscripts = ARENA_COPY(a, read.subscripts, read.value->array->rank);
            for (int axis = 0; axis < read.value->array->rank && element; axis++)
                read.subscripts[axis] = at_element(n, &read.subscripts[axis], element);
            copies[o] = inner && read.value == inner->references[0].value
                            ? copy_body(a, host, inner, read.subscripts, NULL)
                            : expr_read(a, add_reference(a, host, read));
        } else if (expr_operand_count(op->kind) == 1) {
            copies[o] = expr_unary(a, op->kind, copies[op->operand[0]]);
        } else {
            copies[o] = expr_binary(a, op->kind, copies[op->operand[0]], copies[op->operand[1]]);
        }
    }

    const expr *copy = copies[body.count - 1];
    arena_free(&scratch);
    return copy;
}

static double cost_of_map(const tape *body)
{
    double cost = -1; /* one read takes the place of the map's result */
    for (const operation *op = body->operations; op < body->operations + body->count; op++)
        cost += op->kind == EXPR_READ ? 1 : operation_cost(body, op);
    return cost;
}

/* Whether the user multiplies the map's result, and that is padding in places. A stored 0 absorbs no infinity. */
static bool multiplies_padding(arena *a, const nest *user, const tape *outer, const nest *map, const tape *inner)
{
    if (!arithmetic_padded_factors(a, map, inner)[inner->count - 1].count)
        return false;
    for (const operation *op = outer->operations; op < outer->operations + outer->count; op++)
        for (int k = 0; arithmetic_passes_padding(op->kind) && k < expr_operand_count(op->kind); k++) {
            const operation *factor = &outer->operations[op->operand[k]];
            if (factor->kind == EXPR_READ && user->references[factor->reference].value == map->references[0].value)
                return true;
        }
    return false;
}

static bool pays_to_inline(arena *a, const nest *user, const nest *map)
{
    const value *made = map->references[0].value;
    tape outer = tape_of_nest(a, user), inner = tape_of_nest(a, map);
    int reads = 0;
    for (const operation *op = outer.operations; op < outer.operations + outer.count; op++) {
        if (op->kind != EXPR_READ || user->references[op->reference].value != made)
            continue;
        if (reference_leaving_axis(&user->references[op->reference], user) >= 0)
            return false; /* the padding is of the result, not of what it is made from */
        reads++;
    }
    double repeats = reads * (double)nest_box_points(user) / (double)nest_box_points(map) - 1;
    const int room = repeats <= 0 && is_map(user) && map->reference_count > MAX_REFERENCES ? STENCIL_ROOM : 1;
    return repeats * cost_of_map(&inner) <= MAX_REPEATED &&
           outer.count + reads * inner.count <= room * MAX_OPERATIONS &&
           user->reference_count + reads * (map->reference_count - 1) <= room * MAX_REFERENCES &&
           has_one_type(user, made->array->type) && has_one_type(map, made->array->type) &&
           !multiplies_padding(a, user, &outer, map, &inner);
}

/* The user with the map that makes this value written into it, or NULL. */
static nest *inlined(const fusion *f, const nest *user, int time, const value *made)
{
    int maker = private_maker(f, made, time);
    const nest *map =
        maker >= 0 && user->base != made && nest_box_points(user) > 0 ? as_map_for(f, nest_at(f, maker), user) : NULL;
    arena scratch = {0};
    const bool pays = map && !map->lays_out && !nest_is_sparse(user) && pays_to_inline(&scratch, user, map);
    arena_free(&scratch);
    if (!pays)
        return NULL;

    nest *host = ARENA_COPY(f->arena, user, 1);
    host->reference_count = 1;
    host->body = copy_body(f->arena, host, user, NULL, map);
    return host;
}

/* Counts a statement in, or with -1 out, among the users of each value that it needs. */
static void count_user(fusion *f, const nest *n, int change)
{
    for (int r = 1; r < n->reference_count; r++) {
        int first = 1;
        while (n->references[first].value != n->references[r].value)
            first++;
        f->users[n->references[r].value->id] += first == r ? change : 0;
    }
    if (n->base && !nest_reads(n, n->base))
        f->users[n->base->id] += change;
}

static bool absorb_one(fusion *f, int s)
{
    const nest *map = fusion_as_map(f, s), *user = map ? map : nest_at(f, s);
    for (int r = 1; r < user->reference_count && user->reference_count <= MAX_REFERENCES; r++) {
        nest *host = inlined(f, user, s, user->references[r].value);
        if (!host)
            continue;
        count_user(f, nest_at(f, f->timeline->made_at[user->references[r].value->id]), -1);
        count_user(f, nest_at(f, s), -1);
        count_user(f, host, 1);
        f->timeline->events[s].statement.nest = host;
        return true;
    }
    return false;
}

/* A reduction needs no base that only holds its identity, which on a device would take a launch of its own. */
static void drop_identity_base(fusion *f, int s)
{
    const nest *n = nest_at(f, s);
    const int maker = n->accumulates && n->base && !nest_reads(n, n->base) ? private_maker(f, n->base, s) : -1;
    const nest *fill = maker >= 0 ? nest_at(f, maker) : NULL;
    if (!fill || !is_map(fill) || fill->accumulates || fill->body->kind != EXPR_NUMBER ||
        fill->body->number != reduction_identity(n->reduce) || !dtype_is_plain(n->base->array->type) ||
        !reference_covers_array(n->references, n) || n->constraint_count || nest_is_sparse(n) || !nest_box_points(n))
        return;

    nest *alone = ARENA_COPY(f->arena, n, 1);
    alone->base = NULL;
    alone->accumulates = false;
    count_user(f, fill, -1);
    f->users[n->base->id]--;
    f->timeline->events[s].statement.nest = alone;
}

fusion fusion_of_producers(arena *a, const program *p, timeline *t, bool is_on_device)
{
    fusion f = {a, t, ARENA_NEW(a, int, p->value_count), false, is_on_device};
    for (int id = 0; id < p->value_count; id++)
        f.has_layers |= p->values[id]->array->in_panels;

    arena scratch = {0};
    const use_list all = def_use_of_program(&scratch, p, t).all;
    for (int k = 0; k < all.count; k++)
        f.users[all.uses[k]->value->id] = all.uses[k]->reader_count + all.uses[k]->escapes;
    arena_free(&scratch);

    for (int s = 0; is_on_device && s < t->count; s++)
        if (t->events[s].statement.kind == STATEMENT_NEST)
            drop_identity_base(&f, s);
    for (int s = 0; s < t->count; s++)
        while (t->events[s].statement.kind == STATEMENT_NEST && absorb_one(&f, s))
            continue;
    return f;
}

/* Whether the map reads this value only at the element that it writes. */
static bool reads_in_step(const nest *map, const value *v)
{
    const array *written = map->references[0].value->array;
    for (int r = 1; r < map->reference_count; r++) {
        if (map->references[r].value != v)
            continue;
        if (v->array->rank != written->rank)
            return false;
        for (int axis = 0; axis < written->rank; axis++)
            if (v->array->shape[axis] != written->shape[axis] ||
                !affine_equal(&map->references[r].subscripts[axis], &map->references[0].subscripts[axis]))
                return false;
    }
    return true;
}

bool fusion_is_layer(const nest *n)
{
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value->array->in_panels)
            return true;
    return false;
}

const value *fusion_sum_finished(const fusion *f, int consumer)
{
    const nest *map = fusion_as_map(f, consumer);
    if (!map || map->reference_count > MAX_REFERENCES || tape_of_nest(f->arena, map).count > MAX_OPERATIONS)
        return NULL;
    /* A device finishes each sum in registers, so it can round that to a half as it stores it. */
    const dtype stored = map->references[0].value->array->type;
    const dtype type = f->is_on_device && dtype_is_half(stored) ? DTYPE_F32 : stored;
    for (int r = 1; r < map->reference_count; r++) {
        const value *made = map->references[r].value;
        int maker = private_maker(f, made, consumer);
        if (maker < 0 || !reads_in_step(map, made))
            continue;
        const nest *sum = nest_at(f, maker);
        if (!(sum->base && sum->accumulates) && !nest_is_sparse(sum) && sum->reference_count <= MAX_REFERENCES &&
            nest_box_points(sum) > nest_box_points(map) && nest_box_points(sum) != INT64_MAX &&
            has_one_type(sum, type) && computes_in(map, type) &&
            (nest_box_points(map) >= MIN_EPILOGUE_POINTS || fusion_is_layer(sum)))
            return made;
    }
    return NULL;
}

nest *fusion_with_epilogue(const fusion *f, const nest *sum, int consumer)
{
    const nest *map = fusion_as_map(f, consumer);
    const value *made = sum->references[0].value;
    nest *host = nest_copy(f->arena, sum);
    host->epilogue = copy_body(f->arena, host, map, sum->references[0].subscripts, NULL);
    host->name = arena_format(f->arena, "%s+%s", sum->name, map->name);
    for (int each = 0; each < host->reference_count; each++)
        if (host->references[each].value == made)
            host->references[each].value = map->references[0].value;
    return host;
}
