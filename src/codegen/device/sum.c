/* One tile of a block: its stages, their steps, and the meeting of the threads that share a sum. Every barrier is one
 * that all threads reach, outside any branch. No order depends on the device, so a rerun gives the same bits. */
#include "codegen/device/staging.h"

typedef struct {
    block_lowering *w;
    staging staging;
    int count;
    form_value *accumulators, *totals; /* the second only in a long f32 sum */
    form_value first, end;             /* of the block's stages */
} tile_sum;

static form_value identity(const block_lowering *w, form_type type)
{
    return form_constant(w->f, type, reduction_identity(w->shape->nest->reduce));
}

static form_value *new_variables(const block_lowering *w, const char *name, form_type type)
{
    form_value *variables = ARENA_NEW(w->arena, form_value, block_accumulators(&w->plan));
    for (int number = 0; number < block_accumulators(&w->plan); number++)
        variables[number] = form_variable(w->f, name, identity(w, type));
    return variables;
}

static void take_output_points(block_lowering *w)
{
    for (bundle_kind kind = 0; kind < BUNDLE_SUM; kind++)
        block_take_points(w, kind, form_index(w->f, 0), w->plan.points[kind] / w->plan.run[kind]);
}

/* Tiles are numbered along the columns first, and the shares of a sum last. */
static void enter_tile(block_lowering *w, form_value tile)
{
    const kernel_shape *s = w->shape;
    int64_t inside = 1;
    for (int kind = BUNDLE_COLUMN; kind >= BUNDLE_BATCH; inside *= block_tiles(w->kernel, &w->plan, kind--)) {
        form_value number = form_digit(tile, inside, block_tiles(w->kernel, &w->plan, kind));
        w->first[kind] = form_let(w->f, "first", MUL(number, block_points(&w->plan, kind)));
    }
    w->split = form_let(w->f, "split", form_digit(tile, inside, w->plan.splits));

    inside = 1;
    for (const bundle_kind *kind = block_thread_order(&w->plan); kind < block_thread_order(&w->plan) + BUNDLE_COUNT;
         kind++) {
        w->lane[*kind] = form_let(w->f, "lane", form_digit(w->thread, inside, w->plan.threads[*kind]));
        inside *= w->plan.threads[*kind];
    }

    w->origin = ARENA_NEW(w->arena, form_value, s->form_count);
    for (int form = 0; form < s->form_count; form++)
        w->origin[form] = form_let(w->f, "origin", lower_affine(w->f, &s->forms[form], w->box));
    take_output_points(w);
}

/* The accumulator with the term of this place, if it counts. */
static form_value with_term(block_lowering *w, form_value accumulator, block_place at, form_value counts)
{
    form_value factors[2];
    block_product(w, &w->shape->factors, at, factors);
    for (int k = 0; k < 2 && factors[k]; k++)
        factors[k] = form_convert(accumulator->type, factors[k]);

    form_value next = factors[0];
    if (factors[1])
        next = form_multiply_add(factors[0], factors[1], accumulator);
    else if (w->shape->sum_loops)
        next = form_reduce(w->shape->nest->reduce, accumulator, next);
    return CHOOSE(counts, next, accumulator);
}

/* A staged step waits for no memory, so if it has a function, to unroll it only makes the compiler slow. */
static bool unrolls_steps(const block_lowering *w)
{
    const tape *body = &w->shape->body;
    for (const operation *op = body->operations; w->plan.staged && op <= body->operations + body->body; op++)
        if (expr_has(op->kind, OP_SERIES) && op->loops & w->shape->sum_loops)
            return false;
    return true;
}

/* A large register tile branches past the end of the sum. A small one chooses, so that its loads go out together. */
static void run_steps(tile_sum *t)
{
    block_lowering *w = t->w;
    const int steps = w->plan.points[BUNDLE_SUM] / w->plan.run[BUNDLE_SUM];
    w->step = steps > 1 ? FOR_AS(unrolls_steps(w) ? LOOP_UNROLLED : LOOP_ROLLED, w->f, "step", 0, steps, 1)
                        : form_index(w->f, 0);
    block_take_points(w, BUNDLE_SUM, w->step, 1);
    block_start_values(w);

    const bool branches = w->plan.staged && !t->staging.fills && !form_is(w->points[BUNDLE_SUM]->valid, true);
    if (branches)
        form_if(w->points[BUNDLE_SUM]->valid);
    for (int number = 0; number < block_place_count(w); number++) {
        const block_place at = block_place_at(w, number);
        form_value counts = block_holds(w, &t->staging.masks, at), accumulator = t->accumulators[number % t->count];
        if (!w->plan.staged)
            counts = AND(w->points[BUNDLE_SUM][at.along[BUNDLE_SUM]].valid, counts);
        SET(accumulator, with_term(w, accumulator, at, counts));
    }
    form_end_all(w->f, branches + (steps > 1));
}

