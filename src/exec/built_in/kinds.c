#include "exec/built_in/kinds.h"

#include "tiler/kernel/kernel_choice.h"

/* Each string is for the batch, the rows, the columns and the sum. */
const built_in_kind built_in_kinds[BUILT_IN_KINDS] = {
    {"small_products", {"**1-", "**-*", "*-1*"}, {4, 8}, {2, 2}, .batch_inside = true},
    {"product_in_place", {"**1-", "**-*", "*-1*"}, {4, 4}, {2, 4}, .runs_on = false},
    {"product_transposing", {"**1-", "**-*", "*-*1"}, {6, 8}, {2, 3}, .runs_on = true, .packs_columns = true},
    {"product", {"**1-", "**-*", "*-**"}, {6, 8}, {2, 3}, .runs_on = true, .packs_columns = true},
    {"product_packed", {"**1-", "**-*", "*-**"}, {6, 8}, {2, 3}, true, .packs_rows = true, .packs_columns = true},
    {"product_scattered", {"***-", "**-*", "*-**"}, {4, 8}, {2, 2}, .runs_on = true, .packs_columns = true},
    {"dots", {"***-", "**-1", "*-*1"}, {2, 4}, {2, 2}, .runs_on = true, .along_sum = true},
    {"row_dots", {"**--", "**-1", "**-1"}, {4, 4}, {1, 1}, .along_sum = true},
    {"row_sums", {"**--", "**-1", "**-0"}, {2, 2}, {1, 1}, .along_sum = true},
    {"column_dots", {"**1-", "**1*", "**1*"}, {1, 1}, {4, 4}, .runs_on = false},
    {"column_sums", {"**1-", "**1*", "**0*"}, {1, 1}, {4, 4}, .runs_on = false},
    {"times", {"**1-", "**1-", "**1-"}, {1, 1}, {4, 4}, .runs_on = false},
    {"scaled", {"**1-", "**1-", "**0-"}, {1, 1}, {4, 4}, .runs_on = false},
    {"transposed", {"**1-", "*1*-", "**0-"}, {0, 0}, {2, 1}, .runs_on = false},
    {"transposed_times", {"**1-", "*1*-", "**1-"}, {0, 0}, {2, 1}, .runs_on = false},
    {"gathered", {"**1-", "***-", "***-"}, {1, 1}, {1, 1}, .runs_on = false},
    {"plus", {"**1-", "**1-", "**1-"}, {1, 1}, {4, 4}, .adds = true},
    {"small_complex_products", {"**1-", "**-*", "*-1*"}, {4, 8}, {2, 2}, .batch_inside = true, .folds = true},
    {"complex_product_in_place", {"**1-", "**-*", "*-1*"}, {4, 4}, {2, 4}, .folds = true},
    {"complex_product", {"**1-", "**-*", "*-**"}, {6, 8}, {2, 3}, true, .packs_columns = true, .folds = true},
    {"complex_product_packed", {"**1-", "**-*", "*-**"}, {6, 8}, {2, 3}, true, true, true, .folds = true}};

static void set_choices(const built_in_kind *kind, kernel_plan *k)
{
    static const bundle_kind orders[2][BUNDLE_COUNT] = {{BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_SUM, BUNDLE_COLUMN},
                                                        {BUNDLE_ROW, BUNDLE_SUM, BUNDLE_COLUMN, BUNDLE_BATCH}};
    k->vector = kind->along_sum ? BUNDLE_SUM : BUNDLE_COLUMN;
    k->unroll = kind->along_sum ? 2 : 1;
    k->rows_outside = true;
    k->has_open_blocks = kind->packs_columns;
    k->folds_rows = kind->folds;
    k->grid = (thread_grid){{1, 1, 1, 1}};
    for (int depth = 0; depth < BUNDLE_COUNT; depth++)
        k->order[depth] = orders[kind->batch_inside][depth];

    const built_in_blocks b = built_in_blocks_of(kind, &k->machine->vector, k->lanes);
    bundle *rows = &k->bundles[BUNDLE_ROW], *columns = &k->bundles[BUNDLE_COLUMN], *sum = &k->bundles[BUNDLE_SUM];
    bundle_set_tile(rows, b.rows, 1, kind->rows[0]);
    bundle_set_tile(columns, b.columns, kind->along_sum ? 1 : k->lanes, kind->runs_on);
    rows->packed = kind->packs_rows;
    columns->packed = kind->packs_columns;
    rows->block = b.row_tiles;
    columns->block = columns->loop_count ? b.column_tiles : 1;
    sum->chunk = b.run_steps;
    sum->block = b.runs;
}

