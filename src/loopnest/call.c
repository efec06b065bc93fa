#include "loopnest/call.h"

#include "base/integer.h"
#include "loopnest/picking.h"

#include <math.h>

const char *call_function_name(call_kind kind)
{
    static const char *const names[] = {"inverse", "solve", "eigh",   "svd",      "qr",     "factorize",
                                        "read",    "write", "repack", "exchange", "gather", "scatter"};
    return names[kind];
}

bool call_moves_window(const call *c)
{
    return c->kind == CALL_READ_WINDOW || c->kind == CALL_WRITE_WINDOW;
}

bool call_only_moves(const call *c)
{
    return call_moves_window(c) || call_picks(c) || c->kind == CALL_REPACK;
}

uint32_t call_cut_axes(const call *c)
{
    const array *whole = c->arguments[0].value->array;
    const array *part = (c->kind == CALL_READ_WINDOW ? c->results[0] : c->arguments[1]).value->array;
    uint32_t axes = 0;
    for (int axis = 0; axis < whole->rank; axis++)
        if (whole->shape[axis] != part->shape[axis] || !affine_equal(&c->corner[axis], &(affine){0}))
            axes |= UINT32_C(1) << axis;
    return axes;
}

loop_set call_operand_loops(const call_operand *operand)
{
    loop_set loops = 0;
    for (int axis = 0; axis < operand->value->array->rank; axis++)
        loops |= LOOP_BIT(operand->loops[axis]);
    return loops;
}

int64_t call_extent(const call *c, loop_set loops)
{
    int64_t extent = 1;
    for (int l = 0; l < c->loop_count; l++)
        if (loops & LOOP_BIT(l))
            extent = saturating_mul(extent, c->loops[l].extent);
    return extent;
}

/* The counts are those of Golub and Van Loan, Matrix Computations. */
static double flops_of_one(call_kind kind, double rows, double columns, double extra)
{
    double shorter = fmin(rows, columns), longer = fmax(rows, columns), cube = shorter * shorter * shorter;
    switch (kind) {
    case CALL_INVERSE:
        return 2 * cube;
    case CALL_SOLVE:
        return 2 * cube / 3 + 2 * rows * rows * extra;
    case CALL_FACTOR:
        return 2 * cube / 3;
    case CALL_EIGH:
        return 9 * cube;
    case CALL_SVD:
        return fmin(14 * longer * shorter * shorter + 8 * cube, 6 * longer * shorter * shorter + 20 * cube);
    case CALL_QR:
        return 2 * shorter * shorter * (longer - shorter / 3) + 2 * extra * extra * (rows - extra / 3);
    default:
        return 0;
    }
}

bool call_has_factors(const call *c)
{
    return (c->kind == CALL_INVERSE && c->argument_count == 2) || (c->kind == CALL_SOLVE && c->argument_count == 3);
}

double call_flops(const call *c)
{
    if (call_picks(c))
        return c->kind == CALL_SCATTER && c->picking->accumulates
                   ? (double)array_elements(picking_part(c)->value->array)
                   : 0;

    const double rows = (double)call_extent(c, c->rows), columns = (double)call_extent(c, c->columns);
    const double saved = call_has_factors(c) ? flops_of_one(CALL_FACTOR, rows, columns, 0) : 0;
    return round((double)call_extent(c, c->batch) *
                 (flops_of_one(c->kind, rows, columns, (double)call_extent(c, c->extra)) - saved));
}

dtype call_compute_type(const call *c)
{
    for (int k = 0; k < c->result_count + c->argument_count; k++)
        if ((k < c->result_count ? c->results[k] : c->arguments[k - c->result_count]).value->array->type == DTYPE_F64)
            return DTYPE_F64;
    return DTYPE_F32;
}

call *call_inverse(arena *a, const value *result, const value *matrix, position at)
{
    int rank = matrix->array->rank, half = rank / 2;
    int *straight = ARENA_NEW(a, int, rank), *turned = ARENA_NEW(a, int, rank);
    call c = {.kind = CALL_INVERSE, .name = result->array->name, .at = at, .result_count = 1, .argument_count = 1};
    c.results = ARENA_COPY(a, (&(call_operand){result, turned}), 1);
    c.arguments = ARENA_COPY(a, (&(call_operand){matrix, straight}), 1);
    c.loop_count = rank;
    for (int axis = 0; axis < rank; axis++) {
        straight[axis] = axis;
        turned[axis] = (axis + half) % rank;
        c.loops[axis] = (loop){arena_format(a, "i%d", axis + 1), matrix->array->shape[axis]};
        *(axis < half ? &c.rows : &c.columns) |= LOOP_BIT(axis);
    }
    return ARENA_COPY(a, &c, 1);
}

int call_assign_roles(call *c)
{
    /* For the rows, the columns and the extra loops: the operands that have them, as bits, results first. */
    static const unsigned havers[][3] = {[CALL_SOLVE] = {0x6, 0x3, 0x5},
                                         [CALL_EIGH] = {0x6, 0x4, 0x3},
                                         [CALL_SVD] = {0x9, 0xc, 0x7},
                                         [CALL_QR] = {0x5, 0x6, 0x3}};
    int operands = c->result_count + c->argument_count;
    c->batch = c->rows = c->columns = c->extra = 0;
    for (int l = 0; l < c->loop_count; l++) {
        unsigned have = 0;
        for (int k = 0; k < operands; k++)
            if (call_operand_loops(k < c->result_count ? &c->results[k] : &c->arguments[k - c->result_count]) &
                LOOP_BIT(l))
                have |= 1U << k;
        loop_set *role = have == (1U << operands) - 1 ? &c->batch
                         : have == havers[c->kind][0] ? &c->rows
                         : have == havers[c->kind][1] ? &c->columns
                         : have == havers[c->kind][2] ? &c->extra
                                                      : NULL;
        if (!role)
            return l;
        *role |= LOOP_BIT(l);
    }
    return -1;
}
