/* The kernel around a schedule's leaves. A lone statement has a block for each tile. In a group, the threaded loops
 * become the blocks, the buffers lie in shared memory, and a block's threads run each leaf's tiles one after another.
 */
#include "codegen/device/block.h"
#include "codegen/device/lower.h"
#include "codegen/lower/slabs.h"
#include "loopnest/counting/region.h"

#include <math.h>

typedef struct {
    arena *arena;
    const schedule *root;
    leaf_list leaves;
    form_module *module;
    device_code code;

    form_function *f; /* the current kernel */
    form_value thread, block, shared, workspace;
    int array_count;
    block_array *arrays; /* the caller's, and then the buffers */
} driver;

static int number_of(const schedule *leaf, int reference)
{
    return leaf->arrays ? leaf->arrays[reference] : reference;
}

static double greatest_limit(const condition_list *list)
{
    int64_t most = 0;
    for (const condition *c = list->items; c < list->items + list->count; c++)
        most = max64(most, max64(c->low == -NO_LIMIT ? 0 : abs64(c->low), c->high == NO_LIMIT ? 0 : abs64(c->high)));
    return (double)most;
}

/* Whether 32 bits hold every offset, form, limit and count of the kernel, and the difference of any two. */
static bool is_narrow(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    double most = (double)block_workspace_bytes(k, &k->block);
    double constant = fmax(greatest_limit(&s->constraints), greatest_limit(&s->stored));
    for (int l = 0; l < s->whole->loop_count; l++)
        most = fmax(most, (double)s->whole->loops[l].extent);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        most = fmax(most, (double)block_range(k, &k->block, kind));
    for (const kernel_operand *o = s->operands; o < s->operands + s->operand_count + s->epilogue_operand_count; o++)
        constant = fmax(constant, fmax(fabs((double)o->offset.constant), greatest_limit(&o->guards)));
    for (int o = 0; o < s->body.count; o++)
        constant = fmax(constant, fabs((double)s->index_of[o].constant));

    for (const affine *form = s->forms; form < s->forms + s->form_count; form++) {
        double reach = constant;
        FOR_EACH_LOOP (l, affine_loops(form))
            reach += fabs((double)form->coefficient[l]) * (double)s->whole->loops[l].extent;
        most = fmax(most, reach);
    }
    return most < 0x1p30;
}

static int array_count_of(const driver *d)
{
    int count = 0;
    for (const schedule **leaf = d->leaves.items; leaf < d->leaves.items + d->leaves.count; leaf++)
        for (int r = 0; r < (*leaf)->kernel->shape->whole->reference_count; r++)
            count = (int)max64(count, number_of(*leaf, r) + 1);
    return count;
}

/* Those of the caller's arrays that some leaf uses, each once. */
static void add_parameters(driver *d)
{
    const kernel_shape *first = d->leaves.items[0]->kernel->shape;
    const bool are_apart = !d->root->leaf_depth && first->sum_loops; /* a map may overwrite what it reads */
    form_type *types = ARENA_NEW(d->arena, form_type, d->array_count);
    for (const schedule **leaf = d->leaves.items; leaf < d->leaves.items + d->leaves.count; leaf++) {
        const kernel_shape *s = (*leaf)->kernel->shape;
        for (const kernel_operand *o = s->operands; o < s->operands + s->operand_count + s->epilogue_operand_count;
             o++) {
            form_type *type = &types[number_of(*leaf, o->buffer)];
            if (!type->pointers || !o->buffer)
                *type = (o->buffer ? form_read_only_pointer : form_pointer)(form_scalar(o->type));
        }
    }

    int *places = NULL;
    d->code.array_count = 0;
    for (int number = 0; number < (d->root->child_count ? d->root->array_count : d->array_count); number++) {
        if (!types[number].pointers)
            continue;
        const form_type type = form_in(SPACE_GLOBAL, are_apart ? form_unaliased(types[number]) : types[number]);
        d->arrays[number] = (block_array){form_parameter(d->f, FORMAT(d, "x%d", number), type), form_index(d->f, 0)};
        *ARENA_PUSH(d->arena, places, d->code.array_count) = number;
    }
    d->code.arrays = places;
    if (d->code.workspace_bytes)
        d->workspace = form_parameter(d->f, "parts",
                                      form_in(SPACE_GLOBAL, form_unaliased(form_pointer(form_scalar(first->type)))));
}

