/* Each cache holds a block of one array while the others stream past it; see hbl_face. The second cache sets two sides
 * of a block. The first cache sets the third if that is the sum, and otherwise the last cache does. */
#include "tiler/kernel/dual_blocks.h"

#include "hbl/dual_tile.h"
#include "tiler/kernel/kernel_choice.h"

#include <math.h>

/* These gave the least modelled time over the benchmark's products and convolutions, with AVX2 and AVX-512. */
#define HELD_SHARE 0.5     /* of an LRU cache, that a block can count on while others stream through it */
#define ROUNDING_SLACK 1.1 /* since cutting a bundle evenly only shortens a side */
#define FRESH_SHARE 0.25   /* of what the second cache holds, for a block that is packed or prefetched, and used once */

enum {
    FOLLOWED_STREAMS = 16,    /* by the hardware, beside those of the other arrays */
    OUTPUT_WEIGHT = 2,        /* its lines come in and go back */
    MEASURING_ROUNDS = 2,     /* on a thread's whole part, then on the block that this gives */
    MIN_STREAM_GAP = 2048,    /* in bytes; nearer pieces share a page, and so a stream */
    MAX_KEPT_BYTES = 3 << 20, /* in the last cache, for each thread, within the limit on its panels */
};

static double cache_bytes(const kernel_plan *k, int level)
{
    const cache_level *cache = &k->machine->caches[min64(level, k->machine->cache_count - 1)];
    return HELD_SHARE * (double)cache->bytes / (double)min64(k->threads, max64(cache->cores, 1));
}

/* Of one thread's part. */
static double part_points(const kernel_plan *k, bundle_kind kind)
{
    return (double)ceil_div(k->bundles[kind].inner * k->bundles[kind].outer, k->grid.parts[kind]);
}

static double tile_points(const kernel_plan *k, bundle_kind kind)
{
    return fmin((double)kernel_step_points(k, kind), part_points(k, kind));
}

static void set_block(kernel_plan *k, bundle_kind kind, double length, double *points)
{
    kernel_set_block(k, kind, length + tile_points(k, kind) / 2);
    points[kind] = fmin(kernel_block_points(k, kind), part_points(k, kind));
}

/* What a cache must hold of an access: its panels if it is packed, else its lines. */
static double held_bytes(const kernel_plan *k, const operand_access *a, const double *points)
{
    if (a->packed != BUNDLE_COUNT)
        return points[a->packed] * points[BUNDLE_SUM] * dtype_bytes(k->shape->type);
    return kernel_box_bytes(k, a, points);
}

/* Of the accesses that stream, those that stay the same along `side`: a longer side spreads them over more points. */
static double passing_bytes(const kernel_plan *k, const layout_cost *layout, bundle_kind streamed, bundle_kind side,
                            const double *points)
{
    double bytes = 0;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++)
        if (a->depends[streamed] && !a->depends[side])
            bytes += (a->operand ? 1 : OUTPUT_WEIGHT) * kernel_box_bytes(k, a, points);
    return bytes;
}

/* The most points along `kind` for which the accesses that change with it, but not with `kept_for`, fit in `bytes`. */
static double fitting_points(const kernel_plan *k, const layout_cost *layout, bundle_kind kind, bundle_kind kept_for,
                             const double *points, double bytes)
{
    double held = 0;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++)
        if (a->depends[kind] && !a->depends[kept_for])
            held += held_bytes(k, a, points);
    return held > bytes ? points[kind] * bytes / held : points[kind];
}

/* Sets the two sides that the second cache decides, leaving room for a slice of the streams that is `thickness` points
 * long. The program's constants are measured on the box `points`, so that they count whole lines and the overlap of a
 * sliding window. */
static void set_face(kernel_plan *k, const layout_cost *layout, bundle_kind streamed, double thickness,
                     const bundle_kind *sides, double *points)
{
    double solved[2];
    for (int round = 0; round < MEASURING_ROUNDS; round++) {
        double slice[BUNDLE_COUNT] = {1, points[BUNDLE_ROW], points[BUNDLE_COLUMN], points[BUNDLE_SUM]}, held = 0;
        slice[streamed] = thickness;
        for (int i = 0; i < layout->access_count; i++)
            held += held_bytes(k, &layout->accesses[i], slice);

        hbl_face face = {.area = points[sides[0]] * points[sides[1]] * cache_bytes(k, 1) / held};
        for (int s = 0; s < 2; s++) {
            face.weight[s] = passing_bytes(k, layout, streamed, sides[s], points) / points[sides[!s]];
            face.max[s] = part_points(k, sides[s]);
            face.min[s] = fmin(tile_points(k, sides[s]), face.max[s]);
        }
        hbl_dual_face(&face, solved);
        points[sides[0]] = solved[0];
        points[sides[1]] = solved[1];
    }

    /* A side is a whole number of register tiles, and the other gets what that leaves. */
    set_block(k, sides[0], ROUNDING_SLACK * solved[0], points);
    set_block(k, sides[1], ROUNDING_SLACK * solved[0] * solved[1] / points[sides[0]], points);
}

