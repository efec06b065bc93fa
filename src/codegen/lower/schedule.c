/* The threads, loops and buffers around a schedule's leaves. Each thread has a part of the iterations and a workspace
 * of its own, so threads meet only at the end, where the private copies of split sums are added up. */
#include "codegen/lower/leaf.h"
#include "codegen/lower/slabs.h"
#include "codegen/lower/workspace.h"

enum { GATHERED_AT_ONCE = 256 };

/* Where a leaf's results go. */
typedef struct {
    form_value copies, partial; /* how many private copies there are, and the first; NULL if there never are any */
    form_value out;             /* this thread's copy, or the array; NULL without copies */
    form_value overwrites;      /* whether the thread need not read what is there at first */
} leaf_result;

typedef struct {
    arena *arena;
    const schedule *root;
    workspace_layout layout;
    const form_function *leaf; /* a single statement's; of a group, one with the same parameters */

    kernel_entry entry; /* the current function */
    form_value count;   /* of the parts */
    leaf_result *results;

    /* In a thread's part. */
    form_value part, queue, own, leaves;
    int buffer_count;
    form_value *buffers; /* those after the caller's arrays */
    int next_leaf;
} driver;

static int array_of(const schedule *node, int reference)
{
    return node->arrays ? node->arrays[reference] : reference;
}

static const kernel_plan *plan_of(const driver *d, int l)
{
    return d->layout.leaves.items[l]->kernel;
}

static int64_t copy_stride(const kernel_plan *k)
{
    return kernel_partial_bytes(k) / dtype_bytes(lower_target_type(k));
}

/* Starts a function with the parameters of a kernel, and finds the private copies of each leaf's result. */
static void start_function(driver *d, form_module *m, const char *name, form_inlining inlining)
{
    d->entry = lower_start_entry(m, name, inlining);
    form_function *f = d->entry.f;
    form_value count = form_index(f, 1);
    for (int axis = 0; axis < GRID_AXES; axis++)
        count = MUL(count, AT(d->entry.parts, axis));
    d->count = form_let(f, "count", count);

    form_value bytes = form_convert(form_pointer(FORM_TYPE(BYTE)), d->entry.workspace);
    form_value start = ADD(bytes, MUL(d->count, d->layout.part_bytes));
    d->results = ARENA_NEW(d->arena, leaf_result, d->layout.leaves.count);
    for (int l = 0; l < d->layout.leaves.count; l++) {
        const kernel_plan *k = plan_of(d, l);
        leaf_result *r = &d->results[l];
        if (!kernel_partial_count(k, (thread_grid){{1, 1, 1, 2}}))
            continue;
        form_value shares = kernel_splits_sum(k) ? AT(d->entry.parts, BUNDLE_SUM) : form_index(f, 1);
        r->copies = form_let(f, "copies", SUB(shares, !kernel_widens_sum(k)));
        r->partial = form_let(f, "partial", form_convert(form_pointer(form_scalar(lower_target_type(k))), start));
        start = ADD(r->partial, MUL(r->copies, copy_stride(k)));
    }
}

static form_value address_of(const driver *d, int array)
{
    const bool is_buffer = d->root->child_count && array >= d->root->array_count;
    return is_buffer ? d->buffers[array - d->root->array_count] : AT(d->entry.arrays, array);
}

/* The first share of a sum goes to the array itself, unless the sum is kept in a wider type. */
static void choose_copy(const driver *d, int l)
{
    form_function *f = d->entry.f;
    const kernel_plan *k = plan_of(d, l);
    leaf_result *r = &d->results[l];
    r->overwrites = form_truth(f, !k->shape->nest->accumulates);
    if (r->copies) {
        const bool widens = kernel_widens_sum(k);
        form_value share = kernel_splits_sum(k) ? REM(d->part, AT(d->entry.parts, BUNDLE_SUM)) : form_index(f, 0);
        form_value copy = form_let(f, "copy", SUB(share, !widens));
        form_value out = ADD(r->partial, MUL(copy, copy_stride(k)));
        if (!widens)
            out = CHOOSE(LT(copy, 0), address_of(d, array_of(d->layout.leaves.items[l], 0)), out);
        r->out = form_let(f, "out", out);
        r->overwrites = OR(r->overwrites, GE(copy, 0));
    }
    if (k->shape->tiling->collides)
        r->overwrites = form_truth(f, false);
}

