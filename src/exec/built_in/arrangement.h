/* One way to run a product, and its cost. */
#ifndef EXEC_BUILT_IN_ARRANGEMENT_H
#define EXEC_BUILT_IN_ARRANGEMENT_H

#include "exec/built_in/product.h"

/* A product's loops in bundles, the outermost of each first. */
typedef struct {
    const built_in_kind *kind;
    const strided_loop *loops;
    int counts[BUNDLE_COUNT];
    uint8_t numbers[BUNDLE_COUNT][PRODUCT_MAX_LOOPS];
    built_in_blocks blocks;
    int slab_loop;
    int64_t slab_extent;
    double cycles;
} arrangement;

typedef struct {
    const strided_product *product;
    const vector_unit *unit;
    int bytes, lanes;
    double elements[BUILT_IN_ARRAYS];
    int densest[BUILT_IN_ARRAYS]; /* the loop of each array's shortest stride, or -1 */
} problem;

static inline const strided_loop *innermost(const arrangement *r, bundle_kind b)
{
    static const strided_loop none = {.extent = 1};
    return r->counts[b] ? &r->loops[r->numbers[b][r->counts[b] - 1]] : &none;
}

static inline double points_of(const arrangement *r, bundle_kind b)
{
    double points = 1;
    for (int k = 0; k < r->counts[b]; k++)
        points *= (double)r->loops[r->numbers[b][k]].extent;
    return points;
}

static inline bool reuses(const built_in_kind *kind)
{
    return kind->along[PRODUCT_FIRST][BUNDLE_COLUMN] == ALONG_NOTHING &&
           kind->along[PRODUCT_SECOND][BUNDLE_ROW] == ALONG_NOTHING;
}

/* Gives the cycles on a kernel. It sets the blocks, and cuts a long f32 sum into slabs. They are infinite if no slabs
 * will do. */
double arrangement_rate(const problem *q, arrangement *r);
double arrangement_plain_cycles(const problem *q, const arrangement *r);
/* Of plain loops whose line has so many vectors. */
double arrangement_line_cycles(const problem *q, const arrangement *r, lines_kind kind, bool is_abreast,
                               double vectors);

#endif