/* Whether each step of the sum reads the columns in place from a page of its own, where the next tile goes on. */
static bool streams_each_step(const kernel_plan *k, const layout_cost *layout)
{
    for (const operand_access *a = layout->accesses + 1; a < layout->accesses + layout->access_count; a++) {
        const int64_t stride = abs64(kernel_stride(k, BUNDLE_SUM, k->shape->operands[a->operand].offset.form));
        if (a->packed == BUNDLE_COUNT && a->depends[BUNDLE_COLUMN] && (double)stride * a->element >= MIN_STREAM_GAP)
            return k->vector == BUNDLE_COLUMN;
    }
    return false;
}

/* The first cache holds one register tile's columns while the rows pass by, and the second holds the output. */
static void stream_sum(kernel_plan *k, const layout_cost *layout, double *points)
{
    const double tile[BUNDLE_COUNT] = {1, 1, tile_points(k, BUNDLE_COLUMN), points[BUNDLE_SUM]};
    double length = fitting_points(k, layout, BUNDLE_SUM, BUNDLE_ROW, tile, cache_bytes(k, 0));
    if (!k->looks_ahead && streams_each_step(k, layout))
        length = fmin(length, FOLLOWED_STREAMS);
    set_block(k, BUNDLE_SUM, length, points);

    const double thickness = points[BUNDLE_SUM] * (k->looks_ahead ? 2 : 1);
    set_face(k, layout, BUNDLE_SUM, thickness, (bundle_kind[]){BUNDLE_ROW, BUNDLE_COLUMN}, points);
    k->rows_outside = false;
    kernel_set_order(k, (bundle_kind[]){BUNDLE_BATCH, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_SUM});
}

/* The second cache holds the other side's operand. Of the two arrays that stream past it, the last cache keeps the
 * denser from one face to the next. */
static void stream_side(kernel_plan *k, const layout_cost *layout, bundle_kind streamed, double *points)
{
    const bundle_kind sides[2] = {streamed == BUNDLE_ROW ? BUNDLE_COLUMN : BUNDLE_ROW, BUNDLE_SUM};
    const bool packed = k->bundles[streamed].packed;
    set_face(k, layout, streamed, tile_points(k, streamed), sides, points);
    k->rows_outside = streamed == BUNDLE_ROW;

    double again[2] = {0}; /* the bytes that come by again for the next block of each side */
    for (int s = 0; s < 2; s++)
        if (points[sides[s]] < part_points(k, sides[s]))
            again[s] = passing_bytes(k, layout, streamed, sides[s], points);
    const int inner = !packed && again[1] > again[0]; /* panels serve only one block of the sum */

    if (again[inner] > 0) {
        k->looks_ahead = false; /* the last cache has the next block */
        const double bytes = fmin(cache_bytes(k, MACHINE_MAX_CACHES), MAX_KEPT_BYTES);
        set_block(k, streamed, fitting_points(k, layout, streamed, sides[inner], points, bytes), points);
        kernel_set_order(k, (bundle_kind[]){BUNDLE_BATCH, streamed, sides[!inner], sides[inner]});
    } else {
        const double bytes = packed || k->looks_ahead ? FRESH_SHARE * cache_bytes(k, 1) : INFINITY;
        set_block(k, streamed, fitting_points(k, layout, streamed, sides[0], points, bytes), points);
        kernel_set_order(k, (bundle_kind[]){BUNDLE_BATCH, sides[1], sides[0], streamed});
    }
}

void kernel_set_dual_blocks(kernel_plan *k, const layout_cost *layout, bundle_kind streamed)
{
    double points[BUNDLE_COUNT] = {1, part_points(k, BUNDLE_ROW), part_points(k, BUNDLE_COLUMN),
                                   part_points(k, BUNDLE_SUM)};
    if (streamed == BUNDLE_SUM)
        stream_sum(k, layout, points);
    else
        stream_side(k, layout, streamed, points);
}
