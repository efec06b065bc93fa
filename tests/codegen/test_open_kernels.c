/* Kernels that take their sizes at the call, against the reference. HBLTILE_TEST_SEEDS asks for more seeds. */
#include "base/random.h"
#include "codegen/lower/lower.h"
#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"
#include "exec/plan/program_plan.h"
#include "loopnest/counting/region.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/random_program.h"
#include "support/scratch.h"
#include "support/varied_plan.h"
#include "tiler/kernel/kernel_plan.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(open_kernels, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 3600);

enum { POINTS = 1 << 19, PARTITIONS = 6, MAX_STRIDES = 64 };

/* A program's one nest, and a kernel for it. */
typedef struct {
    arena *arena;
    uint64_t seed;
    const program *program;
    const nest *nest;
    output_start start;
    const kernel_plan *plan;
    schedule root;
    cached_kernel compiled;
    void *arrays[NEST_MAX_REFERENCES + 1]; /* the last in use is for the sizes */

    /* Only of a size-generic kernel. */
    nest *model;
    open_sizes open;
    int64_t parameters[NEST_MAX_LOOPS], strides[MAX_STRIDES];
} trial;

static bool find_nest(trial *t)
{
    gather_form form;
    if (t->program->body.count != 1 || !gather_form_make(t->arena, t->program->body.statements[0].nest, &form) ||
        form.piece_count != 1 || form.residues || form.start == START_CLEARED)
        return false;
    t->nest = form.pieces[0];
    t->start = form.start;
    return true;
}

/* The model's form is off by a random number, which a parameter makes good. */
static affine with_parameter(trial *t, affine f)
{
    if (t->model->loop_count == NEST_MAX_LOOPS || random_between(&t->seed, 0, 2) == 0)
        return f;
    const int l = t->model->loop_count++;
    t->model->loops[l] = (loop){"parameter", 1};
    t->open.parameters |= LOOP_BIT(l);
    t->parameters[l] = random_between(&t->seed, -9, 9);
    f.coefficient[l] = 1;
    f.constant -= t->parameters[l];
    return f;
}

/* The model's array has other strides than the real one. */
static const int *open_array(trial *t, reference *r)
{
    const array *real = r->value->array;
    array *typical = ARENA_COPY(t->arena, real, 1);
    int64_t *shape = ARENA_COPY(t->arena, real->shape, real->rank);
    int *strides = ARENA_NEW(t->arena, int, real->rank);
    int64_t stride = 1;
    bool is_open = false;
    for (int axis = real->rank - 1; axis >= 0; axis--) {
        is_open |= random_between(&t->seed, 0, 7) < (axis == real->rank - 1 ? 1 : 6);
        strides[axis] = is_open ? t->open.stride_count++ : FIXED_STRIDE;
        if (is_open)
            t->strides[strides[axis]] = stride;
        if (is_open && axis < real->rank - 1)
            shape[axis + 1] += random_between(&t->seed, 0, 2);
        stride *= real->shape[axis];
    }
    typical->shape = shape;
    value *stand_in = ARENA_COPY(t->arena, r->value, 1);
    stand_in->array = typical;
    r->value = stand_in;
    return strides;
}

static open_reference open_one(trial *t, int r, const open_reference *earlier)
{
    const reference *real = &t->nest->references[r];
    reference *own = &t->model->references[r];
    int first = 0;
    while (t->nest->references[first].value != real->value)
        first++;
    own->value = t->model->references[first].value;
    open_reference made = {.strides = first < r ? earlier[first].strides : open_array(t, own)};

    affine *guards = NULL;
    for (int axis = 0; axis < real->value->array->rank; axis++) {
        affine room = {.constant = real->value->array->shape[axis] - 1};
        affine_add_multiple(&room, -1, &real->subscripts[axis]);
        if (affine_range(&real->subscripts[axis], t->nest).low < 0)
            *ARENA_PUSH(t->arena, guards, made.guard_count) = real->subscripts[axis];
        if (affine_range(&room, t->nest).low < 0)
            *ARENA_PUSH(t->arena, guards, made.guard_count) = with_parameter(t, room);
        if (real->subscripts[axis].constant)
            own->subscripts[axis] = with_parameter(t, real->subscripts[axis]);
    }
    made.guards = guards;
    return made;
}

