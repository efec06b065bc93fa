#include "tiler/kernel/nest_plan.h"

#include "tiler/device/block_plan.h"
#include "tiler/kernel/gather.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_search.h"

#include <limits.h>

void kernel_choose(kernel_plan *k)
{
    if (kernel_choose_for_panels(k))
        return;
    arena scratch = {0};
    kernel_search(&scratch, k->shape, k->machine, k->threads, 1, k);
    arena_free(&scratch);
}

static double first_plan_seconds(kernel_plan k, const kernel_shape *shape)
{
    k.shape = shape;
    kernel_choose_first(&k);
    return kernel_modelled_seconds(&k);
}

kernel_plan *kernel_plan_make(arena *a, const kernel_shape *shape, const machine *m, int threads,
                              kernel_chooser *choose)
{
    kernel_plan *k = ARENA_NEW(a, kernel_plan, 1);
    *k = (kernel_plan){.shape = shape, .machine = m, .lanes = kernel_lanes(shape, m), .threads = threads};
    if (m->gpu) {
        block_choose(k);
        return k;
    }

    k->shape = kernel_shape_paired(a, shape);
    const kernel_shape *spread = kernel_shape_spread(a, shape, k->lanes);
    if (spread && first_plan_seconds(*k, spread) < first_plan_seconds(*k, shape))
        k->shape = spread;
    choose(k);
    return k;
}

typedef struct {
    arena *arena;
    const nest *nest;
    const machine *machine;
    int threads;
    kernel_chooser *choose;
} request;

static bool plan_pieces(const request *r, const gather_form *form, const schedule *order, nest_plan *plan)
{
    arena *a = r->arena;
    const nest *n = r->nest;
    if (n->epilogue && (form->start != START_ANYTHING || n->constraint_count))
        return false;
    const machine *m = ARENA_COPY(a, r->machine, 1);
    *plan = (nest_plan){form->start, form->piece_count, ARENA_NEW(a, kernel_plan *, form->piece_count)};
    for (int p = 0; p < form->piece_count; p++) {
        const tiling *boxes = tiling_make(a, form, p, order, r->threads);
        const kernel_shape *shape = kernel_shape_of_leaf(a, form->pieces[p], boxes, n->constraint_count > 0);
        const int threads = tiling_has_threads(boxes) ? 1 : r->threads;
        const kernel_plan *k = plan->kernels[p] = kernel_plan_make(a, shape, m, threads, r->choose);
        if (m->gpu ? block_output_tiles(k, &k->block) > INT_MAX / max64(boxes->box_count, 1)
                   : n->epilogue && kernel_widens_sum(k))
            return false;
    }
    return true;
}

bool nest_plan_follow(arena *a, const nest *n, const schedule *order, const machine *m, int threads,
                      kernel_chooser *choose, nest_plan *plan)
{
    if (nest_box_points(n) > NEST_MAX_MAGNITUDE / 1024)
        return false;
    const request r = {a, n, m, m->gpu ? m->cores : threads, choose};
    gather_form form;
    if (!tiling_cuts(n, order) && gather_form_make(a, n, &form))
        return plan_pieces(&r, &form, &(schedule){0}, plan);
    return gather_form_unchanged(a, n, &form) && plan_pieces(&r, &form, order, plan);
}

bool nest_plan_make(arena *a, const nest *n, const machine *m, int threads, kernel_chooser *choose, nest_plan *plan)
{
    return nest_plan_follow(a, n, &(schedule){0}, m, threads, choose, plan);
}

kernel_plan *kernel_plan_generic(arena *a, const nest *model, const open_sizes *sizes, const machine *m,
                                 kernel_chooser *choose)
{
    const tiling *box = tiling_generic(a, model, sizes);
    const kernel_shape *shape = kernel_shape_of_leaf(a, model, box, model->constraint_count > 0);
    kernel_plan *k = ARENA_NEW(a, kernel_plan, 1);
    *k = (kernel_plan){.shape = shape, .machine = ARENA_COPY(a, m, 1), .threads = 1};
    k->lanes = kernel_lanes(shape, m);
    choose(k);
    return k;
}

/* Limits the nest to the residues that the kernel's boxes have. */
static const nest *listed_part(arena *a, const kernel_shape *s)
{
    nest *part = ARENA_COPY(a, s->whole, 1);
    part->constraints = NULL;
    part->constraint_count = 0;
    for (int c = 0; c < s->whole->constraint_count; c++)
        *ARENA_PUSH(a, part->constraints, part->constraint_count) = s->whole->constraints[c];

    for (int d = 0; d < s->tiling->outer.loop_count; d++) {
        const schedule_loop *residue = &s->tiling->outer.loops[d];
        const interval range = tiling_range(s->tiling, part, &residue->along);
        affine from = residue->along, to = {.constant = range.high};
        from.constant = -range.low;
        affine_add_multiple(&to, -1, &residue->along);
        if (range.low > 0)
            *ARENA_PUSH(a, part->constraints, part->constraint_count) = from;
        if (range.high < part->loops[schedule_loop_index(residue)].extent - 1)
            *ARENA_PUSH(a, part->constraints, part->constraint_count) = to;
    }
    return part;
}

