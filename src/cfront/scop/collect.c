/* Finds the scop's loops and statements, and the points at which each statement runs. */
#include "base/integer.h"
#include "cfront/read/jumps.h"
#include "cfront/scop/accesses.h"
#include "cfront/simplify/subscripts.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/views.h"
#include "cfront/simplify/walk.h"

#include <isl/local_space.h>
#include <string.h>

/* A stencil in three dimensions has 27 cases of its borders. */
enum { MAX_STRIPS = 12, MAX_CASES = 32, MAX_SIMPLIFICATIONS = 256 };

typedef struct {
    scop *scop;
    int item;
    int *cases;     /* that the statements at hand may still be cut into */
    c_strip *strip; /* NULL if no loop is to be cut any more */
    hbltile_diag *diag;
} collector;

static bool collect(const collector *c, c_place at, const c_node **place);

static bool add_statement(const collector *c, c_place at, const c_node *n)
{
    scop *s = c->scop;
    if (s->statement_count == C_MAX_STATEMENTS)
        return C_UNSUPPORTED(c->diag, n, "a scop has at most %d statements", C_MAX_STATEMENTS);
    c_statement *st = ARENA_PUSH(s->arena, s->statements, s->statement_count);
    *st = (c_statement){.node = n, .item = c->item, .domain = isl_set_copy(at.where), .first_access = s->access_count};
    for (const c_loop *around = at.loop; around; around = around->outer, st->depth++)
        st->loops[around->depth] = around;
    const bool added = c_accesses_add(s, at, n, c->diag);
    st->access_count = s->access_count - st->first_access;
    return added;
}

static const char *name_of_loop(const scop *s, const c_loop *made)
{
    const c_variable *v = made->iterator;
    const char *name = v->symbol->name;
    bool is_free = strcmp(name, "inf") != 0;
    for (const c_loop *around = made->outer; around; around = around->outer)
        is_free = is_free && strcmp(around->name, name) != 0;
    for (const c_variable *other = s->variables; other < s->variables + s->function->symbol_count; other++)
        is_free = is_free && (other->role != C_DATA || strcmp(other->name, name) != 0);
    return is_free ? name : v->name;
}

static bool read_header(const collector *c, const c_node *n, c_loop *made)
{
    const c_node *start = n->children[0];
    const c_symbol *iterator = start->children[0]->symbol;
    made->iterator = scop_variable(c->scop, start->children[0]);
    made->start = start->children[1];
    made->step = c_step_of(c->scop, n->children[2], iterator);
    made->name = name_of_loop(c->scop, made);
    for (const c_loop *around = made->outer; around; around = around->outer)
        if (around->iterator == made->iterator)
            return C_UNSUPPORTED(c->diag, n, "'%s' is already the index of a loop around this one", iterator->spelling);
    if (made->depth == C_MAX_DEPTH)
        return C_UNSUPPORTED(c->diag, n, "loops are nested at most %d deep", C_MAX_DEPTH);
    return made->step || C_UNSUPPORTED(c->diag, n->children[2], "a loop must add a constant to its index");
}

/* From each point to the loop's next pass, or to all its later ones. */
static isl_map *onward(isl_set *like, const c_loop *of, bool only_next)
{
    const int direction = of->step == -1 ? -1 : 1, l = of->depth;
    isl_map *map = isl_map_universe(isl_space_map_from_set(isl_set_get_space(like)));
    for (int outer = 0; outer < l; outer++)
        map = isl_map_equate(map, isl_dim_in, outer, isl_dim_out, outer);
    map = (direction > 0 ? isl_map_order_lt : isl_map_order_gt)(map, isl_dim_in, l, isl_dim_out, l);
    return only_next ? (direction > 0 ? isl_map_lexmin : isl_map_lexmax)(map) : map;
}