static void make_model(trial *t)
{
    t->model = nest_copy(t->arena, t->nest);
    for (int l = 0; l < t->nest->loop_count; l++)
        if (random_between(&t->seed, 0, 4)) {
            t->open.loops |= LOOP_BIT(l);
            t->model->loops[l].extent = random_between(&t->seed, 2, 2 * t->nest->loops[l].extent);
        }

    open_reference *references = ARENA_NEW(t->arena, open_reference, t->nest->reference_count);
    for (int r = 0; r < t->nest->reference_count; r++)
        references[r] = open_one(t, r, references);
    t->open.references = references;
    for (int c = 0; c < t->model->constraint_count; c++)
        t->model->constraints[c] = with_parameter(t, t->model->constraints[c]);
}

static void compile(trial *t, const machine *m, const char *what)
{
    c_file file = {.helpers.arena = t->arena, .functions.arena = t->arena};
    if (t->model) {
        c_print(&file, lower_leaf(t->arena, t->plan, "generic"));
        text_add(&file.functions,
                 "static void " PLAN_KERNEL_NAME "(void *const *arrays, void *workspace, const int *parts)\n"
                 "{ for (int part = 0; part < parts[0] * parts[1] * parts[2]; part++)\n"
                 "      generic(arrays[0], %d, 1, -1, arrays, workspace, parts, part, arrays[%d]); }\n",
                 !t->nest->accumulates, t->nest->reference_count);
    } else {
        c_print(&file, lower_schedule(t->arena, &t->root, PLAN_KERNEL_NAME));
    }
    t->compiled.source = arena_format(t->arena, "%s\n%s", text_string(&file.helpers), text_string(&file.functions));

    hbltile_diag diag;
    cr_assert(kernel_cache_load(t->arena, m, 1, &t->compiled, PLAN_KERNEL_NAME, &(const char *){NULL}, &diag),
              "%s, in: %s", diag.message, what);
}

static void call_kernel(trial *t, thread_grid grid)
{
    void *workspace = buffer_alloc(t->model ? leaf_workspace_bytes(t->plan) : schedule_workspace_bytes(&t->root, grid));
    t->compiled.function(t->arrays, workspace, grid.parts);
    free(workspace);
}

/* Two parts share a bundle that surely has two register tiles. */
static thread_grid random_grid(trial *t, const int64_t *extents)
{
    thread_grid grid = {{1, 1, 1, 1}};
    const int kind = (int)random_between(&t->seed, BUNDLE_BATCH, BUNDLE_COLUMN);
    const bundle *b = &t->plan->bundles[kind];
    if (b->loop_count && extents[b->loops[b->loop_count - 1]] > bundle_tile_points(b))
        grid.parts[kind] = 2;
    return grid;
}

/* Cuts the box in two at random, a few times over. `sizes` is as the kernel takes it. */
static void run_boxes(trial *t, const int64_t *sizes, int cuts)
{
    const int loops = t->model->loop_count, l = (int)random_between(&t->seed, 0, loops);
    int64_t *own = ARENA_COPY(t->arena, sizes, 2 * loops + t->open.stride_count);
    if (!cuts) {
        t->arrays[t->nest->reference_count] = own;
        call_kernel(t, random_grid(t, own + loops));
        return;
    }

    const loop_set may_cut = t->nest->accumulates ? t->open.loops : reference_loops(&t->nest->references[0]);
    if (l < loops && (may_cut & t->open.loops & LOOP_BIT(l)) && sizes[loops + l] > 1) {
        own[loops + l] = random_between(&t->seed, 1, sizes[loops + l] - 1);
        run_boxes(t, own, cuts - 1);
        own[l] += own[loops + l];
        own[loops + l] = sizes[loops + l] - own[loops + l];
    }
    run_boxes(t, own, cuts - 1);
}

static void run_generic(trial *t)
{
    const int loops = t->model->loop_count;
    int64_t sizes[2 * NEST_MAX_LOOPS + MAX_STRIDES];
    for (int l = 0; l < loops; l++) {
        sizes[l] = t->parameters[l];
        sizes[loops + l] = l < t->nest->loop_count ? t->nest->loops[l].extent : 1;
    }
    memcpy(sizes + 2 * (size_t)loops, t->strides, sizeof t->strides);
    run_boxes(t, sizes, (int)random_between(&t->seed, 0, 2 * (int64_t)loops));
}

