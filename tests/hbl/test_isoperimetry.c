#include "hbl/loops/isoperimetry.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

TestSuite(isoperimetry, .timeout = 120);

enum { SIDE = 8 };

/* A set of a plane's points is a word, with a row in each byte. */
static uint64_t grown(uint64_t set, shape_kind kind)
{
    const uint64_t in_row = set | set << 1 | (kind == SHAPE_STAR ? set >> 1 : 0);
    if (kind == SHAPE_STAR)
        return in_row | set << SIDE | set >> SIDE;
    return in_row | (kind == SHAPE_SIMPLEX ? set : in_row) << SIDE;
}

/* The largest radius, to a small step, whose set has no more points. */
static double radius_of(const stencil_shape *s, int points)
{
    double radius = 0;
    while (shape_size(s, radius + 0x1p-10) <= points)
        radius += 0x1p-10;
    return radius;
}

Test(isoperimetry, no_set_of_a_small_plane_has_a_smaller_boundary)
{
    enum { WIDTH = 5, HEIGHT = 4, POINTS = WIDTH * HEIGHT };
    const stencil_shape shapes[] = {{SHAPE_STAR, 2, 1}, {SHAPE_BOX, 2, 1}, {SHAPE_SIMPLEX, 2, 1}};
    for (const stencil_shape *s = shapes; s != shapes + 3; s++) {
        int least[POINTS + 1] = {0};
        for (uint32_t members = 1; members < 1U << POINTS; members++) {
            uint64_t set = 0;
            for (int row = 0; row < HEIGHT; row++)
                set |= (uint64_t)(members >> (row * WIDTH) & ((1U << WIDTH) - 1)) << (((row + 1) * SIDE) + 1);
            const int size = __builtin_popcountll(set), boundary = __builtin_popcountll(grown(set, s->kind)) - size;
            least[size] = least[size] && least[size] < boundary ? least[size] : boundary;
        }
        for (int size = 1; size <= POINTS; size++) {
            const double radius = radius_of(s, size), claimed = shape_size(s, radius + 1) - shape_size(s, radius);
            cr_assert(claimed <= least[size], "shape %d, %d points: %g > %d", s->kind, size, claimed, least[size]);
            cr_assert(size > 10 || claimed > least[size] - 2, "shape %d, %d points: only %g", s->kind, size, claimed);
        }
    }
}

/* In space, only the sets that Wang and Wang prove best are tried: a ball, and a compact part of the next sphere. */
Test(isoperimetry, a_part_of_a_sphere_has_its_share_of_neighbours)
{
    enum { RADIUS = 5, LENGTH = (2 * RADIUS) + 5, CENTRE = LENGTH / 2, CUBE = LENGTH * LENGTH * LENGTH };
    const stencil_shape star = {SHAPE_STAR, 3, 1};
    const int steps[] = {1, -1, LENGTH, -LENGTH, LENGTH * LENGTH, -LENGTH * LENGTH};
    static bool inside[CUBE], reached[CUBE];
    int size = 0, neighbourhood = 0;
    for (int radius = 0; radius <= RADIUS; radius++)
        for (bool more = true; more;) {
            /* The next point is the one of this sphere that brings the fewest new neighbours. */
            int best = -1, fewest = 0;
            for (int p = 0; p < CUBE; p++) {
                if (inside[p] || abs((p % LENGTH) - CENTRE) + abs((p / LENGTH % LENGTH) - CENTRE) +
                                         abs((p / LENGTH / LENGTH) - CENTRE) !=
                                     radius)
                    continue;
                int added = !reached[p];
                for (int k = 0; k < 6; k++)
                    added += !reached[p + steps[k]];
                best = best < 0 || added < fewest ? p : best;
                fewest = best == p ? added : fewest;
            }
            more = best >= 0;
            if (!more)
                continue;
            inside[best] = reached[best] = true;
            for (int k = 0; k < 6; k++)
                reached[best + steps[k]] = true;
            neighbourhood += fewest;
            cr_assert(shape_size(&star, radius_of(&star, ++size) + 1) <= neighbourhood, "%d points", size);
        }
    cr_assert(neighbourhood == shape_size(&star, RADIUS + 1));
}

/* The most points, among all sequences of sweeps, for each number of words. In a plane, k points of a star need
 * k + 2 + ceil(sqrt(8 k - 4)) around them. */
Test(isoperimetry, no_sequence_of_sweeps_has_more_points_for_its_words)
{
    enum { WORDS = 240, WIDEST = WORDS / 2 };
    for (int dimension = 1; dimension <= 2; dimension++) {
        int inner[WIDEST + 1] = {0};
        for (int size = 1; size <= WIDEST; size++) {
            const int next = inner[size - 1] + 1;
            inner[size] = next - (next + 2 + (dimension == 2 ? ceil(sqrt((8 * next) - 4)) : 0) > size);
        }

        static int most[WORDS + 1][WIDEST + 1]; /* by the words so far and the last sweep's size; -1 if there is none */
        for (int words = 0; words <= WORDS; words++)
            for (int last = 0; last <= WIDEST; last++) {
                most[words][last] = words || last ? -1 : 0;
                for (int before = 0; before <= WIDEST; before++) {
                    const int cost = (int)fmax(last - inner[before], 0) + (int)fmax(before - inner[last], 0);
                    if (cost && cost <= words && most[words - cost][before] >= 0)
                        most[words][last] = (int)fmax(most[words][last], most[words - cost][before] + last);
                }
            }

        const stencil_shape star = {SHAPE_STAR, dimension, 1};
        for (int words = 2, best = 0; words < WORDS; words++) {
            best = (int)fmax(best, most[words][0]);
            const double claimed = shape_segment_points(&star, words + 1);
            cr_assert(best < claimed, "%d axes, %d words: %d points, but %g were to need more", dimension, words, best,
                      claimed);
            cr_assert(words < WORDS - 1 || claimed < 1.15 * best, "%d axes: %g for %d", dimension, claimed, best);
        }
    }
}
