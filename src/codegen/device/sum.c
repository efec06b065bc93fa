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

/* Tiles are numbered along the columns first. But the blocks that run together should share both their operands in the
 * cache, so where those have many columns, they go down a band of rows before they move on. */
static void place_tile(block_lowering *w, form_value number, form_value tiles[BUNDLE_COUNT])
{
    enum { BAND = 16 };
    const int64_t rows = block_tiles(w->kernel, &w->plan, BUNDLE_ROW),
                  columns = block_tiles(w->kernel, &w->plan, BUNDLE_COLUMN);
    const int64_t band = w->plan.staged && w->shape->sum_loops && columns > BAND ? min64(rows, BAND) : 1;
    form_value top = form_let(w->f, "top", MUL(form_digit(number, band * columns, 0), band));
    form_value within = form_digit(number, 1, band * columns);
    tiles[BUNDLE_ROW] = form_digit(within, 1, band);
    tiles[BUNDLE_COLUMN] = form_digit(within, band, 0);
    if (rows % band) {
        form_value is_whole = LT(top, rows - rows % band);
        tiles[BUNDLE_ROW] = CHOOSE(is_whole, tiles[BUNDLE_ROW], form_digit(within, 1, rows % band));
        tiles[BUNDLE_COLUMN] = CHOOSE(is_whole, tiles[BUNDLE_COLUMN], form_digit(within, rows % band, 0));
    }
    tiles[BUNDLE_ROW] = rows > 1 ? ADD(top, tiles[BUNDLE_ROW]) : form_index(w->f, 0);
}

