#include "codegen/device/staging.h"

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
        s.fetched[operand] = ARENA_NEW(w->arena, form_value, t.fetches * t.width);
        for (int e = 0; e < t.fetches * t.width; e++)
            s.fetched[operand][e] = form_variable(w->f, "fetched", form_constant(w->f, w->scalar, 0));
    }
    return s;
}

/* Where in the tile a thread's fetch starts. The sides and the threads are powers of two, so the place of each fetch is
 * that of the first, plus a constant. Threads that a small tile has no use for repeat the others' fetches. */
static void find_fetch(const block_lowering *w, const staged_tile *t, int fetch, form_value within[BUNDLE_COUNT])
{
    const bundle_kind across = t->along == t->major ? t->minor : t->major;
    const int runs = block_points(&w->plan, t->along) / t->width, skipped = fetch * block_thread_count(&w->plan);
    within[t->along] = MUL(ADD(form_digit(w->thread, 1, runs), skipped % runs), t->width);
    within[across] = ADD(form_digit(w->thread, runs, block_points(&w->plan, across)), skipped / runs);
}

static void fetch_run(const block_lowering *tile, const staging *s, int operand, const staged_tile *t, int fetch)
{
    const kernel_operand *o = &tile->shape->operands[operand];
    block_lowering w = *tile;
    form_value within[BUNDLE_COUNT], elements[GPU_VECTOR_BYTES];
    block_point points[2][GPU_VECTOR_BYTES];
    find_fetch(&w, t, fetch, within);
    for (int axis = 0; axis < 2; axis++) {
        const bundle_kind kind = axis ? t->minor : t->major;
        block_locate(tile, kind, ADD(w.first[kind], within[kind]), kind == t->along ? t->width : 1, points[axis]);
        w.points[kind] = points[axis];
    }

    /* One test serves for padding of 0 and for the end of the sum. */
    block_place at = {0};
    form_value inside = block_holds(&w, &o->guards, at), counts = s->fills ? points[0][0].valid : form_truth(w.f, true);
    block_load(&w, block_address(&w, operand, at), t->width,
               o->absorbs || !o->guards.count ? AND(inside, counts) : inside, o->guards.count ? o->pad : 0, elements);
    if (o->absorbs || !o->guards.count)
        counts = form_truth(w.f, true);
    for (int lane = 0; lane < t->width; lane++, at.along[t->along]++)
        SET(s->fetched[operand][fetch * t->width + lane],
            CHOOSE(AND(counts, block_holds(&w, &s->zeros[operand], at)), elements[lane], 0));
}

void staging_fetch(const block_lowering *w, const staging *s)
{
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const staged_tile t = s->fetched[operand] ? block_staged_tile(w->kernel, &w->plan, operand) : (staged_tile){0};
        for (int fetch = 0; fetch < t.fetches; fetch++)
            fetch_run(w, s, operand, &t, fetch);
    }
}

static void put_tile(const block_lowering *w, const staged_tile *t, const form_value *fetched, form_value turn)
{
    const int points = block_points(&w->plan, t->major) * block_points(&w->plan, t->minor);
    const bool has_spare_threads = points / t->width < block_thread_count(&w->plan);
    if (has_spare_threads)
        form_if(LT(w->thread, points / t->width));
    for (int fetch = 0; fetch < t->fetches; fetch++, fetched += t->width) {
        form_value within[BUNDLE_COUNT];
        find_fetch(w, t, fetch, within);
        for (int lane = 0; lane < (t->along == t->minor ? 1 : t->width); lane++)
            block_store(block_staged_address(w, t, turn, ADD(within[t->major], lane), within[t->minor]),
                        t->along == t->minor ? t->width : 1, fetched + lane);
    }
    form_end_all(w->f, has_spare_threads);
}

void staging_put(const block_lowering *w, const staging *s, form_value turn)
{
    for (int operand = 1; operand < w->shape->operand_count; operand++)
        if (s->fetched[operand]) {
            const staged_tile t = block_staged_tile(w->kernel, &w->plan, operand);
            put_tile(w, &t, s->fetched[operand], turn);
        }
}
