#include "cfront/translate/translate.h"

#include "base/integer.h"
#include "cfront/scop/symbols.h"
#include "cfront/translate/accumulators.h"
#include "cfront/translate/footprint.h"
#include "cfront/translate/scratch.h"
#include "loopnest/counting/region.h"

/* A block pays if a pass has this many points, and this many times the elements that its index picks out. */
enum { MIN_PASS = 512, MIN_REUSE = 4 };
enum { MIN_USES_OF_COPY = 16 };

/* A statement, or a loop that stays in order around some. */
typedef struct outline {
    int statement, level;
    const dependence *cause; /* NULL for a statement */
    statement_set set;
    int count;
    struct outline *parts;
} outline;

typedef struct {
    const translation *t;
    int level;
} at_level;

static const scratch *moved_scratch(const translation *t, const c_access *x)
{
    const scratch *own = t->order->scratch_of[x - t->order->scop->accesses];
    return own && own->can_move && own->depth > t->level ? own : NULL;
}

/* Those that remain once scratch has storage of its own. A nest reads the values from before it, so it may overwrite
 * what it reads. */
static loop_set levels_left(const translation *t, const dependence *d)
{
    const scratch *from = moved_scratch(t, d->from), *to = moved_scratch(t, d->to);
    if (from != to || (from && from->inlined))
        return 0;
    return d->levels & ~(from ? from->expandable : 0);
}

static bool counts(const void *context, const dependence *d)
{
    const at_level *c = context;
    return levels_left(c->t, d) >> c->level;
}

static bool is_member(statement_set set, int statement)
{
    for (int k = 0; k < set.count; k++)
        if (set.members[k] == statement)
            return true;
    return false;
}

/* The set's dependence at the outermost loop from `level` on, a true one if there is a choice; NULL if the set is one
 * statement that can be a nest. */
static const dependence *cause_of_order(const translation *t, statement_set set, int level, int *carrier)
{
    const dependence *cause = NULL;
    bool is_nest = set.count == 1;
    *carrier = C_MAX_DEPTH;
    for (const dependence *d = t->order->dependences; d < t->order->dependences + t->order->count; d++) {
        const loop_set levels = (levels_left(t, d) & ~SAME_PASS) >> level << level;
        if (!levels || !is_member(set, d->from->statement) || !is_member(set, d->to->statement))
            continue;
        is_nest = is_nest && !d->from->writes;
        const int l = __builtin_ctz(levels);
        if (!cause || l < *carrier ||
            (l == *carrier && d->from->writes && !d->to->writes && (!cause->from->writes || cause->to->writes)))
            cause = d;
        *carrier = l < *carrier ? l : *carrier;
    }
    return is_nest ? NULL : cause;
}

/* A loop that carries nothing sinks into the nests, past the one that stays in order. */
static void make_outline(const translation *t, outline *whole, int level)
{
    statement_set *components;
    whole->count = c_components(t->order, whole->set, counts, &(at_level){t, level}, C_MAX_DEPTH, &components);
    whole->parts = ARENA_NEW(t->order->scop->arena, outline, whole->count);
    for (int k = 0; k < whole->count; k++) {
        outline *part = &whole->parts[k];
        *part = (outline){.statement = components[k].members[0], .set = components[k]};
        part->cause = cause_of_order(t, part->set, level, &part->level);
        if (part->cause)
            make_outline(t, part, part->level + 1);
    }
}

/* A scratch that only one block uses needs no axis for that block's loop. */
static void share_storage(const translation *t, const outline *part)
{
    const scop *s = t->order->scop;
    for (int k = 0; part->cause && k < s->access_count; k++) {
        const scratch *own = t->order->scratch_of[k];
        bool is_inside = own && own->web == k;
        for (int other = 0; is_inside && other < s->access_count; other++)
            is_inside = t->order->scratch_of[other] != own || is_member(part->set, s->accesses[other].statement);
        t->table->sequential[k] |= is_inside ? LOOP_BIT(part->level) : 0;
    }
    for (int k = 0; k < part->count; k++)
        share_storage(t, &part->parts[k]);
}

static bool refuse(translation *t, const c_node *n, const char *reason)
{
    t->at = n->at;
    t->reason = reason;
    return false;
}

