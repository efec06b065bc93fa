/* A rank's share of the calls. A large matrix stays spread. Any other goes whole to one rank, and batches and
 * right-hand sides are shared out. */
#include "dist/localizer.h"

#include "dist/matrix/spread_call.h"
#include "exec/plan/window_layout.h"

typedef struct {
    exchange_step step;
    comm *comm;
} agreement;

static bool agree(const exchange_step *step, void *const *arrays, hbltile_diag *diag)
{
    (void)arrays;
    return comm_agree(((const agreement *)step)->comm, true, diag);
}

/* A rank whose matrix is singular leaves the program, and meets the others here. */
static void add_agreement(localizer *z)
{
    const agreement step = {{.run = agree}, z->post->comm};
    local_add_exchange(z, ARENA_COPY(z->arena, &step, 1), NULL);
}

static void bring_result_home(localizer *z, const value *whole, const spread *where, held made)
{
    const spread home = local_home_of(z, whole);
    span own[ARRAY_MAX_RANK];
    spread_box(&home, z->rank, own);
    transfer *t = transfer_make(z->arena, &(transfer){.post = z->post, .from = *where, .to = home});
    const bool in_place = made.value && box_equal(whole->array->rank, own, made.box);
    const held result = in_place ? made : local_new(z, &home);
    if (!in_place || t->sends)
        local_add_transfer(z, t, in_place ? NULL : result.value, NULL, made.value);
    local_define(z, whole, result);
}

void local_add_matrix_call(localizer *z)
{
    const mapped_event *e = &z->mapping->events[z->time];
    const task *t = e->task;
    span loops[NEST_MAX_LOOPS];
    const bool works = task_loops(t, &e->placement, z->rank, ALL_PANELS, loops);
    spread *where = ARENA_NEW(z->arena, spread, t->access_count);
    held *boxes = ARENA_NEW(z->arena, held, t->access_count);
    for (int k = 0; k < t->access_count; k++) {
        const value *whole = t->accesses[k].value;
        where[k] = spread_of_access(t, &e->placement, k, ALL_PANELS);
        if (k >= t->result_count)
            boxes[k] = local_fetch(z, whole, &where[k], true, true);
        else if (works)
            boxes[k] = local_new(z, &where[k]);
    }
    if (works) {
        call *c = ARENA_COPY(z->arena, t->call, 1);
        c->results = ARENA_COPY(z->arena, c->results, c->result_count);
        c->arguments = ARENA_COPY(z->arena, c->arguments, c->argument_count);
        for (int k = 0; k < t->access_count; k++)
            (k < c->result_count ? &c->results[k] : &c->arguments[k - c->result_count])->value = boxes[k].value;
        loop_share *shares = ARENA_NEW(z->arena, loop_share, c->loop_count);
        c->shares = shares;
        for (int l = 0; l < c->loop_count; l++) {
            shares[l] = (loop_share){loops[l].first, loops[l].step, c->loops[l].extent};
            c->loops[l].extent = loops[l].count;
        }
        builder_add(&z->builder, statement_of_call(c));
    }
    add_agreement(z);
    for (int k = 0; k < t->result_count; k++)
        bring_result_home(z, t->accesses[k].value, &where[k], boxes[k]);
}

static void add_argument(localizer *z, call *step, const value *argument)
{
    ARENA_PUSH(z->arena, step->arguments, step->argument_count)->value = argument;
}

/* Those of a solver are made in the block that makes the matrix, and serve the later solvers too. */
static const value *add_factors(localizer *z, const call *c, const spread_call *s, bool *transposed)
{
    local_state *matrix = &z->values[c->arguments[0].value->id];
    if (matrix->factored && spread_call_shares_factors(s, matrix->factored, transposed))
        return matrix->factors;

    const bool keeps = z->mapping->request.keeps_copies && spread_call_shares_factors(s, s, transposed);
    const int depth = z->builder.depth;
    z->builder.depth = keeps ? matrix->depth : depth;
    const value *factors = builder_new_value(&z->builder, spread_call_factors(z->arena, s));
    const division *layout = local_home_of(z, c->arguments[0].value).layout;
    add_argument(z, local_add_exchange(z, spread_call_factorizing(z->arena, s, layout), factors), matrix->home.value);
    z->builder.depth = depth;

    if (keeps) {
        matrix->factored = s;
        matrix->factors = factors;
    }
    return factors;
}

