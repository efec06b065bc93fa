#include "opt/winograd/winograd.h"

#include "base/integer.h"
#include "machine/time_model.h"
#include "opt/layout/relay.h"
#include "opt/stages.h"
#include "opt/winograd/transforms.h"

#include <math.h>

/* The error grows exponentially with the points of an axis, and is multiplied from axis to axis. These keep it under
 * 1e-5 of the largest result in f32. By type, and by the number of axes less one. */
static const int max_points[2][SLIDING_MAX_AXES] = {{8, 7, 5}, {8, 8, 6}};

static const double MIN_GAIN = 0.1; /* of the modelled time */

typedef struct {
    transform_writer writer;
    const bool *constant; /* by value id */
    const machine *machine;
    int threads;
    bool changed;
} chooser;

/* Whether the statement reads what changes from run to run. If so, its result is added to those values. */
static bool varies(table *varying, const nest *n)
{
    bool reads = false;
    for (int r = 1; r < n->reference_count; r++)
        reads |= table_find(varying, &n->references[r].value, sizeof(value *)) != NULL;
    if (reads)
        *table_slot(varying, &n->references[0].value, sizeof(value *)) = varying;
    return reads;
}

/* A product with constant weights gets panels later, and then runs at nearly the speed of its arithmetic. But a network
 * is larger than the caches, so the weights arrive from memory, and the slower of the two decides. */
static double layer_seconds(const chooser *c, const nest *n, const array *weights)
{
    static const double cycles_lost = 1.15; /* to edges and stores, in the products of ResNet-18 */
    const double *seconds = time_model_of(c->machine)->seconds;
    const double vectors = (double)nest_box_points(n) * dtype_bytes(nest_compute_type(n)) / c->machine->vector.bytes;
    const double lines =
        (double)array_elements(weights) * dtype_bytes(weights->type) / c->machine->caches[0].line_bytes;
    const double per_line = seconds[WORK_MEMORY_LINE] + seconds[WORK_AWAITED_LINE] + seconds[WORK_PACKED_LINE];
    return fmax(cycles_lost * vectors / 2 * seconds[WORK_STEP], lines * per_line) / c->threads;
}

static double nest_seconds(const chooser *c, const nest *n, const table *varying)
{
    for (int r = 1; n->reference_count == 3 && r < 3; r++) {
        const array *weights = n->references[r].value->array;
        if (!table_find(varying, &n->references[r].value, sizeof(value *)) &&
            array_elements(weights) * dtype_bytes(weights->type) > c->machine->caches[0].bytes)
            return layer_seconds(c, n, weights);
    }
    return relay_modelled_seconds(n, c->machine, c->threads);
}

static table varying_operands(arena *a, const chooser *c, const nest *n)
{
    table varying = {.arena = a};
    for (int r = 1; r < n->reference_count; r++)
        if (!c->constant[n->references[r].value->id])
            *table_slot(&varying, &n->references[r].value, sizeof(value *)) = (void *)n;
    return varying;
}

/* Of the statements as kernels of their own. Fusion can only gain on that. */
static double rewritten_seconds(const chooser *c, const nest *n, const sliding_sum *sum, const int *tiles)
{
    arena scratch = {0};
    transform_writer trial = {builder_start(&scratch, &(program){0}), {.arena = &scratch}};
    transforms_write(&trial, n, sum, tiles);

    table varying = varying_operands(&scratch, c, n);
    double seconds = 0;
    const block *made = &trial.builder.program->body;
    for (const statement *s = made->statements; s < made->statements + made->count; s++)
        seconds += varies(&varying, s->nest) ? nest_seconds(c, s->nest, &varying) : 0;
    arena_free(&scratch);
    return seconds;
}

/* The tile, of at most so many points, that needs the fewest products for the axis; 0 if none saves any. */
static int tile_within(const sliding_sum *sum, int axis, int points)
{
    const int64_t length = sum->draft->loops[sum->axes[axis].loop[ROLE_LONG]].extent;
    const int64_t taps = sum->draft->loops[sum->axes[axis].loop[ROLE_SHORT]].extent;
    int best = 0;
    int64_t fewest = length * taps;
    for (int tile = 2; tile + taps - 1 <= points; tile++) {
        const int64_t products = ceil_div(length, tile) * (tile + taps - 1);
        if (products < fewest) {
            fewest = products;
            best = tile;
        }
    }
    return best;
}

/* Smaller tiles save fewer products, but their transformed filters are smaller too. */
static double choose_tiles(const chooser *c, const nest *n, const sliding_sum *sum, int most_points, int *best)
{
    double least = INFINITY;
    for (int points = most_points; points >= 4; points--) {
        int tiles[SLIDING_MAX_AXES];
        bool saves = true;
        for (int axis = 0; axis < sum->axis_count; axis++) {
            tiles[axis] = tile_within(sum, axis, points);
            saves &= tiles[axis] > 0;
        }

        const double seconds = saves ? rewritten_seconds(c, n, sum, tiles) : INFINITY;
        for (int axis = 0; seconds < least && axis < sum->axis_count; axis++)
            best[axis] = tiles[axis];
        least = fmin(least, seconds);
    }
    return least;
}

static nest *rewrite(builder *b, nest *n, void *context)
{
    chooser *c = context;
    arena *a = b->arena;
    const int *points = max_points[nest_compute_type(n) == DTYPE_F64];
    sliding_sum sum;
    if (!sliding_sum_find(a, n, points[0] - 1, &sum))
        return n;

    int tiles[SLIDING_MAX_AXES] = {0};
    const table varying = varying_operands(a, c, n);
    const double direct = nest_seconds(c, n, &varying);
    if (choose_tiles(c, n, &sum, points[sum.axis_count - 1], tiles) >= (1 - MIN_GAIN) * direct)
        return n;
    transforms_write(&c->writer, n, &sum, tiles);
    c->changed = true;
    return NULL;
}

const program *winograd_apply(arena *a, const program *p, const bool *constant, const machine *m, int threads)
{
    chooser c = {{builder_start(a, p), {.arena = a}}, stages_early_values(a, p, constant), m, threads, false};
    builder_add_rewritten(&c.writer.builder, p->body, rewrite, &c);
    return c.changed ? c.writer.builder.program : p;
}
