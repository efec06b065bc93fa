#include "codegen/device/staging.h"

/* Where a thread's fetch starts in the tile. */
typedef struct {
    form_value own[BUNDLE_COUNT]; /* that of its first */
    int further[BUNDLE_COUNT];    /* from there to this one, which for a compiler is a constant of the address */
    int apart;                    /* from each of its elements to the next */
} fetch_place;

static bool factors_are_staged(const block_lowering *w)
{
    const kernel_shape *s = w->shape;
    bool are = s->sum_loops && s->nest->reduce == REDUCE_SUM && s->factors.count;
    for (const int *o = s->factors.operations; are && o < s->factors.operations + s->factors.count; o++)
        are = s->body.operations[*o].kind == EXPR_READ && block_stages_operand(&w->plan, s->operand_of[*o]);
    return are;
}

/* A factor whose tile has every bundle that the condition changes with, or 0. */
static int factor_for(const block_lowering *w, const condition *c)
{
    for (int f = 0; f < w->shape->factors.count; f++) {
        const int operand = w->shape->operand_of[w->shape->factors.operations[f]];
        const bundle_kind other = kernel_operand_depends(w->kernel, BUNDLE_ROW, operand) ? BUNDLE_COLUMN : BUNDLE_ROW;
        if (!kernel_depends(w->kernel, other, c->form))
            return operand;
    }
    return 0;
}

static form_value element_of(form_value run, int lane)
{
    return run->type.lanes > 1 ? AT(run, lane) : run;
}

static void clear(form_value run)
{
    for (int lane = 0; lane < run->type.lanes; lane++)
        SET(element_of(run, lane), 0);
}

staging staging_start(const block_lowering *w)
{
    const kernel_shape *shape = w->shape;
    staging s = {.fills = factors_are_staged(w),
                 .zeros = ARENA_NEW(w->arena, condition_list, shape->operand_count),
                 .fetched = ARENA_NEW(w->arena, form_value *, shape->operand_count)};
    for (const condition *c = shape->constraints.items; c < shape->constraints.items + shape->constraints.count; c++) {
        const int operand = s.fills ? factor_for(w, c) : 0;
        condition_list_add(w->arena, operand ? &s.zeros[operand] : &s.masks, *c);
        s.may_give_nan |= operand > 0;
    }

    for (int operand = 1; operand < shape->operand_count; operand++) {
        const kernel_operand *o = &shape->operands[operand];
        s.may_give_nan |= s.fills && o->absorbs && o->guards.count;
        for (int g = 0; !s.fills && o->absorbs && g < o->guards.count; g++)
            condition_list_add(w->arena, &s.masks, o->guards.items[g]);
        if (!block_stages_operand(&w->plan, operand))
            continue;

        const staged_tile t = block_staged_tile(w->kernel, &w->plan, operand);
        s.has_direct |= t.is_direct;
        s.fetched[operand] = t.is_direct ? NULL : ARENA_NEW(w->arena, form_value, t.fetches);
        for (int fetch = 0; !t.is_direct && fetch < t.fetches; fetch++) {
            s.fetched[operand][fetch] = form_uninitialized(w->f, "fetched", form_vector(o->type, t.width));
            clear(s.fetched[operand][fetch]);
        }
    }
    return s;
}

/* The sides and the threads are powers of two. Threads that a small tile has no use for repeat the others' fetches. */
static fetch_place find_fetch(const block_lowering *w, const staged_tile *t, int fetch)
{
    const int passes = block_points(&w->plan, t->along) / t->width / t->lanes;
    fetch_place at = {.apart = 1};
    at.own[t->along] = MUL(form_digit(w->thread, 1, t->lanes), t->width);
    at.own[t->across] = form_digit(w->thread, t->lanes, block_points(&w->plan, t->across));
    at.further[t->along] = fetch % passes * t->lanes * t->width;
    at.further[t->across] = fetch / passes * (block_thread_count(&w->plan) / t->lanes);
    if (!t->is_crosswise)
        return at;

    /* The two digits of a square change places. */
    const int64_t side = at.apart = w->plan.weave[t->along];
    const int64_t further = at.further[t->along];
    form_value own = at.own[t->along];
    at.own[t->along] = ADD(ADD(form_digit(own, side, side), MUL(form_digit(own, 1, side), side)),
                           MUL(form_digit(own, side * side, 0), side * side));
    at.further[t->along] = (int)(further / side % side + further % side * side + further / (side * side) * side * side);
    return at;
}