static bool refuse_recurrence(translation *t, const outline *block)
{
    const dependence *d = block->cause;
    const c_loop *carrier = t->order->scop->statements[d->from->statement].loops[block->level];
    return refuse(t, d->to->node,
                  arena_format(t->order->scop->arena,
                               "line %d %s an element of '%s' that line %d %s in an earlier pass of the loop over '%s'",
                               d->to->node->at.line, d->to->writes ? "overwrites" : "reads",
                               d->to->variable->symbol->spelling, d->from->node->at.line,
                               d->from->writes ? "wrote" : "read", carrier->iterator->symbol->spelling));
}

static loop_set loops_of_expression(const expr *e)
{
    loop_set loops = e->kind == EXPR_INDEX ? affine_loops(e->index) : 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_of_expression(e->operand[k]);
    return loops;
}

/* The loops on which the nest's elements or values depend. */
static loop_set loops_used(const nest *n)
{
    loop_set loops = loops_of_expression(n->body);
    for (int r = 0; r < n->reference_count; r++)
        loops |= reference_loops(&n->references[r]);
    return loops;
}

/* Leaves out the loops that stay in C, and those that the others determine, such as the loops over hand-made tiles.
 * NULL if the statement depends on one of the former. */
static isl_set *essential_domain(const translation *t, const c_statement *st, loop_set fixed)
{
    arena *a = t->order->scop->arena;
    frame plain = {ARENA_NEW(a, nest, 1), .dimensions = st->depth};
    for (int d = 0; d < st->depth; d++) {
        plain.loop[d] = plain.nest->loop_count++;
        plain.sign[d] = 1;
    }
    FOR_EACH_LOOP (d, c_symbol_loops(t->order->scop) << C_MAX_DEPTH) {
        plain.loop[d] = d;
        plain.sign[d] = 1;
    }

    const loop_set ordered = fixed | (LOOP_BIT(t->level) - 1);
    const loop_set used = c_nest_fill(t->table, t->order, st, &plain, ordered) ? 0 : loops_used(plain.nest);
    isl_set *domain = isl_set_copy(st->domain);
    bool depends = used & (LOOP_BIT(t->level) - 1);
    if (t->level) {
        isl_set *product = isl_set_flat_product(isl_set_copy(st->loops[t->level - 1]->domain),
                                                isl_set_project_out(isl_set_copy(domain), isl_dim_set, 0, t->level));
        depends |= isl_set_is_equal(product, domain) != isl_bool_true;
        isl_set_free(product);
    }
    for (int d = 0; d < st->depth; d++)
        if (d < t->level || (!((used | fixed) & LOOP_BIT(d)) && set_is_determined(domain, d)))
            domain = set_fixed_at_zero(domain, d);
    return depends ? isl_set_free(domain) : domain;
}

static bool overwrites_own_reads(const translation *t, int statement, loop_set fixed)
{
    for (const dependence *d = t->order->dependences; d < t->order->dependences + t->order->count; d++)
        if (d->from->statement == statement && d->to->statement == statement &&
            (levels_left(t, d) & ~fixed) >> t->level)
            return true;
    return false;
}

static loop_set loops_of_term(const nest *n, const expr *e)
{
    loop_set loops = e->kind == EXPR_READ ? reference_loops(&n->references[e->reference]) : 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_of_term(n, e->operand[k]);
    return loops;
}

/* Whether the sum has two products that each need all its loops. Apart, each keeps to a kernel's registers. */
static bool has_separate_products(const nest *n, loop_set fixed)
{
    const loop_set all = (LOOP_BIT(n->loop_count) - 1) & ~fixed;
    bool has = n->accumulates && n->reduce == REDUCE_SUM && n->body->kind == EXPR_ADD && __builtin_popcount(all) > 2 &&
               (all & ~reference_loops(&n->references[0]));
    for (int k = 0; has && k < 2; k++)
        has = (loops_of_term(n, n->body->operand[k]) & all) == all;
    for (int r = 1; has && r < n->reference_count; r++)
        has = n->references[r].value != n->references[0].value;
    return has && n->body->operand[1]->kind == EXPR_MULTIPLY;
}

static void add_nest(arena *a, c_step step, c_step *to)
{
    if (!has_separate_products(step.nest, step.fixed)) {
        *ARENA_PUSH(a, to->steps, to->count) = step;
        return;
    }
    for (int k = 0; k < 2; k++) {
        nest *term = ARENA_COPY(a, step.nest, 1);
        term->body = step.nest->body->operand[k];
        add_nest(a, (c_step){.nest = term, .fixed = step.fixed}, to);
    }
}