static void start_kernel(driver *d, const char *name, int64_t blocks, block_needs needs)
{
    const gpu *g = d->leaves.items[0]->kernel->machine->gpu;
    const device_launch launch = {name, blocks, needs.threads, block_register_limit(g, needs), needs.shared_bytes};
    d->f = form_add_function(d->module, launch.name, FUNCTION_KERNEL, FORM_TYPE(VOID));
    d->f->threads = launch.threads;
    d->f->residents = block_residents(g, needs);
    d->code.launches[d->code.launch_count++] = launch;

    d->arrays = ARENA_NEW(d->arena, block_array, d->array_count);
    add_parameters(d);
    if (launch.shared_bytes)
        d->shared = form_uninitialized(d->f, "shared",
                                       form_in(SPACE_SHARED, form_array(FORM_TYPE(BYTE), (int)launch.shared_bytes)));
    d->thread = form_let(d->f, "thread", form_thread(d->f));
    d->block = form_let(d->f, "block", form_block(d->f));
}

static block_lowering start_leaf(const driver *d, const schedule *leaf, const block_plan *plan, const slabs *at)
{
    const kernel_shape *s = leaf->kernel->shape;
    block_lowering w = {
        .arena = d->arena,
        .f = d->f,
        .kernel = leaf->kernel,
        .shape = s,
        .plan = *plan,
        .scalar = form_scalar(s->type),
        .arrays = ARENA_NEW(d->arena, block_array, s->whole->reference_count),
        .thread = d->thread,
        .room = block_needs_of(leaf->kernel, plan).shared_bytes ? ADD(d->shared, schedule_buffer_bytes(d->root)) : NULL,
        .workspace = d->workspace};
    for (int r = 0; r < s->whole->reference_count; r++)
        w.arrays[r] = d->arrays[number_of(leaf, r)];

    slabs_box(d->f, leaf, at, w.box);
    for (int n = 0; n < 2 * s->whole->loop_count; n++)
        w.box[n] = form_let(d->f, "box", w.box[n]);
    w.overwrites =
        AND(form_truth(d->f, !s->nest->accumulates && !s->tiling->collides), slabs_start_sum(d->f, leaf, at));
    w.completes = slabs_end_sum(d->f, leaf, at);
    return w;
}

static int64_t box_number(const point_box *box, int loops, int n)
{
    return n < loops ? box->origin[n] : box->extent[n - loops];
}

/* Looks up the leaf's box. OpenCL promises only 64 KiB for tables, so the numbers in which boxes differ are the digits
 * of as few words as hold them, as a rule one. */
static void read_listed_box(const driver *d, block_lowering *w, form_value place)
{
    const tiling *t = w->shape->tiling;
    const int loops = w->shape->whole->loop_count;
    struct {
        int64_t least, radix, weight;
        int word;
    } digits[2 * NEST_MAX_LOOPS];
    int words = 1;
    int64_t weight = 1;
    for (int n = 0; n < 2 * loops; n++) {
        int64_t least = INT64_MAX, most = INT64_MIN;
        for (const point_box *box = t->boxes; box < t->boxes + t->box_count; box++) {
            least = min64(least, box_number(box, loops, n));
            most = max64(most, box_number(box, loops, n));
        }
        if (weight > 1 && most > least && saturating_mul(weight, most - least + 1) >= 1 << 30) {
            words++;
            weight = 1;
        }
        digits[n].least = least;
        digits[n].radix = most - least + 1;
        digits[n].weight = weight;
        digits[n].word = words - 1;
        weight *= digits[n].radix;
    }

    form_list packed = {0};
    for (const point_box *box = t->boxes; box < t->boxes + t->box_count; box++)
        for (int word = 0; word < words; word++) {
            int64_t sum = 0;
            for (int n = 0; n < 2 * loops; n++)
                sum += digits[n].word == word ? (box_number(box, loops, n) - digits[n].least) * digits[n].weight : 0;
            PUSH(&packed, form_index(d->f, sum));
        }
    form_value listed =
        form_let(d->f, "boxes", form_aggregate(d->f, form_array(FORM_TYPE(INDEX), packed.count), packed));
    for (int n = 0; n < 2 * loops; n++) {
        form_value word = AT(listed, ADD(MUL(place, words), digits[n].word));
        w->box[n] = form_let(d->f, "box", ADD(form_digit(word, digits[n].weight, digits[n].radix), digits[n].least));
    }
}