static void add_to_totals(const tile_sum *t)
{
    for (int number = 0; number < t->count; number++) {
        INCREASE(t->totals[number], form_convert(t->totals[number]->type, t->accumulators[number]));
        SET(t->accumulators[number], 0);
    }
}

static void run_stage(tile_sum *t, form_value stage)
{
    block_lowering *w = t->w;
    const int chain = t->totals ? block_chain_stages(w->kernel, &w->plan) : 0;
    w->first[BUNDLE_SUM] = MUL(stage, block_points(&w->plan, BUNDLE_SUM));
    run_steps(t);
    if (chain > 1)
        form_if(EQ(form_digit(stage, 1, chain), chain - 1));
    if (chain)
        add_to_totals(t);
    form_end_all(w->f, chain > 1);
}

static void run_lone_stage(tile_sum *t)
{
    block_lowering *w = t->w;
    w->turn = form_index(w->f, 0);
    w->first[BUNDLE_SUM] = MUL(t->first, block_points(&w->plan, BUNDLE_SUM));
    if (w->plan.staged) {
        staging_fetch(w, &t->staging);
        staging_put(w, &t->staging, w->turn);
        form_barrier(w->f);
    }
    run_stage(t, t->first);
    if (w->plan.staged && tiling_has_threads(w->shape->tiling)) /* the block's next tile takes the same room */
        form_barrier(w->f);
}

/* Each pass fetches the next stage, works on this one, and then puts the next into the other tiles. The first pass has
 * nothing to work on. */
static void run_buffered_stages(tile_sum *t)
{
    block_lowering *w = t->w;
    form_value next = FOR_AS(LOOP_ROLLED, w->f, "next", t->first, ADD(t->end, 1), 1);
    form_value turn = form_let(w->f, "turn", form_digit(next, 1, 2));
    w->first[BUNDLE_SUM] = MUL(next, block_points(&w->plan, BUNDLE_SUM));
    form_if(LT(next, t->end));
    staging_fetch(w, &t->staging);
    form_end(w->f);

    w->turn = SUB(1, turn);
    form_if(GT(next, t->first));
    run_stage(t, SUB(next, 1));
    form_end(w->f);

    staging_put(w, &t->staging, turn);
    form_barrier(w->f);
    form_end(w->f);
}

/* Under a `where`, leaves out the stages at either end that have no point, and all if the tile stores nothing. */
static void trim_stages(tile_sum *t)
{
    const block_lowering *w = t->w;
    const condition_list *limits = &w->shape->limits;
    t->first = form_variable(w->f, "first_stage", t->first);
    t->end = form_variable(w->f, "end_stage", t->end);
    form_if(form_not(block_may_hold(w, limits, t->first, t->end)));
    SET(t->end, t->first);
    form_end(w->f);

    form_value is_open = LT(t->first, t->end);
    ADVANCE(form_while(LOOP_ROLLED, AND(is_open, form_not(block_may_hold(w, limits, t->first, ADD(t->first, 1))))),
            t->first, 1);
    form_end(w->f);
    ADVANCE(form_while(LOOP_ROLLED, AND(is_open, form_not(block_may_hold(w, limits, SUB(t->end, 1), t->end)))), t->end,
            -1);
    form_end(w->f);
}

static void run_stages(tile_sum *t)
{
    block_lowering *w = t->w;
    const int64_t stages = block_stages(w->kernel, &w->plan);
    t->first = form_let(w->f, "first_stage", MUL(w->split, stages));
    t->end = form_let(w->f, "end_stage", MIN_OF(ADD(t->first, stages), block_tiles(w->kernel, &w->plan, BUNDLE_SUM)));
    if (stages == 1) {
        run_lone_stage(t);
        return;
    }

    if (w->shape->limits.count)
        trim_stages(t);
    if (w->plan.staged) {
        run_buffered_stages(t);
    } else {
        run_stage(t, FOR_AS(LOOP_ROLLED, w->f, "stage", t->first, t->end, 1));
        form_end(w->f);
    }
}