void local_add_spread_call(localizer *z, const call *c)
{
    bool transposed = false;
    const spread_call *s = spread_call_make(z->arena, c, z->post);
    const value *factors = add_factors(z, c, s, &transposed);
    const value *sides = c->kind == CALL_SOLVE ? c->arguments[1].value : NULL;
    for (int k = 0; k < c->result_count; k++) {
        const spread home = local_home_of(z, c->results[k].value);
        const held result = local_new(z, &home);
        const spread_delivery how = {k, home.layout, sides ? local_home_of(z, sides).layout : NULL, transposed};
        call *step = local_add_exchange(z, spread_call_delivering(z->arena, s, how), result.value);
        add_argument(z, step, factors);
        if (sides)
            add_argument(z, step, z->values[sides->id].home.value);
        local_define(z, c->results[k].value, result);
    }
}

/* Whether each rank's box of the window always lies in its own box of the array. */
static bool stays_on_its_rank(const call *c, const spread *whole, const spread *part)
{
    if (!division_equal(whole->layout, part->layout))
        return false;
    for (int axis = 0; axis < whole->array->rank; axis++)
        if (division_parts(whole->layout, axis) > 1 &&
            (whole->array->shape[axis] != part->array->shape[axis] || !affine_equal(&c->corner[axis], &(affine){0})))
            return false;
    return array_elements(whole->array) > 0 && array_elements(part->array) > 0;
}

static call *add_local_move(localizer *z, const call *c, const value *result)
{
    call *local = ARENA_COPY(z->arena, c, 1);
    local->results = ARENA_COPY(z->arena, &((call_operand){.value = result}), 1);
    local->arguments = ARENA_COPY(z->arena, c->arguments, c->argument_count);
    for (int k = 0; k < c->argument_count; k++)
        local->arguments[k].value = z->values[c->arguments[k].value->id].home.value;
    builder_add(&z->builder, statement_of_call(local));
    return local;
}

/* Every rank gets the array before the block, and so needs no message in a pass. */
static void read_window_everywhere(localizer *z, const call *c)
{
    static const division everywhere;
    const value *made = c->results[0].value, *source = c->arguments[0].value;
    const held whole = local_fetch(z, source, &(spread){.array = source->array, .layout = &everywhere}, true, true);
    const spread all = {.array = made->array, .layout = &everywhere}, home = local_home_of(z, made);
    const kept_copy window = {all, true, local_new(z, &all), NULL};
    add_local_move(z, c, window.held.value)->arguments[0].value = whole.value;

    held own = window.held;
    if (home.layout->ranks) {
        own = local_new(z, &home);
        local_add_transfer(z, transfer_make(z->arena, &(transfer){.post = z->post, .from = all, .to = home}), own.value,
                           NULL, window.held.value);
    }
    local_define(z, made, own);
    z->values[made->id].copies = ARENA_COPY(z->arena, &window, 1);
}

void local_add_repacking(localizer *z, const call *c)
{
    const repack_share *share = z->mapping->events[z->time].repacking;
    const value *from = c->arguments[0].value, *made = c->results[0].value;
    const spread to = local_home_of(z, made);
    const held result = local_new(z, &to);
    if (z->post->comm->size == 1 || (!share->result.ranks && !local_home_of(z, from).layout->ranks)) {
        add_local_move(z, c, result.value);
    } else {
        const held source =
            local_fetch(z, from, &(spread){.array = from->array, .layout = &share->source}, true, false);
        call *step = local_add_exchange(z, remote_repack_make(z->arena, c, share, z->post), result.value);
        ARENA_PUSH(z->arena, step->arguments, step->argument_count)->value = source.value;
    }
    local_define(z, made, result);
}

void local_add_window(localizer *z, const call *c)
{
    if (local_reads_everywhere(z, c)) {
        read_window_everywhere(z, c);
        return;
    }
    const bool reads = c->kind == CALL_READ_WINDOW;
    const value *made = c->results[0].value, *source = c->arguments[!reads].value;
    const spread from = local_home_of(z, source), to = local_home_of(z, made);
    const held result = local_new(z, &to);
    if (stays_on_its_rank(c, reads ? &from : &to, reads ? &to : &from)) {
        add_local_move(z, c, result.value);
    } else {
        transfer *t = transfer_make(z->arena, &(transfer){.post = z->post, .from = from, .to = to, .window = c});
        t->fills = reads && source->array->padded;
        t->fill = source->array->pad;
        local_add_transfer(z, t, result.value, reads ? NULL : z->values[c->arguments[0].value->id].home.value,
                           z->values[source->id].home.value);
    }
    local_define(z, made, result);
}