static void lower_lone_statement(driver *d, const char *name)
{
    const kernel_plan *k = d->root->kernel;
    const int64_t tiles = block_output_tiles(k, &k->block) * k->block.splits;
    const int boxes = k->shape->tiling->box_count;
    d->code.workspace_bytes = block_workspace_bytes(k, &k->block);
    start_kernel(d, name, tiles * max64(boxes, 1), block_needs_of(k, &k->block));
    block_lowering w = start_leaf(d, d->root, &k->block, &(slabs){0});
    if (boxes)
        read_listed_box(d, &w, form_digit(d->block, tiles, 0));
    block_lower_tile(&w, d->block);
    if (k->block.splits == 1)
        return;

    const block_plan parts = block_plan_of_parts(k);
    start_kernel(d, FORMAT(d, "%s_parts", name), block_output_tiles(k, &parts), block_needs_of(k, &parts));
    w = start_leaf(d, d->root, &parts, &(slabs){0});
    block_lower_parts(&w, d->block);
}

static void declare_buffer(driver *d, const schedule *node, const schedule_buffer *b, const slabs *at)
{
    form_value corner = form_index(d->f, 0);
    for (int index = 0; index < node->index_count; index++) {
        const schedule_window *w = &b->windows[index];
        corner = ADD(corner, MUL(SUB(MUL(at->begin[index], w->scale), w->before), b->array->strides[w->loop]));
    }
    const form_type type = form_in(SPACE_SHARED, form_pointer(form_scalar(b->array->type)));
    form_value start = form_let(d->f, "buffer", form_convert(type, ADD(d->shared, b->offset)));
    d->arrays[b->number] = (block_array){start, form_let(d->f, "corner", corner)};
}

/* Blocks cannot wait for each other, so a loop that splits a sum stays within one. */
static bool is_over_blocks(const schedule *node, const schedule_loop *l)
{
    return l->role == ROLE_THREADED && !(node->kernel && node->kernel->shape->tiling->splits_sum);
}

static int64_t blocks_from(const schedule *node, int first)
{
    int64_t blocks = 1;
    for (const schedule_loop *l = node->loops + first; l < node->loops + node->leaf_depth; l++)
        blocks *= is_over_blocks(node, l) ? slabs_of(node, l) : 1;
    return blocks;
}

static void lower_node(driver *d, const schedule *node, slabs at)
{
    int opened = 0;
    for (int depth = 0; depth < node->leaf_depth; depth++) {
        const schedule_loop *l = &node->loops[depth];
        form_value number = form_digit(d->block, blocks_from(node, depth + 1), slabs_of(node, l));
        if (is_over_blocks(node, l))
            slabs_enter(node, l, number, form_truth(d->f, true), form_truth(d->f, true), &at);
        else
            slabs_open_loop(d->f, node, l, &at);
        opened += !is_over_blocks(node, l);
    }

    for (int b = 0; b < node->buffer_count; b++)
        declare_buffer(d, node, &node->buffers[b], &at);
    for (int c = 0; c < node->child_count; c++)
        lower_node(d, &node->children[c], at);
    if (!node->child_count) {
        block_lowering w = start_leaf(d, node, &node->kernel->block, &at);
        const int64_t tiles = block_output_tiles(w.kernel, &w.plan);
        block_lower_tile(&w, tiles > 1 ? FOR_AS(LOOP_ROLLED, d->f, "tile", 0, tiles, 1) : form_index(d->f, 0));
        form_end_all(d->f, tiles > 1);
        form_barrier(d->f);
    }
    form_end_all(d->f, opened);
}

static void lower_group(driver *d, const char *name)
{
    start_kernel(d, name, blocks_from(d->root, 0), block_needs_of_group(d->root));
    lower_node(d, d->root, (slabs){0});
}

device_code lower_for_device(arena *a, const schedule *root, const char *name)
{
    driver d = {.arena = a, .root = root, .leaves = schedule_leaves(a, root)};
    d.array_count = array_count_of(&d);
    d.module = ARENA_COPY(a, (&(form_module){.arena = a, .is_for_device = true, .has_narrow_indices = true}), 1);
    for (int l = 0; l < d.leaves.count; l++)
        d.module->has_narrow_indices &= is_narrow(d.leaves.items[l]->kernel);

    (root->leaf_depth ? lower_group : lower_lone_statement)(&d, name);
    d.code.module = d.module;
    return d.code;
}