static bool add_piece(translation *t, const c_statement *st, isl_basic_set *piece, const frame_request *around,
                      c_step *to)
{
    arena *a = t->order->scop->arena;
    frame_request request = *around;
    for (int d = 0; d < st->depth; d++)
        request.names[d] = st->loops[d]->name;
    frame f;
    if (!frame_of(a, piece, &request, &f) || f.dimensions > st->depth)
        return refuse(t, st->node, "its points lie on a lattice that needs a division");
    const char *obstacle = c_nest_fill(t->table, t->order, st, &f, request.given | (LOOP_BIT(t->level) - 1));
    if (obstacle)
        return refuse(t, st->node, obstacle);
    c_step step = {.nest = f.nest, .fixed = c_symbol_loops(t->order->scop), .statement = st};
    FOR_EACH_LOOP (d, request.given)
        step.fixed |= LOOP_BIT(f.loop[d]);
    if (!f.nest->accumulates &&
        (step.fixed | reference_loops(&f.nest->references[0])) != LOOP_BIT(f.nest->loop_count) - 1)
        return refuse(t, st->node, "a condition ties one of its indices to the others");
    add_nest(a, step, to);
    return true;
}

static bool add_statement(translation *t, int statement, const frame_request *around, c_step *to)
{
    const scop *s = t->order->scop;
    const c_statement *st = &s->statements[statement];
    const scratch *own = st->target ? moved_scratch(t, scop_access(s, st, st->target, true)) : NULL;
    t->ordered[statement] = around->given | (LOOP_BIT(t->level) - 1);
    if ((own && own->inlined) || isl_set_is_empty(st->domain) == isl_bool_true)
        return true;
    isl_set *domain = essential_domain(t, st, around->given);
    if (!domain)
        return refuse(t, st->node, "it depends on the index of a loop that must stay as it is");
    isl_basic_set_list *pieces = set_convex_pieces(domain);
    const int count = isl_basic_set_list_size(pieces);
    bool added = count == 1 || (count > 1 && !overwrites_own_reads(t, statement, around->given)) ||
                 refuse(t, st->node, "it overwrites what it reads, and its points are not one convex set");
    for (int k = 0; k < count && added; k++)
        added = add_piece(t, st, isl_basic_set_list_get_at(pieces, k), around, to);
    isl_basic_set_list_free(pieces);
    return added;
}

typedef struct {
    int64_t points, window;
    bool varies; /* the passes differ in their domains */
} pass_cost;

static void add_cost(const c_step *step, loop_set symbols, pass_cost *cost)
{
    for (int k = 0; k < step->count; k++)
        add_cost(&step->steps[k], symbols, cost);
    const nest *n = step->nest;
    if (!n)
        return;
    int64_t tile[NEST_MAX_LOOPS], points = 1;
    for (int l = 0; l < n->loop_count; l++) {
        tile[l] = step->fixed & LOOP_BIT(l) ? 1 : n->loops[l].extent;
        points = saturating_mul(points, tile[l]);
    }
    cost->points = saturating_add(cost->points, points);
    for (int r = 0; r < n->reference_count; r++)
        if (reference_loops(&n->references[r]) & step->fixed & ~symbols)
            cost->window = saturating_add(cost->window, count_tile_footprint(&n->references[r], tile));
    for (int c = 0; c < n->constraint_count; c++)
        cost->varies |=
            (affine_loops(&n->constraints[c]) & step->fixed & ~symbols) && affine_range(&n->constraints[c], n).low < 0;
}

static bool pays(const scop *s, const c_step *block)
{
    pass_cost cost = {0};
    add_cost(block, c_symbol_loops(s), &cost);
    return !cost.varies && cost.points >= MIN_PASS && cost.window <= cost.points / MIN_REUSE;
}

static bool add_parts(translation *t, const outline *whole, const frame_request *around, c_step *to);

static bool add_block(translation *t, const outline *part, const frame_request *around, c_step *to)
{
    const scop *s = t->order->scop;
    const int l = part->level;
    const affine counter = affine_of_loop(l);
    const c_loop *carrier = s->statements[part->statement].loops[l];
    frame_request inside = *around;
    inside.given |= LOOP_BIT(l);
    inside.reversed |= carrier->step == -1 ? LOOP_BIT(l) : 0;
    if (!set_range(carrier->domain, &counter, &inside.ranges[l]))
        return refuse_recurrence(t, part);
    c_step block = {.block = {carrier->name, interval_length(inside.ranges[l])}};
    const bool added = add_parts(t, part, &inside, &block);
    if (t->must_pay && (!added || !pays(s, &block)))
        return refuse_recurrence(t, part);
    *ARENA_PUSH(s->arena, to->steps, to->count) = block;
    return added;
}

