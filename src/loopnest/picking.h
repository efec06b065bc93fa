/* Gathers and scatters: the calls that move elements between an array and a part of it that integers pick at run time.
 *
 * Each axis of the array has a loop of the call. Those in `rows` are picked: the k-th such axis is subscripted by the
 * k-th position, which is an array of integers over some of the other loops. The part has all the other loops. So for
 * W[ids[n], d] the array has the loops (row, d), its one position (n), and the part (n, d). */
#ifndef LOOPNEST_PICKING_H
#define LOOPNEST_PICKING_H

#include "loopnest/program.h"

typedef struct picking {
    /* Of a scatter. Unless it accumulates, the elements that it names start at 0. Each takes its terms in order. */
    reduction reduce;
    bool accumulates;
    bool is_distinct; /* no two points can name one element */

    /* At a point where a position is outside its axis, a gather gives `pad` and a scatter does nothing. That is an
     * error, unless the position is among the `unchecked`, or `skips` holds and it is the least i64. */
    uint32_t unchecked; /* bit k stands for position k */
    bool skips;
    double pad;

    /* For that error: the array, and each position as it is written, or NULL if it is an array of the user's. */
    const char *array_name;
    const char *const *spellings;
} picking;

static inline bool call_picks(const call *c)
{
    return c->kind == CALL_GATHER || c->kind == CALL_SCATTER;
}

static inline const call_operand *picking_part(const call *c)
{
    return c->kind == CALL_GATHER ? &c->results[0] : &c->arguments[1];
}

static inline const call_operand *picking_positions(const call *c)
{
    return c->arguments + (c->kind == CALL_GATHER ? 1 : 2);
}

static inline int picking_position_count(const call *c)
{
    return __builtin_popcount(c->rows);
}

#endif
