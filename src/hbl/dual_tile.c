/* In logarithms, a box with sides x has volume sum x_l, and a reference's footprint is, up to a constant, the greatest
 * sum of x_l over loops whose images are independent. That makes the largest box that fits a linear program. */
#include "hbl/dual_tile.h"

#include "base/integer.h"
#include "hbl/lp.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/region.h"

#include <math.h>

enum { MAX_CUTTING_ROUNDS = 12 };

static const double tolerance = 1e-9;

/* The greedy basis: longest sides first, each kept if its column of the subscripts is independent of those before. */
static loop_set widest_independent_loops(const reference *r, const double *sides)
{
    int axes = r->value->array->rank, kept_count = 0, pivots[ARRAY_MAX_RANK + 1];
    double columns[ARRAY_MAX_RANK + 1][ARRAY_MAX_RANK];
    loop_set kept = 0;
    for (loop_set rest = reference_loops(r); rest && kept_count < axes;) {
        int longest = __builtin_ctz(rest), pivot = 0;
        FOR_EACH_LOOP (l, rest)
            longest = sides[l] > sides[longest] ? l : longest;
        rest &= ~LOOP_BIT(longest);
        double *column = columns[kept_count];
        for (int axis = 0; axis < axes; axis++)
            column[axis] = (double)r->subscripts[axis].coefficient[longest];
        for (int k = 0; k < kept_count; k++) {
            double factor = column[pivots[k]] / columns[k][pivots[k]];
            for (int axis = 0; axis < axes; axis++)
                column[axis] -= factor * columns[k][axis];
        }
        for (int axis = 0; axis < axes; axis++)
            pivot = fabs(column[axis]) > fabs(column[pivot]) ? axis : pivot;
        if (fabs(column[pivot]) > tolerance) {
            pivots[kept_count++] = pivot;
            kept |= LOOP_BIT(longest);
        }
    }
    return kept;
}

/* Adds a row for each reference that these sides make too large; false if there is none. */
static bool add_cuts(lp *p, const nest *n, const double *sides, double share_bytes)
{
    int before = p->row_count;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        double row[NEST_MAX_LOOPS] = {0}, used = 0;
        double limit = log(fmax(share_bytes / dtype_bytes(r->value->array->type), 1));
        loop_set widest = widest_independent_loops(r, sides);
        FOR_EACH_LOOP (l, widest) {
            row[l] = 1;
            used += sides[l];
        }
        if (used > limit + 1e-6)
            lp_add_row(p, row, limit);
    }
    return p->row_count > before;
}

static void solve_sides(const nest *n, double share_bytes, int64_t *tile)
{
    arena scratch = {0};
    double ones[NEST_MAX_LOOPS], upper[NEST_MAX_LOOPS] = {0};
    for (int l = 0; l < n->loop_count; l++) {
        ones[l] = 1;
        upper[l] = log((double)max64(n->loops[l].extent, 1));
    }
    lp p = {.arena = &scratch, .column_count = n->loop_count, .objective = ones, .upper = upper};
    lp_solution solution = {.x = upper};
    for (int round = 0; round < MAX_CUTTING_ROUNDS && add_cuts(&p, n, solution.x, share_bytes); round++)
        if (!lp_solve(&p, false, &solution))
            break;
    for (int l = 0; l < n->loop_count; l++) {
        double side = exp(fmin(solution.x[l], upper[l])) + 1e-6;
        tile[l] = max64(min64((int64_t)side, n->loops[l].extent), 1);
    }
    arena_free(&scratch);
}

static int64_t tile_bytes(const nest *n, const int64_t *tile)
{
    int64_t bytes = 0;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        bytes =
            saturating_add(bytes, saturating_mul(count_tile_footprint(r, tile), dtype_bytes(r->value->array->type)));
    return bytes;
}

/* The program ignores constants, such as strides. Halves the sides that free the most until the tile fits. */
static void shrink_to_fit(const nest *n, int64_t capacity, int64_t *tile)
{
    while (tile_bytes(n, tile) > capacity) {
        int best = -1;
        int64_t least = INT64_MAX;
        for (int l = 0; l < n->loop_count; l++) {
            int64_t side = tile[l];
            tile[l] = ceil_div(side, 2);
            int64_t bytes = tile_bytes(n, tile);
            tile[l] = side;
            if (side > 1 && (best < 0 || bytes < least || (bytes == least && side > tile[best]))) {
                best = l;
                least = bytes;
            }
        }
        if (best < 0)
            return;
        tile[best] = ceil_div(tile[best], 2);
    }
}

/* Spends what is left on the sides that gain the most volume for their bytes, in ever smaller steps. */
static void grow_to_fill(const nest *n, int64_t capacity, int64_t *tile)
{
    int64_t bytes = tile_bytes(n, tile);
    for (int64_t part = 1; part <= 16;) {
        int best = -1;
        int64_t best_side = 0, best_bytes = 0;
        double best_cost = INFINITY;
        for (int l = 0; l < n->loop_count; l++) {
            int64_t side = tile[l], longer = min64(side + ceil_div(side, part), n->loops[l].extent);
            if (longer <= side)
                continue;
            tile[l] = longer;
            int64_t grown = tile_bytes(n, tile);
            tile[l] = side;
            double cost = (double)(grown - bytes) * (double)side / (double)(longer - side);
            if (grown <= capacity && cost < best_cost) {
                best = l;
                best_side = longer;
                best_bytes = grown;
                best_cost = cost;
            }
        }
        if (best < 0) {
            part *= 4;
        } else {
            tile[best] = best_side;
            bytes = best_bytes;
        }
    }
}

void hbl_dual_tile(const nest *n, int64_t capacity_bytes, int64_t *tile)
{
    int64_t capacity = min64(capacity_bytes, INT64_MAX - 1); /* so that a saturated footprint does not fit */
    solve_sides(n, (double)capacity / n->reference_count, tile);
    shrink_to_fit(n, capacity, tile);
    grow_to_fill(n, capacity, tile);
}

static double within_limits(const hbl_face *face, int side, double length)
{
    return fmax(fmin(length, face->max[side]), face->min[side]);
}

/* With x the logarithms of the sides, the program is: maximise t subject to t <= x_s - log weight[s] for both sides,
 * x_0 + x_1 <= log area, and the limits. Two unknowns need no simplex method. The optimum makes the two terms of the
 * traffic equal, which by the inequality of the means also minimises their sum; a side that meets a limit stays there,
 * and the other takes the rest. */
void hbl_dual_face(const hbl_face *face, double sides[2])
{
    const double aspect = face->weight[0] == face->weight[1] ? 1 : face->weight[0] / fmax(face->weight[1], tolerance);
    sides[0] = within_limits(face, 0, sqrt(face->area * aspect));
    sides[1] = within_limits(face, 1, face->area / sides[0]);
    sides[0] = within_limits(face, 0, face->area / sides[1]);
}
