/* Any body on strided arrays, without a compiler. Each operation runs in vectors along a strip of the innermost loop,
 * and leaves its values in a row that stays in the first cache. Operations round as the reference's do, and reductions
 * are kept in double. */
#ifndef EXEC_BUILT_IN_STRIPS_H
#define EXEC_BUILT_IN_STRIPS_H

#include "loopnest/nest.h"
#include "machine/machine.h"

enum { STRIP_MAX_STREAMS = 32, STRIP_MAX_OPERATIONS = 256, STRIP_INDEX = -1 };

/* A linear function of the loops: an array's offset, or an index. The first is the result's. */
typedef struct {
    int reference; /* or STRIP_INDEX */
    dtype type;
    int64_t start;
} strip_stream;

typedef struct {
    int64_t extent, *strides; /* one for each stream */
} strip_loop;

typedef struct {
    expr_kind kind;
    bool is_uniform; /* along a strip, so one vector holds it */
    int x, y;        /* earlier operations; for a read or an index, x is its stream */
    double number;
} strip_operation;

/* A unit of work is a point of the kept loops, with one strip of the inner loop unless that is reduced. */
typedef struct {
    dtype type;
    reduction reduce;
    bool accumulates;
    int stream_count, operation_count; /* the last operation gives the body */
    strip_stream *streams;
    strip_operation *operations;
    int kept_count, reduced_count; /* of the outer loops, in this order */
    strip_loop *loops, inner;
    int64_t length; /* of a strip: a multiple of every vector's lanes */
    int64_t units;
    double points, cycles;
} strip_plan;

/* The nest is in gather form, without constraints or padding, and computes in f32 or f64. NULL if it is too long. */
const strip_plan *strip_plan_make(arena *a, const nest *n, const vector_unit *unit);

/* For one thread: a row of doubles, and then one for each operation. */
static inline int64_t strip_workspace_bytes(const strip_plan *plan)
{
    return plan->length * ((int64_t)sizeof(double) + (int64_t)plan->operation_count * dtype_bytes(plan->type));
}

/* Runs a range of the units. There is one for each vector unit and type. */
typedef void strip_runner(const strip_plan *plan, void *const *arrays, int64_t begin, int64_t end, void *workspace);
strip_runner strips_avx512_f32, strips_avx512_f64, strips_avx2_f32, strips_avx2_f64, strips_baseline_f32,
    strips_baseline_f64;

#endif