const nest *kernel_plan_nest(arena *a, const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const nest *own = s->tiling->box_count ? listed_part(a, s) : s->whole;
    if (!own->epilogue)
        return own;
    nest *sum = ARENA_COPY(a, own, 1);
    sum->epilogue = NULL;
    sum->reference_count = 1;
    for (int operand = 1; operand < s->operand_count; operand++)
        sum->reference_count = (int)max64(sum->reference_count, s->operand_reference[operand] + 1);
    return sum;
}

schedule kernel_plan_root(const kernel_plan *k)
{
    schedule root = k->shape->tiling->outer;
    root.statement = k->shape->whole;
    root.kernel = k;
    if (k->shape->tiling->box_count) /* its list of boxes stands for those loops */
        root.leaf_depth = 0;
    return root;
}

thread_grid schedule_grid(const schedule *root, int threads)
{
    if (!root->leaf_depth)
        return kernel_plan_grid(root->kernel, threads);
    return (thread_grid){{1, 1, 1, (int)min64(threads, root->max_parts)}};
}

/* The number of a point in its bundle, with the innermost loop lengthened to whole chunks. */
static affine flattened(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    affine form = {0};
    int64_t weight = 1;
    for (int l = b->loop_count - 1; l >= 0; l--) {
        affine_add_multiple(&form, weight, &k->shape->along[b->loops[l]]);
        weight *= l == b->loop_count - 1 ? round_up(b->inner, b->chunk) : k->shape->extent[b->loops[l]];
    }
    return form;
}

typedef struct {
    arena *arena;
    const kernel_plan *plan;
    schedule schedule;
    int64_t step[BUNDLE_COUNT]; /* of each bundle's last loop so far */
} scheduler;

static void add_loop(scheduler *s, bundle_kind kind, int64_t step, loop_role role)
{
    if (step >= s->step[kind])
        return;
    s->step[kind] = step;
    *ARENA_PUSH(s->arena, s->schedule.loops, s->schedule.loop_count) =
        (schedule_loop){.along = flattened(s->plan, kind), .step = step, .role = role};
}

/* No form numbers the squares of a woven bundle. So its loops go over the rows of squares, and then along each as if
 * the tiles started anew there. Its steps within a row are counted in points of the innermost loop. */
static void add_block_loop(scheduler *s, bundle_kind kind, int64_t points, loop_role role)
{
    const int side = s->plan->block.weave[kind];
    const bundle *b = &s->plan->bundles[kind];
    if (!side) {
        add_loop(s, kind, points, role);
    } else if (max64(points / side, 1) < s->step[kind]) {
        s->step[kind] = max64(points / side, 1);
        *ARENA_PUSH(s->arena, s->schedule.loops, s->schedule.loop_count) =
            (schedule_loop){s->plan->shape->along[b->loops[b->loop_count - 1]], .step = s->step[kind], .role = role};
    }
}

static void add_rows_of_squares(scheduler *s, bundle_kind kind, loop_role role)
{
    const bundle *b = &s->plan->bundles[kind];
    for (int l = 0; l < b->loop_count - 1; l++)
        *ARENA_PUSH(s->arena, s->schedule.loops, s->schedule.loop_count) =
            (schedule_loop){s->plan->shape->along[b->loops[l]],
                            .step = l == b->loop_count - 2 ? s->plan->block.weave[kind] : 1, .role = role};
    s->step[kind] = b->inner;
}

/* On a GPU: in the order in which a block's threads would run them in lockstep. */
static void add_block_loops(scheduler *s)
{
    const kernel_plan *k = s->plan;
    const block_plan *b = &k->block;
    const loop_role blocks = tiling_has_threads(k->shape->tiling) ? ROLE_SERIAL : ROLE_BLOCKS;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        s->step[kind] = bundle_points(k, kind);
        if (b->weave[kind])
            add_rows_of_squares(s, kind, kind == BUNDLE_SUM ? ROLE_SERIAL : blocks);
        add_block_loop(s, kind, block_points(b, kind) * (kind == BUNDLE_SUM ? block_stages(k, b) : 1), blocks);
    }

    add_block_loop(s, BUNDLE_SUM, block_points(b, BUNDLE_SUM), ROLE_SERIAL);
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        if (block_stages_operand(b, operand))
            *ARENA_PUSH(s->arena, s->schedule.packs, s->schedule.pack_count) =
                (schedule_pack){k->shape->operand_reference[operand], s->schedule.loop_count};

    add_block_loop(s, BUNDLE_SUM, (int64_t)b->threads[BUNDLE_SUM] * b->run[BUNDLE_SUM], ROLE_SERIAL);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        add_block_loop(s, side, (int64_t)b->threads[side] * b->run[side], ROLE_UNROLLED);
    const thread_digits digits = block_thread_digits(b);
    for (int d = BLOCK_THREAD_DIGITS - 1; d >= 0; d--)
        if (digits.radices[d] > 1)
            add_block_loop(s, digits.kinds[d], b->run[digits.kinds[d]], ROLE_THREADED);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        add_block_loop(s, kind, 1, ROLE_UNROLLED);
}