/* Leaves address a buffer as they would the whole array. So its pointer is to where that array would start. */
static void declare_buffer(driver *d, const schedule *node, const schedule_buffer *b, const slabs *at)
{
    form_value address = ADD(form_convert(FORM_TYPE(UNSIGNED), d->own), b->offset);
    for (int index = 0; index < node->index_count; index++) {
        const schedule_window *w = &b->windows[index];
        form_value corner = SUB(MUL(at->begin[index], w->scale), w->before);
        address = SUB(address, MUL(corner, b->array->strides[w->loop] * dtype_bytes(b->array->type)));
    }

    const int number = b->number - d->root->array_count;
    while (d->buffer_count <= number)
        *ARENA_PUSH(d->arena, d->buffers, d->buffer_count) = NULL;
    d->buffers[number] = form_let(d->entry.f, "buffer", form_convert(form_pointer(FORM_TYPE(VOID)), address));
}

static form_value list_of(form_function *f, const char *name, form_type item, form_list items)
{
    return form_let(f, name, form_aggregate(f, form_array(item, items.count), items));
}

static void call_leaf(driver *d, const schedule *node, const slabs *at)
{
    form_function *f = d->entry.f;
    const int l = d->next_leaf++;
    const kernel_shape *s = node->kernel->shape;
    form_value overwrites = AND(d->results[l].overwrites, slabs_start_sum(f, node, at));
    form_value completes = slabs_end_sum(f, node, at);

    form_value arrays = d->entry.arrays;
    if (d->root->child_count) {
        form_list own = {0};
        for (int r = 0; r < s->whole->reference_count; r++)
            PUSH(&own, address_of(d, array_of(node, r)));
        arrays = list_of(f, "own_arrays", form_pointer(FORM_TYPE(VOID)), own);
    }

    form_value box = form_null(f, form_read_only_pointer(FORM_TYPE(INDEX)));
    form_value numbers[2 * NEST_MAX_LOOPS];
    const int count = 2 * s->whole->loop_count;
    if (s->tiling->box_count) {
        box = slabs_listed_boxes(f, s);
        box = ADD(box, MUL(FOR(f, "b", 0, s->tiling->box_count, 1), count));
    } else if (s->tiling->cut) {
        slabs_box(f, node, at, numbers);
        box = list_of(f, "box", FORM_TYPE(INDEX), (form_list){count, numbers});
    }

    form_value out = d->results[l].out ? d->results[l].out : address_of(d, array_of(node, 0));
    const form_list arguments = FORM_LIST(out, overwrites, completes, at->moved, arrays,
                                          ADD(d->own, d->layout.leaf_offsets[l]), d->entry.parts, d->part, box);
    form_do(d->leaves ? form_call_through(AT(d->leaves, l), d->leaf, arguments) : form_call(f, d->leaf, arguments));
    form_end_all(f, s->tiling->box_count > 0);
}

/* A thread's slabs, of so many in all. */
typedef struct {
    form_value slab, before; /* the current one, and the one before it or -1 */
    form_value end;
} slab_loop;

static slab_loop open_own_slabs(const driver *d, int64_t all)
{
    form_function *f = d->entry.f;
    form_value first = d->part, end = form_index(f, all);
    if (d->root->sharing == SHARING_RUNS) {
        form_value each = DIV(all, d->count), more = REM(all, d->count);
        first = form_let(f, "first", ADD(MUL(each, d->part), MIN_OF(d->part, more)));
        end = form_let(f, "end", ADD(ADD(first, each), LT(d->part, more)));
    }

    slab_loop own = {.slab = form_variable(f, "slab", first), .end = end};
    own.before = form_variable(f, "before", form_index(f, -1));
    form_loop *passes = form_while(LOOP_SERIAL, LT(own.slab, end));
    ADVANCE_TO(passes, own.before, own.slab);
    if (d->root->sharing == SHARING_QUEUE)
        ADVANCE_TO(passes, own.slab, form_take_number(d->queue));
    else
        ADVANCE(passes, own.slab, d->root->sharing == SHARING_CYCLIC ? d->count : form_index(f, 1));
    return own;
}