/* A tree of halvings, after which the first thread along the sum has the totals. */
static void join_threads(const block_lowering *w, const form_value *accumulators)
{
    const int64_t threads = block_thread_count(&w->plan), sharers = w->plan.threads[BUNDLE_SUM];
    if (sharers == 1)
        return;
    const int64_t apart = w->plan.lanes == BUNDLE_SUM ? 1 : threads / sharers;
    form_value room = form_convert(form_in(SPACE_SHARED, form_pointer(w->scalar)), w->room);
    form_value own = ADD(room, w->thread);
    for (int number = 0; number < block_accumulators(&w->plan); number++)
        SET(AT(own, number * threads), accumulators[number]);
    form_barrier(w->f);

    form_value half = form_variable(w->f, "apart", form_index(w->f, sharers / 2));
    ADVANCE_TO(form_while(LOOP_ROLLED, GT(half, 0)), half, DIV(half, 2));
    form_if(LT(w->lane[BUNDLE_SUM], half));
    for (int number = 0; number < block_accumulators(&w->plan); number++) {
        form_value other = AT(own, ADD(MUL(half, apart), number * threads));
        SET(accumulators[number], form_reduce(w->shape->nest->reduce, accumulators[number], other));
        SET(AT(own, number * threads), accumulators[number]);
    }
    form_end(w->f);
    form_barrier(w->f);
    form_end(w->f);
}

/* One accumulator at a time, straight from the arrays and with every test. */
static void run_carefully(const tile_sum *t)
{
    const block_lowering *fast = t->w;
    block_lowering w = *fast;
    form_value place = FOR_AS(LOOP_ROLLED, w.f, "place", 0, t->count, 1);
    block_point points[BUNDLE_COUNT];
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        form_value own =
            form_digit(place, side == BUNDLE_ROW ? w.plan.points[BUNDLE_COLUMN] : 1, fast->plan.points[side]);
        form_value start = block_run_start(fast, side, form_digit(own, fast->plan.run[side], 0));
        block_locate(fast, side, ADD(w.first[side], ADD(start, form_digit(own, 1, fast->plan.run[side]))), 1,
                     &points[side]);
        w.points[side] = &points[side];
    }
    w.plan.staged = 0;
    w.plan.points[BUNDLE_ROW] = w.plan.points[BUNDLE_COLUMN] = w.plan.run[BUNDLE_ROW] = w.plan.run[BUNDLE_COLUMN] = 1;

    const bool widens = w.shape->type == DTYPE_F32 && w.kernel->machine->gpu->f64_lanes;
    form_value total = *new_variables(&w, "total", widens ? form_scalar(DTYPE_F64) : w.scalar);
    const int stage = block_points(&w.plan, BUNDLE_SUM);
    w.points[BUNDLE_SUM] = &points[BUNDLE_SUM];
    block_locate(fast, BUNDLE_SUM, FOR_AS(LOOP_ROLLED, w.f, "term", MUL(t->first, stage), MUL(t->end, stage), 1), 1,
                 w.points[BUNDLE_SUM]);
    block_start_values(&w);
    const staging tests = staging_start(&w);
    const block_place at = {0};
    SET(total, with_term(&w, total, at, AND(points[BUNDLE_SUM].valid, block_holds(&w, &tests.masks, at))));
    form_end(w.f);

    block_finish(&w, (form_value[]){form_convert(w.scalar, total)});
    form_end(w.f);
}

void block_lower_tile(block_lowering *w, form_value tile)
{
    enter_tile(w, tile);
    tile_sum t = {w, staging_start(w), block_accumulators(&w->plan), .accumulators = new_variables(w, "a", w->scalar)};
    if (block_chain_stages(w->kernel, &w->plan))
        t.totals = new_variables(w, "total", form_scalar(block_total_type(w->kernel, &w->plan)));
    run_stages(&t);
    for (int number = 0; t.totals && number < t.count; number++) {
        form_value rest = form_convert(t.totals[number]->type, t.accumulators[number]);
        SET(t.accumulators[number], form_convert(w->scalar, ADD(t.totals[number], rest)));
    }
    join_threads(w, t.accumulators);

    const bool probes = t.staging.may_give_nan && dtype_is_plain(w->shape->type);
    if (probes) {
        form_value sum = t.accumulators[0];
        for (int number = 1; number < t.count; number++)
            sum = ADD(sum, t.accumulators[number]);
        sum = form_let(w->f, "probe", sum);
        form_if(NE(sum, sum));
        run_carefully(&t);
        form_else(w->f, NULL);
    }
    if (w->shape->sum_loops) /* found again, so that they hold no registers during the sum */
        take_output_points(w);
    block_finish(w, t.accumulators);
    form_end_all(w->f, probes);
}

void block_lower_parts(block_lowering *w, form_value tile)
{
    enter_tile(w, tile);
    form_value total = *new_variables(w, "total", w->scalar);
    form_value part = FOR(w->f, "part", w->lane[BUNDLE_SUM], w->kernel->block.splits, w->plan.threads[BUNDLE_SUM]);
    SET(total, form_reduce(w->shape->nest->reduce, total, AT(block_part_address(w, part, (block_place){0}), 0)));
    form_end(w->f);
    join_threads(w, &total);
    block_finish(w, &total);
}
