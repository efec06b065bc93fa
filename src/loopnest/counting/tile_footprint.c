/* The footprint of a box, cheap enough for the inner loop of a search. */
#include "loopnest/counting/count.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

/* The values of a x + b y, for x below m and y below n: the points less those that have a successor with their value.
 */
static int64_t values_of_pair(int64_t a, int64_t m, int64_t b, int64_t n)
{
    int64_t common = gcd64(a, b);
    a /= common;
    b /= common;
    return m <= b || n <= a ? saturating_mul(m, n) : a * (m - b) + b * n;
}

static int64_t box_points(const int64_t *tile, loop_set loops)
{
    int64_t points = 1;
    for (; loops; loops &= loops - 1)
        points = saturating_mul(points, tile[__builtin_ctz(loops)]);
    return points;
}

static int64_t values_of_subscript(const affine *f, const int64_t *tile, loop_set loops)
{
    if (!(loops & (loops - 1)))
        return box_points(tile, loops);
    int first = __builtin_ctz(loops), second = __builtin_ctz(loops & (loops - 1));
    int64_t values =
        values_of_pair(abs64(f->coefficient[first]), tile[first], abs64(f->coefficient[second]), tile[second]);
    int64_t common = 0, reach = 0;
    FOR_EACH_LOOP (l, loops) {
        common = gcd64(common, f->coefficient[l]);
        reach = saturating_add(reach, saturating_mul(abs64(f->coefficient[l]), tile[l] - 1));
        if (l > second)
            values = min64(saturating_mul(values, tile[l]), reach == INT64_MAX ? reach : reach / max64(common, 1) + 1);
    }
    return values;
}

int64_t count_tile_footprint(const reference *r, const int64_t *tile)
{
    int64_t elements = 1;
    loop_set seen = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        loop_set loops = affine_loops(&r->subscripts[axis]);
        elements = saturating_mul(elements, values_of_subscript(&r->subscripts[axis], tile, loops));
        if (seen & loops)
            elements = min64(elements, box_points(tile, seen | loops));
        seen |= loops;
    }
    return elements;
}