/* One loop runs through this thread's slabs of all the threaded loops:
 *
 *   for (int64_t slab = first, before = -1; slab < end; before = slab, slab++) {
 *       moved = before < 0 ? moved : slab / 16 != before / 16 ? 0 : 1;
 *       const int64_t from = slab / 16 % 12, to = min(from + 1, 12);
 *       const int64_t from_1 = slab % 16 * 64, to_1 = min(from_1 + 64, 1000); */
static void open_threaded_loops(const driver *d, const schedule_loop *loops, int count, slabs *at)
{
    form_function *f = d->entry.f;
    int64_t *inside = ARENA_NEW(d->arena, int64_t, count), all = 1; /* slabs within one of each loop's */
    for (int l = count - 1; l >= 0; l--) {
        inside[l] = all;
        all *= slabs_of(d->root, &loops[l]);
    }
    const slab_loop own = open_own_slabs(d, all);

    form_value moved = form_index(f, at->depth + count - 1);
    for (int l = count - 2; l >= 0; l--)
        moved = CHOOSE(NE(DIV(own.slab, inside[l]), DIV(own.before, inside[l])), at->depth + l, moved);
    SET(at->moved, CHOOSE(LT(own.before, 0), at->moved, moved));

    for (int l = 0; l < count; l++) {
        form_value number = REM(DIV(own.slab, inside[l]), slabs_of(d->root, &loops[l]));
        slabs_enter(d->root, &loops[l], number, LT(own.before, 0), EQ(own.slab, SUB(own.end, 1)), at);
    }
}

static void lower_node(driver *d, const schedule *node, slabs at)
{
    form_function *f = d->entry.f;
    if (node->leaf_depth)
        at.moved = form_variable(f, "moved", at.moved);
    int opened = 0;
    for (int l = 0; l < node->leaf_depth; opened++) {
        int threaded = 0;
        while (l + threaded < node->leaf_depth && node->loops[l + threaded].role == ROLE_THREADED)
            threaded++;
        if (threaded)
            open_threaded_loops(d, &node->loops[l], threaded, &at);
        else
            slabs_open_loop(f, node, &node->loops[l], &at);
        l += threaded ? threaded : 1;
    }

    for (int b = 0; b < node->buffer_count; b++)
        declare_buffer(d, node, &node->buffers[b], &at);
    for (int c = 0; c < node->child_count; c++)
        lower_node(d, &node->children[c], at);
    if (!node->child_count)
        call_leaf(d, node, &at);
    form_end_all(f, opened);
}

/* void NAME_part(arrays, workspace, parts, part, queue) is one thread's work. */
static const form_function *part_function(driver *d, form_module *m, const char *name)
{
    start_function(d, m, FORMAT(d, "%s_part", name), FUNCTION_NOT_INLINED);
    form_function *f = d->entry.f;
    d->part = form_parameter(f, "part", FORM_TYPE(INDEX));
    d->queue = form_parameter(f, "queue", form_pointer(FORM_TYPE(INDEX)));

    form_value bytes = form_convert(form_pointer(FORM_TYPE(BYTE)), d->entry.workspace);
    d->own = form_let(f, "own", ADD(bytes, MUL(d->part, d->layout.part_bytes)));
    if (d->root->child_count) {
        const form_type functions = form_pointer(form_pointer(FORM_TYPE(FUNCTION)));
        d->leaves = form_let(f, "leaves", form_convert(functions, AT(d->entry.arrays, d->root->array_count)));
    }
    for (int l = 0; l < d->layout.leaves.count; l++)
        choose_copy(d, l);
    lower_node(d, d->root, (slabs){.moved = form_index(f, -1)});
    return f;
}