typedef struct {
    arena *arena;
    const built_in_kind *kind;
    nest *nest;
    open_sizes *sizes;
    kernel_plan *plan;
} modeller;

/* An axis for each loop that the array changes with; one with a stride of 1 goes last. */
static open_reference add_array(const modeller *w, int number, dtype type)
{
    reference *r = &w->nest->references[number];
    int64_t *shape = ARENA_NEW(w->arena, int64_t, NEST_MAX_LOOPS);
    int *strides = ARENA_NEW(w->arena, int, NEST_MAX_LOOPS);
    array *own = ARENA_COPY(w->arena, (&(array){.name = "operand", .shape = shape, .type = type}), 1);
    *r = (reference){ARENA_COPY(w->arena, &(value){.array = own}, 1), ARENA_NEW(w->arena, affine, NEST_MAX_LOOPS)};

    for (int is_last = 0; is_last < 2 && number < BUILT_IN_ARRAYS; is_last++)
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
            for (int place = 0; place < w->plan->bundles[b].loop_count; place++) {
                const bool is_open = built_in_takes_stride(w->kind, number, b, place);
                if (is_last ? is_open || w->kind->along[number][b] != ALONG_ONE : !is_open)
                    continue;
                const int l = w->plan->bundles[b].loops[place];
                shape[own->rank] = w->nest->loops[l].extent;
                strides[own->rank] = is_open ? w->sizes->stride_count++ : FIXED_STRIDE;
                r->subscripts[own->rank++] = affine_of_loop(l);
            }
    return (open_reference){.strides = strides};
}

static const expr *body_of(arena *a, const built_in_kind *kind)
{
    const expr *first = expr_read(a, 1), *second = expr_read(a, 2), *scale = expr_read(a, BUILT_IN_ARRAYS);
    if (kind->adds)
        return expr_binary(a, EXPR_ADD, first, expr_binary(a, EXPR_MULTIPLY, scale, second));
    return expr_binary(a, EXPR_MULTIPLY, scale, expr_binary(a, EXPR_MULTIPLY, first, second));
}

const kernel_plan *built_in_model_plan(arena *a, const built_in_kind *kind, dtype type, const machine *m)
{
    enum { INNER_EXTENT = 8192, OUTER_EXTENT = 2 }; /* no tile or block is longer */
    const modeller w = {a, kind, ARENA_NEW(a, nest, 1), ARENA_NEW(a, open_sizes, 1), ARENA_NEW(a, kernel_plan, 1)};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        bundle *own = &w.plan->bundles[b];
        *own = (bundle){.inner = 1, .outer = 1, .chunk = 1, .entries = 1, .block = 1};
        for (; own->loop_count < built_in_loop_count(kind, b); own->loop_count++) {
            const int l = w.nest->loop_count++;
            const bool is_inner = own->loop_count == built_in_loop_count(kind, b) - 1 && b != BUNDLE_BATCH;
            own->outer *= own->inner;
            own->inner = is_inner ? INNER_EXTENT : OUTER_EXTENT;
            own->loops[own->loop_count] = (uint8_t)l;
            own->set |= LOOP_BIT(l);
            w.nest->loops[l] = (loop){"index", own->inner};
        }
        w.sizes->loops |= own->set;
    }

    w.nest->accumulates = true;
    w.nest->body = body_of(a, kind);
    w.nest->references = ARENA_NEW(a, reference, w.nest->reference_count = BUILT_IN_ARRAYS + 1);
    open_reference *references = ARENA_NEW(a, open_reference, w.nest->reference_count);
    for (int r = 0; r < w.nest->reference_count; r++)
        references[r] = add_array(&w, r, type);
    w.sizes->references = references;
    w.sizes->stride_count += kind->packs_columns ? OPEN_BLOCK_NUMBERS : 0;

    w.plan->shape = kernel_shape_of_leaf(a, w.nest, tiling_generic(a, w.nest, w.sizes), false);
    w.plan->machine = m;
    w.plan->lanes = m->vector.bytes / dtype_bytes(type);
    w.plan->threads = 1;
    set_choices(kind, w.plan);
    return w.plan;
}