/* The lowering whose points along the tile's two bundles are those of a fetch. */
static block_lowering at_fetch(const block_lowering *tile, const staged_tile *t, const fetch_place *at)
{
    block_lowering w = *tile;
    for (int axis = 0; axis < 2; axis++) {
        const bundle_kind kind = axis ? t->along : t->across;
        const int count = axis && !t->is_crosswise ? t->width : 1;
        w.points[kind] = ARENA_NEW(w.arena, block_point, count);
        block_locate_in_tile(tile, kind, ADD(at->own[kind], at->further[kind]), count, w.points[kind]);
    }
    return w;
}

static form_value place_in_tile(const block_lowering *w, const staged_tile *t, form_value turn, fetch_place at,
                                int lane)
{
    at.further[t->along] += lane * at.apart;
    return ADD(block_staged_address(w, t, turn, at.own[t->major], at.own[t->minor]),
               at.further[t->major] * t->stride + at.further[t->minor]);
}

static form_value counts(const block_lowering *w, const staging *s)
{
    return s->fills ? w->points[BUNDLE_SUM]->valid : form_truth(w->f, true);
}

/* Some threads have nothing to put into a small tile. */
static bool open_if_needed(const block_lowering *w, const staged_tile *t)
{
    const int runs = block_points(&w->plan, t->major) * block_points(&w->plan, t->minor) / t->width;
    if (runs < block_thread_count(&w->plan))
        form_if(LT(w->thread, runs));
    return runs < block_thread_count(&w->plan);
}

/* What is not read is 0. Nothing here uses what has been read, since the thread would wait for it. */
static void fetch_run(const block_lowering *tile, const staging *s, int operand, const staged_tile *t, int fetch,
                      form_value turn)
{
    const fetch_place at = find_fetch(tile, t, fetch);
    const block_lowering w = at_fetch(tile, t, &at);
    form_value address = block_address(&w, operand, (block_place){0});
    form_value reads = AND(block_holds(&w, &w.shape->operands[operand].guards, (block_place){0}), counts(&w, s));
    if (t->is_direct) {
        const bool opened = open_if_needed(&w, t);
        form_copy_ahead(place_in_tile(&w, t, turn, at, 0), address, t->width, reads);
        form_end_all(w.f, opened);
        return;
    }

    if (!form_is(reads, true)) {
        clear(s->fetched[operand][fetch]);
        form_if(reads);
    }
    SET(s->fetched[operand][fetch], block_run_at(address, t->width));
    form_end_all(w.f, !form_is(reads, true));
}

void staging_fetch(const block_lowering *w, const staging *s, form_value turn)
{
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const bool is_staged = block_stages_operand(&w->plan, operand);
        const staged_tile t = is_staged ? block_staged_tile(w->kernel, &w->plan, operand) : (staged_tile){0};
        for (int fetch = 0; fetch < t.fetches; fetch++)
            fetch_run(w, s, operand, &t, fetch, turn);
    }
}

static void put_run(const block_lowering *tile, const staging *s, int operand, const staged_tile *t, int fetch,
                    form_value turn)
{
    const kernel_operand *o = &tile->shape->operands[operand];
    const fetch_place at = find_fetch(tile, t, fetch);
    const block_lowering w = at_fetch(tile, t, &at);
    form_value is_padding = form_truth(w.f, false), elements[GPU_VECTOR_BYTES];
    if (!block_pads_with_zeros(o))
        is_padding = AND(counts(&w, s), form_not(block_holds(&w, &o->guards, (block_place){0})));

    const form_type type = w.scalar;
    for (block_place place = {0}; place.along[t->along] < t->width; place.along[t->along]++) {
        form_value element = form_convert(type, element_of(s->fetched[operand][fetch], place.along[t->along]));
        element = CHOOSE(is_padding, form_constant(w.f, type, o->pad), element);
        elements[place.along[t->along]] = CHOOSE(block_holds(&w, &s->zeros[operand], place), element, 0);
    }

    const int together = t->along == t->minor && !t->is_crosswise ? t->width : 1;
    for (int lane = 0; lane < t->width; lane += together)
        block_store(place_in_tile(&w, t, turn, at, lane), together, elements + lane);
}

void staging_put(const block_lowering *w, const staging *s, form_value turn)
{
    if (s->has_direct)
        form_end_copies(w->f);
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        if (!s->fetched[operand])
            continue;
        const staged_tile t = block_staged_tile(w->kernel, &w->plan, operand);
        const bool opened = open_if_needed(w, &t);
        for (int fetch = 0; fetch < t.fetches; fetch++)
            put_run(w, s, operand, &t, fetch, turn);
        form_end_all(w->f, opened);
    }
}

void staging_await(const block_lowering *w, const staging *s, int pending)
{
    if (s->has_direct)
        form_await_copies(w->f, pending);
    form_barrier(w->f);
}