/* The passes from the start on that come before the condition first fails. NULL if those are not affine. */
static isl_set *domain_of_loop(c_place at, const c_loop *made)
{
    isl_pw_aff *start = c_index(at, made->start);
    if (!start)
        return NULL;
    isl_set *around = isl_set_add_dims(isl_set_copy(at.where), isl_dim_set, 1);
    isl_pw_aff *counter =
        isl_pw_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(around)), isl_dim_set, made->depth);
    start = isl_pw_aff_add_dims(start, isl_dim_in, 1);
    isl_set *first =
        abs64(made->step) == 1 ? isl_pw_aff_eq_set(counter, isl_pw_aff_copy(start)) : isl_pw_aff_zero_set(counter);
    isl_pw_aff_free(start);
    first = isl_set_intersect(first, around);
    isl_set *ahead = isl_set_union(isl_set_copy(first), isl_set_apply(isl_set_copy(first), onward(first, made, false)));
    c_place inside = {at.scop, made, NULL};
    isl_set *holds = c_condition(inside, made->node->children[1]);
    if (!holds) {
        isl_set_free(ahead);
        return isl_set_free(first);
    }
    isl_set *fails = isl_set_subtract(isl_set_copy(ahead), isl_set_copy(holds));
    isl_set *domain =
        isl_set_subtract(isl_set_intersect(ahead, holds), isl_set_apply(fails, onward(first, made, false)));
    domain = isl_set_coalesce(domain);
    /* Now that the points are known at which the condition is tested, unsigned arithmetic can be judged. */
    inside.where = isl_set_union(first, isl_set_apply(isl_set_copy(domain), onward(domain, made, true)));
    holds = c_condition(inside, made->node->children[1]);
    domain = holds ? domain : isl_set_free(domain);
    isl_set_free(holds);
    isl_set_free(inside.where);
    return domain;
}

static bool collect_loop(const collector *c, c_place at, const c_node *n)
{
    c_loop *made = ARENA_NEW(c->scop->arena, c_loop, 1);
    *made = (c_loop){.node = n, .outer = at.loop, .depth = at.loop ? at.loop->depth + 1 : 0};
    const bool has_header = read_header(c, n, made), breaks = c_may_break(n->children[3]);
    if ((!made->step || breaks) && at.loop && n->end) /* an inner loop can be one statement */
        scop_take_as_data(c->scop, made->iterator);
    if (!has_header || breaks)
        return has_header && C_UNSUPPORTED(c->diag, n, "a `break` may end this loop early");
    made->domain = domain_of_loop(at, made);
    *ARENA_PUSH(c->scop->arena, c->scop->loops, c->scop->loop_count) = made;
    const c_place inside = {at.scop, made, made->domain};
    const affine counter = affine_of_loop(made->depth);
    if (!inside.where && at.loop && n->end)
        scop_take_as_data(c->scop, made->iterator);
    const c_node *test = n->children[1];
    if (!inside.where && c_is(test, C_BINARY, "&&") && !test->end) /* not written so, but made of a leading `break` */
        return C_UNSUPPORTED(c->diag, n, "a `break` may end this loop early");
    bool collected = inside.where || C_UNSUPPORTED(c->diag, n,
                                                   "the limits of this loop are not affine in the indices around it "
                                                   "and the sizes, or an unsigned number in them wraps around");
    if (collected && !c->scop->symbols && isl_set_is_empty(inside.where) != isl_bool_true &&
        !set_range(inside.where, &counter, &(interval){0}))
        collected = C_UNSUPPORTED(c->diag, n, "with these sizes the loop does not end");
    return collected && collect(c, inside, &n->children[3]);
}

static int statement_count_of(const c_node *n)
{
    int count = n->kind != C_BLOCK;
    for (int k = 0; n->kind == C_BLOCK && k < n->count; k++)
        count += statement_count_of(n->children[k]);
    return count;
}

/* False if a loop around them must be cut first. */
static bool simplify_subscripts(const collector *c, c_place at, const c_node **place)
{
    const bool runs = isl_set_is_empty(at.where) == isl_bool_false;
    for (int k = 0; runs && k < MAX_SIMPLIFICATIONS && (*place)->kind != C_IF; k++) {
        const bool may_branch =
            *c->cases > 1 && c->scop->statement_count + (8 * statement_count_of(*place)) < C_MAX_STATEMENTS;
        const c_node *simpler = c_simpler_subscripts(at, *place, may_branch, c->strip);
        if (!simpler)
            break;
        *c->cases -= simpler->kind == C_IF;
        *place = simpler;
    }
    return !c->strip || !c->strip->loop;
}