/* The batch comes after those, and the shares of a sum last. */
static void enter_tile(block_lowering *w, form_value tile)
{
    const kernel_shape *s = w->shape;
    const int64_t all = block_output_tiles(w->kernel, &w->plan),
                  batches = block_tiles(w->kernel, &w->plan, BUNDLE_BATCH);
    form_value tiles[BUNDLE_COUNT] = {[BUNDLE_BATCH] = form_digit(tile, all / batches, batches)};
    place_tile(w, form_digit(tile, 1, all / batches), tiles);
    for (bundle_kind kind = 0; kind < BUNDLE_SUM; kind++)
        w->first[kind] = form_let(w->f, "first", MUL(tiles[kind], block_points(&w->plan, kind)));
    w->split = form_let(w->f, "split", form_digit(tile, all, w->plan.splits));

    const thread_digits digits = block_thread_digits(&w->plan);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        form_value lane = form_index(w->f, 0);
        for (int64_t d = 0, inside = 1, weight = 1; d < BLOCK_THREAD_DIGITS; inside *= digits.radices[d++])
            if (digits.kinds[d] == kind) {
                lane = ADD(lane, MUL(form_digit(w->thread, inside, digits.radices[d]), weight));
                weight *= digits.radices[d];
            }
        w->lane[kind] = form_let(w->f, "lane", lane);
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
    const int steps = block_steps(w->kernel, &w->plan);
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

static void run_stage(tile_sum *t, form_value stage)
{
    block_lowering *w = t->w;
    const int chain = t->totals ? block_chain_stages(w->kernel, &w->plan) : 0;
    w->first[BUNDLE_SUM] = MUL(stage, block_points(&w->plan, BUNDLE_SUM));
    run_steps(t);
    if (chain > 1)
        form_if(EQ(form_digit(stage, 1, chain), chain - 1));
    for (int number = 0; chain && number < t->count; number++) {
        INCREASE(t->totals[number], form_convert(t->totals[number]->type, t->accumulators[number]));
        SET(t->accumulators[number], 0);
    }
    form_end_all(w->f, chain > 1);
}

/* Does one of staging's two halves for a stage. */
static void move_stage(const tile_sum *t, form_value stage,
                       void (*half)(const block_lowering *, const staging *, form_value))
{
    block_lowering w = *t->w;
    w.first[BUNDLE_SUM] = MUL(stage, block_points(&w.plan, BUNDLE_SUM));
    half(&w, &t->staging, form_digit(stage, 1, block_depth(w.kernel, &w.plan)));
}

static void run_lone_stage(tile_sum *t)
{
    block_lowering *w = t->w;
    w->turn = form_index(w->f, 0);
    if (w->plan.staged) {
        move_stage(t, t->first, staging_fetch);
        move_stage(t, t->first, staging_put);
        staging_await(w, &t->staging, 0);
    }
    run_stage(t, t->first);
    if (w->plan.staged && tiling_has_threads(w->shape->tiling)) /* the block's next tile takes the same room */
        form_barrier(w->f);
}

static void fetch_if_any(const tile_sum *t, form_value stage)
{
    form_if(LT(stage, t->end));
    move_stage(t, stage, staging_fetch);
    form_end(t->w->f);
}

/* Each pass fetches a later stage, works on this one, and then puts the later into tiles that are free. */
static void run_buffered_stages(tile_sum *t)
{
    block_lowering *w = t->w;
    const int depth = block_depth(w->kernel, &w->plan), ahead = depth - 1;
    form_value early = ahead > 1 ? FOR_AS(LOOP_ROLLED, w->f, "early", t->first, ADD(t->first, ahead), 1) : t->first;
    fetch_if_any(t, early);
    move_stage(t, early, staging_put);
    form_end_all(w->f, ahead > 1);
    staging_await(w, &t->staging, ahead - 1);

    form_value stage = FOR_AS(LOOP_ROLLED, w->f, "stage", t->first, t->end, 1);
    form_value later = form_let(w->f, "later", ADD(stage, ahead));
    w->turn = form_let(w->f, "turn", form_digit(stage, 1, depth));
    fetch_if_any(t, later);
    run_stage(t, stage);
    move_stage(t, later, staging_put);
    staging_await(w, &t->staging, ahead - 1);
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

/* First within each warp, and then across them. The first thread along the sum ends with the totals. */
static void join_threads(const block_lowering *w, const form_value *accumulators)
{
    const int64_t threads = block_thread_count(&w->plan), sharers = w->plan.threads[BUNDLE_SUM];
    if (sharers == 1)
        return;
    const int apart = block_sharers_apart(&w->plan), in_warp = block_sharers_in_warp(&w->plan);
    const reduction reduce = w->shape->nest->reduce;
    form_value own = ADD(form_convert(form_in(SPACE_SHARED, form_pointer(w->scalar)), w->room), w->thread);
    for (int number = 0; in_warp > 1 && number < block_accumulators(&w->plan); number++)
        SET(accumulators[number], form_warp_total(reduce, accumulators[number], in_warp, apart, own));
    if (in_warp == sharers)
        return;

    for (int number = 0; number < block_accumulators(&w->plan); number++)
        SET(AT(own, number * threads), accumulators[number]);
    form_barrier(w->f);
    form_if(EQ(w->lane[BUNDLE_SUM], 0));
    form_value other = FOR(w->f, "other", in_warp, sharers, in_warp);
    for (int number = 0; number < block_accumulators(&w->plan); number++)
        SET(accumulators[number],
            form_reduce(reduce, accumulators[number], AT(own, ADD(MUL(other, apart), number * threads))));
    form_end_all(w->f, 2);
    if (tiling_has_threads(w->shape->tiling) &&
        block_output_tiles(w->kernel, &w->plan) > 1) /* the next takes the same room */
        form_barrier(w->f);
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
    form_value *totals = new_variables(w, "total", w->scalar), parts[GPU_VECTOR_BYTES];
    form_value part = FOR(w->f, "part", w->lane[BUNDLE_SUM], w->kernel->block.splits, w->plan.threads[BUNDLE_SUM]);
    block_load(w, block_part_address(w, part, (block_place){0}), block_part_width(w), form_truth(w->f, true), 0, parts);
    for (int number = 0; number < block_part_width(w); number++)
        SET(totals[number], form_reduce(w->shape->nest->reduce, totals[number], parts[number]));
    form_end(w->f);
    join_threads(w, totals);
    block_finish(w, totals);
}