static const void *input_of(const trial *t, const void *const *inputs, const value *v)
{
    int i = 0;
    while (t->program->inputs[i].value != v)
        i++;
    return inputs[i];
}

static void run(void *context, const void *const *inputs, void *const *outputs)
{
    trial *t = context;
    const nest *written = t->program->body.statements[0].nest;
    const array *result = written->references[0].value->array;
    if (t->start == START_BASE && written->base)
        buffer_copy(result, outputs[0], input_of(t, inputs, written->base), 1);
    else if (t->start == START_BASE)
        buffer_fill(result, outputs[0], reduction_identity(written->reduce), 1);
    t->arrays[0] = outputs[0];
    for (int r = 1; r < t->nest->reference_count; r++)
        t->arrays[r] = (void *)input_of(t, inputs, t->nest->references[r].value);

    if (t->model)
        run_generic(t);
    else
        call_kernel(t, schedule_grid(&t->root, 2));
}

static void plan_generic(trial *t, const machine *m, kernel_chooser *choose)
{
    if (!t->nest->accumulates && !t->nest->base && random_between(&t->seed, 0, 1)) {
        nest *in_parts = nest_copy(t->arena, t->nest);
        in_parts->accumulates = true;
        t->nest = in_parts;
        t->start = START_BASE;
    }
    make_model(t);
    t->plan = kernel_plan_generic(t->arena, t->model, &t->open, m, choose);
}

/* The outer loops make boxes of a few extents, but the leaf is not told which. */
static void plan_open_leaf(trial *t, const machine *m, kernel_chooser *choose)
{
    schedule order = {0};
    for (int l = 0; l < t->nest->loop_count; l++)
        *ARENA_PUSH(t->arena, order.loops, order.loop_count) = (schedule_loop){
            .along = affine_of_loop(l), .step = random_between(&t->seed, 1, t->nest->loops[l].extent + 1)};
    order.leaf_depth = order.loop_count;
    const gather_form form = {.piece_count = 1, .pieces = &t->nest};
    tiling *boxes = ARENA_COPY(t->arena, tiling_make(t->arena, &form, 0, &order, 2), 1);
    FOR_EACH_LOOP (l, boxes->cut)
        tiling_open(t->arena, boxes, t->nest, l, boxes->extents[l].values[0]);

    kernel_plan *k = ARENA_NEW(t->arena, kernel_plan, 1);
    *k = (kernel_plan){.machine = m, .threads = 1};
    k->shape = kernel_shape_of_leaf(t->arena, t->nest, boxes, t->nest->constraint_count > 0);
    k->lanes = kernel_lanes(k->shape, m);
    choose(k);
    t->plan = k;
    t->root = kernel_plan_root(k);
}

static void check(random_case (*make)(arena *, uint64_t, int64_t),
                  void (*plan)(trial *, const machine *, kernel_chooser *), int usual)
{
    static const char *const targets[] = {NULL, "avx2", NULL, NULL, "baseline"};
    const seed_range seeds = support_seeds(usual);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        machine m = support_machine(targets[seed % 5]);
        for (int level = 0; seed / 2 % 2 && level < m.cache_count; level++)
            m.caches[level].bytes = 2048 << 2 * level;

        trial t = {.arena = &a, .seed = seed};
        random_case c = {0};
        for (uint64_t tried = seed; !t.nest; tried += 1000003) {
            c = make(&a, tried, POINTS);
            t.program = c.program;
            find_nest(&t);
        }
        const char *what = arena_format(&a, "trial %d, %s", (int)seed, c.description);
        cr_log_info("%s", what);
        plan(&t, &m, seed % 3 ? support_varied_plans(seed) : kernel_choose);
        compile(&t, &m, what);
        for (int partition = 0; partition < (t.model ? PARTITIONS : 1); partition++)
            support_check_runner(c.program, run, &t, what);
        kernel_cache_unload(1, &t.compiled);
        arena_free(&a);
    }
}

Test(open_kernels, generic_kernels_take_any_box_and_strides)
{
    check(support_random_nest, plan_generic, 5);
}

Test(open_kernels, generic_kernels_take_their_limits_at_the_call)
{
    check(support_random_domain, plan_generic, 3);
}

Test(open_kernels, leaves_take_open_extents)
{
    check(support_random_nest, plan_open_leaf, 2);
    check(support_random_domain, plan_open_leaf, 1);
}