/* A schedule's forms number the points of the whole nest, so a leaf's plan is stretched to the extents of that. */
static const kernel_plan *stretched(arena *a, const kernel_plan *leaf)
{
    kernel_plan *k = ARENA_COPY(a, leaf, 1);
    kernel_shape *s = ARENA_COPY(a, leaf->shape, 1);
    k->shape = s;
    for (bundle *b = k->bundles; b < k->bundles + BUNDLE_COUNT; b++) {
        const bool one_block = b->block >= kernel_part_tiles(leaf, (bundle_kind)(b - k->bundles));
        b->inner = b->outer = 1;
        for (int place = 0; place < b->loop_count; place++) {
            const int l = b->loops[place], outermost = s->outermost[l];
            s->extent[l] = s->extent[l] / s->nest->loops[outermost].extent * s->whole->loops[outermost].extent;
            b->outer *= b->inner;
            b->inner = s->extent[l];
        }
        if (one_block)
            b->block = bundle_tile_count(b);
    }
    return k;
}

const kernel_plan *kernel_plan_unpaired(arena *a, const kernel_plan *paired)
{
    if (!paired->shape->pairs.unpaired)
        return paired;
    kernel_plan *k = ARENA_COPY(a, paired, 1);
    k->shape = paired->shape->pairs.unpaired;
    bundle *sum = &k->bundles[BUNDLE_SUM];
    const bool is_inner = sum->loops[sum->loop_count - 1] == paired->shape->pairs.loop;
    *(is_inner ? &sum->inner : &sum->outer) *= 2;
    *(is_inner ? &sum->chunk : &sum->block) *= 2;
    return k;
}

schedule kernel_plan_schedule(arena *a, const kernel_plan *k)
{
    k = kernel_plan_unpaired(a, k);
    if (k->shape->tiling->cut)
        k = stretched(a, k);
    const bundle *b = k->bundles;
    const schedule *outer = &k->shape->tiling->outer;
    scheduler s = {.arena = a, .plan = k, .schedule.leaf_depth = outer->leaf_depth};
    for (int d = 0; d < outer->loop_count; d++)
        *ARENA_PUSH(a, s.schedule.loops, s.schedule.loop_count) = outer->loops[d];
    if (k->machine->gpu) {
        add_block_loops(&s);
        return s.schedule;
    }

    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        s.step[kind] = (b[kind].outer - 1) * round_up(b[kind].inner, b[kind].chunk) + b[kind].inner;
        add_loop(&s, kind, ceil_div(bundle_tile_count(&b[kind]), k->grid.parts[kind]) * bundle_tile_points(&b[kind]),
                 ROLE_THREADED);
    }
    for (int depth = 0; depth < BUNDLE_COUNT; depth++) {
        bundle_kind kind = k->order[depth];
        add_loop(&s, kind, b[kind].block * bundle_tile_points(&b[kind]), ROLE_SERIAL);
        for (int operand = 1; operand < k->shape->operand_count; operand++)
            if (kernel_packs(k, operand) != BUNDLE_COUNT && kernel_pack_depth(k, operand) == depth + 1)
                *ARENA_PUSH(a, s.schedule.packs, s.schedule.pack_count) =
                    (schedule_pack){k->shape->operand_reference[operand], s.schedule.loop_count};
    }
    for (int level = 0; level < 2; level++) {
        bundle_kind side = k->rows_outside == !level ? BUNDLE_ROW : BUNDLE_COLUMN;
        add_loop(&s, side, bundle_tile_points(&b[side]), ROLE_SERIAL);
    }
    bool along_sum = k->vector == BUNDLE_SUM;
    if (along_sum)
        add_loop(&s, BUNDLE_SUM, b[BUNDLE_SUM].chunk, ROLE_SERIAL);
    add_loop(&s, BUNDLE_SUM, along_sum ? k->lanes * k->unroll : 1, ROLE_SERIAL);
    add_loop(&s, BUNDLE_ROW, 1, ROLE_UNROLLED);
    if (along_sum)
        add_loop(&s, BUNDLE_COLUMN, 1, ROLE_UNROLLED);
    add_loop(&s, k->vector, k->lanes, ROLE_UNROLLED);
    add_loop(&s, k->vector, 1, ROLE_VECTOR);
    return s.schedule;
}