/* In a sum that is kept in a wider type, -0 marks the elements that are not written. */
static void clear_copies(const driver *d, int l)
{
    form_function *f = d->entry.f;
    const kernel_plan *k = plan_of(d, l);
    const double start = kernel_widens_sum(k) ? -0.0 : reduction_identity(k->shape->nest->reduce);
    form_value e = FOR(f, "e", 0, MUL(d->results[l].copies, copy_stride(k)), 1);
    SET(AT(d->results[l].partial, e), form_constant(f, form_scalar(lower_target_type(k)), start));
    form_end(f);
}

/* Adds the private copies to the output in a fixed order, so that a rerun gives the same bits. */
static void gather_copies(const driver *d, int l)
{
    form_function *f = d->entry.f;
    const kernel_plan *k = plan_of(d, l);
    const leaf_result *r = &d->results[l];
    const nest *n = k->shape->nest;
    const array *output = n->references[0].value->array;
    form_if(NE(r->copies, 0));
    form_value address = address_of(d, array_of(d->layout.leaves.items[l], 0));
    form_value out = form_let(f, "out", form_convert(form_pointer(form_scalar(output->type)), address));

    form_value first = FOR_AS(LOOP_THREADS, f, "first", 0, array_elements(output), GATHERED_AT_ONCE);
    form_last_loop(f)->threads = d->count;
    form_value length = form_let(f, "length", MIN_OF(SUB(array_elements(output), first), GATHERED_AT_ONCE));
    form_value totals = form_let(f, "totals", form_convert(form_unaliased(r->partial->type), ADD(r->partial, first)));

    form_value copy = FOR(f, "copy", 1, r->copies, 1), e = FOR_AS(LOOP_INDEPENDENT, f, "e", 0, length, 1);
    SET(AT(totals, e), form_reduce(n->reduce, AT(totals, e), AT(totals, ADD(MUL(copy, copy_stride(k)), e))));
    form_end_all(f, 2);

    e = FOR_AS(LOOP_INDEPENDENT, f, "e", 0, length, 1);
    const bool replaces = kernel_widens_sum(k) && !n->accumulates, has_gaps = replaces && !k->shape->covers;
    form_value element = ADD(out, ADD(first, e)), total = AT(totals, e);
    if (has_gaps)
        form_if(form_not(form_is_minus_zero(total)));
    form_store(element, replaces ? total : form_reduce(n->reduce, form_load(total->type, element), total));
    form_end_all(f, 3 + has_gaps);
}

static void entry_function(driver *d, form_module *m, const char *name, const form_function *part)
{
    start_function(d, m, name, FUNCTION_ORDINARY);
    form_function *f = d->entry.f;
    const kernel_entry *e = &d->entry;
    form_value queue =
        form_variable(f, "queue", form_aggregate(f, form_array(FORM_TYPE(INDEX), 1), FORM_LIST(d->count)));
    for (int l = 0; l < d->layout.leaves.count; l++)
        if (d->results[l].copies && !plan_of(d, l)->shape->covers)
            clear_copies(d, l);

    form_if(EQ(d->count, 1)); /* even a team of one takes a microsecond to form */
    form_do(CALL(f, part, e->arrays, e->workspace, e->parts, form_index(f, 0), queue));
    form_else(f, NULL);
    form_value number = FOR_AS(LOOP_THREADS, f, "part", 0, d->count, 1);
    form_last_loop(f)->threads = d->count;
    form_do(CALL(f, part, e->arrays, e->workspace, e->parts, number, queue));
    form_end_all(f, 2);

    for (int l = 0; l < d->layout.leaves.count; l++)
        if (d->results[l].copies)
            gather_copies(d, l);
}

const form_module *lower_schedule(arena *a, const schedule *root, const char *name)
{
    driver d = {.arena = a, .root = root, .layout = workspace_lay_out(a, root)};
    const kernel_plan *first = plan_of(&d, 0);
    form_module *m = lower_start_module(a, first->machine->vector.bytes, &first->shape->body);
    d.leaf = root->child_count ? leaf_signature(a) : leaf_lower(m, first, name, "leaf", FUNCTION_INLINED);
    entry_function(&d, m, name, part_function(&d, m, name));
    return m;
}