/* The loops may be cut for the subscripts under a test, but the domain should not keep the quotients that they lose. */
static void simplify_test(c_place at, const c_node *n)
{
    const bool runs = isl_set_is_empty(at.where) == isl_bool_false;
    const c_node *simpler = n->children[0];
    for (int k = 0; runs && simpler && k < MAX_SIMPLIFICATIONS; k++)
        simpler = c_simpler_subscripts(at, n->children[0] = simpler, false, NULL);
}

static bool collect(const collector *c, c_place at, const c_node **place)
{
    if (c_has_mark(*place) && c_has_no_points(c->scop, isl_set_copy(at.where)))
        *place = c_node_block(c->scop->arena, *place);
    if (c_node_has_loop(*place))
        *c->cases = MAX_CASES;
    else if (!simplify_subscripts(c, at, place))
        return false;

    const c_node *n = *place;
    if (n->kind == C_FOR && c->scop->variables[c_node_iterator(n)->number].role == C_ITERATOR)
        return collect_loop(c, at, n);
    if (n->kind == C_FOR && !at.loop)
        return C_UNSUPPORTED(c->diag, n, "the index of this loop is also that of one whose limits are not affine");
    if (n->kind == C_BLOCK || c_is(n, C_BINARY, ",")) {
        for (int k = 0; k < n->count; k++)
            if (!collect(c, at, &n->children[k]))
                return false;
        return true;
    }
    if (n->kind == C_IF)
        simplify_test(at, n);
    isl_set *holds = n->kind == C_IF ? c_condition(at, n->children[0]) : NULL;
    if (!holds && n->kind == C_IF && c_node_has_loop(n) && !at.loop)
        return C_UNSUPPORTED(c->diag, n,
                             "whether this loop runs depends on data, or on a condition that is not affine");
    if (!holds && n->kind == C_IF) { /* a test of data, with perhaps a cut of its own around it */
        c_node *block = c_node_block(c->scop->arena, n);
        c_node_append(c->scop->arena, block, n);
        const c_node *simpler = block;
        if (!c_node_has_loop(n) && !simplify_subscripts(c, at, &simpler))
            return false;
        *place = simpler->kind == C_IF ? simpler : simpler->children[0];
        if (simpler->kind == C_IF)
            return collect(c, at, place);
    }
    if (!holds)
        return add_statement(c, at, *place);
    bool collected = true;
    for (int k = 1; k < n->count && collected; k++) {
        c_place branch = at;
        branch.where = isl_set_coalesce(
            (k == 1 ? isl_set_intersect : isl_set_subtract)(isl_set_copy(at.where), isl_set_copy(holds)));
        collected = collect(c, branch, &n->children[k]);
        isl_set_free(branch.where);
    }
    isl_set_free(holds);
    return collected;
}

static bool collect_items(scop *s, c_strip *strip, hbltile_diag *diag)
{
    scop_release(s);
    s->statement_count = s->loop_count = s->access_count = 0;
    const c_place top = {s, NULL, isl_set_universe(isl_space_set_alloc(s->isl, 0, 0))};
    bool collected = true;
    for (int k = 0; k < s->item_count && collected; k++) {
        s->items[k].first = s->statement_count;
        collected = collect(&(collector){s, k, &(int){MAX_CASES}, strip, diag}, top, &s->items[k].node);
        s->items[k].end = s->statement_count;
    }
    isl_set_free(top.where);
    return collected;
}

bool scop_collect(scop *s, hbltile_diag *diag)
{
    for (int strips = 0;; strips++) {
        c_strip strip = {0};
        if (collect_items(s, strips < MAX_STRIPS ? &strip : NULL, diag))
            break;
        if (!strip.loop)
            return false;
        c_strip_loop(s, strip);
    }
    if (!s->has_time_levels || s->keeps_arrays)
        return true;
    c_split_time_levels(s);
    return collect_items(s, NULL, diag);
}