static bool add_parts(translation *t, const outline *whole, const frame_request *around, c_step *to)
{
    for (const outline *part = whole->parts; part < whole->parts + whole->count; part++)
        if (!(part->cause ? add_block(t, part, around, to) : add_statement(t, part->statement, around, to)))
            return false;
    return true;
}

static frame_request plain_request(const scop *s)
{
    if (!s->symbols)
        return (frame_request){.drops_single = true};
    return (frame_request){.drops_single = true, .symbol_count = s->symbols->count, .symbols = s->symbols->items};
}

static bool copy_back(translation *t, const c_access *write)
{
    arena *a = t->order->scop->arena;
    affine counters[C_MAX_DEPTH];
    isl_basic_set *elements = c_scratch_last(t->order, moved_scratch(t, write), write, counters, &(bool){false});
    frame f;
    if (!elements)
        return true;
    frame_request request = plain_request(t->order->scop);
    for (int axis = 0; axis < write->variable->rank; axis++)
        request.names[axis] = arena_format(a, "last%d", axis);
    if (!frame_of(a, elements, &request, &f))
        return refuse(t, write->node, "its last values cannot be copied back");
    const storage *from = c_storage_of(t->table, t->order, write);
    affine subscripts[C_MAX_RANK];
    for (int axis = 0; axis < write->variable->rank; axis++)
        subscripts[axis] = affine_of_loop(axis);
    nest *n = f.nest;
    n->at = write->node->at;
    n->references = ARENA_NEW(a, reference, n->reference_count = 2);
    n->references[0] = c_reference(a, c_storage_of_variable(t->table, write->variable), &f, subscripts);
    n->references[1] = c_reference(a, from, &f, subscripts);
    affine *pass = n->references[1].subscripts;
    FOR_EACH_LOOP (l, from->expanded) {
        counters[l].constant -= from->scratch->ranges[l].low;
        *pass++ = frame_form(&f, &counters[l]);
    }
    n->body = expr_read(a, 1);
    *ARENA_PUSH(a, t->root.steps, t->root.count) = (c_step){.nest = n, .fixed = c_symbol_loops(t->order->scop)};
    return true;
}

/* Kernels take a dense copy of an array that has row pointers, which must be safe to make, and worth it. */
static bool can_copy_rows(translation *t)
{
    const scop *s = t->order->scop;
    double points = 0;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (!x->variable->symbol->type.has_row_pointers || !is_member(t->set, x->statement))
            continue;
        if (!x->variable->has_whole_rows)
            return refuse(t, x->node, "they reach only part of the rows behind these pointers");
        for (int k = 0, is_first = points == 0; is_first && k < t->set.count; k++)
            points += set_size(s->arena, s->statements[t->set.members[k]].domain);
        const double starts =
            t->level ? set_size(s->arena, s->statements[x->statement].loops[t->level - 1]->domain) : 1;
        if (points < MIN_USES_OF_COPY * starts * (double)(x->variable->shape[0] * x->variable->shape[1]))
            return refuse(t, x->node, "a copy of the rows behind these pointers would cost more than it gains");
    }
    return true;
}

bool c_translate(translation *t)
{
    const scop *s = t->order->scop;
    if (t->must_pay && !can_copy_rows(t))
        return false;
    outline whole = {.set = t->set};
    t->table->level = t->level;
    t->table->replaces_loops = t->must_pay;
    t->ordered = ARENA_NEW(s->arena, loop_set, s->statement_count);
    make_outline(t, &whole, t->level);
    share_storage(t, &whole);
    const frame_request outermost = plain_request(s);
    if (!add_parts(t, &whole, &outermost, &t->root))
        return false;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->writes && is_member(t->set, x->statement) && moved_scratch(t, x) &&
            moved_scratch(t, x)->is_copied_back && !copy_back(t, x))
            return false;
    for (int k = 0; t->must_pay && k < t->set.count; k++) {
        const c_statement *st = &s->statements[t->set.members[k]];
        const char *obstacle = c_footprint_obstacle(s, st);
        if (obstacle)
            return refuse(t, st->node, obstacle);
    }
    if (!t->table->has_indirect)
        c_remove_accumulators(t->table, &t->root);
    return true;
}
