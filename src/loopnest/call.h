/* The calls that are not nests: making them, and what they cost. */
#ifndef LOOPNEST_CALL_H
#define LOOPNEST_CALL_H

#include "loopnest/program.h"

/* "solve"; for the calls on windows, "read" and "write". */
const char *call_function_name(call_kind kind);
bool call_moves_window(const call *c);
/* Whether its last argument is the result of a CALL_FACTOR. */
bool call_has_factors(const call *c);
/* Whether it moves a window or repacks an array, and so computes nothing. */
bool call_only_moves(const call *c);
/* Of a call that moves a window: the axes that the window does not have whole. */
uint32_t call_cut_axes(const call *c);
loop_set call_operand_loops(const call_operand *operand);
/* The product of these loops' extents, or INT64_MAX if it is that or more. */
int64_t call_extent(const call *c, loop_set loops);
/* By the usual leading terms, a multiply-add counting as two. */
double call_flops(const call *c);
/* The type that it computes in: f32 if none of its arrays is f64. */
dtype call_compute_type(const call *c);

/* result = inverse(matrix), with the first half of the matrix's axes as its rows. */
call *call_inverse(arena *a, const value *result, const value *matrix, position at);
/* Gives a solve or a factorization its batch, rows, columns and extra, from which operands have each loop. Returns the
 * first loop that fits none of them, or -1. */
int call_assign_roles(call *c);

#endif
