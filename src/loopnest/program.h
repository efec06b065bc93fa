/* A program with its sizes and shapes settled: statements over versioned values. */
#ifndef LOOPNEST_PROGRAM_H
#define LOOPNEST_PROGRAM_H

#include "loopnest/nest.h"

/* The statements between a result and an array, added up over the derivatives of different results. */
enum { PROGRAM_MAX_DERIVATIVE_STEPS = 1 << 21 };
enum { PROGRAM_MAX_DEPTH = 16 }; /* of blocks in blocks */

typedef enum {
    DERIVATIVE_VJP,      /* vjp(of, by, seed); without a seed, grad(of, by) */
    DERIVATIVE_JVP,      /* jvp(of, by, seed) */
    DERIVATIVE_HVP,      /* hvp(of, by, seed) */
    DERIVATIVE_JACOBIAN, /* jacobian(of, by) */
    DERIVATIVE_HESSIAN   /* hessian(of, by, second_by), which may be the same value */
} derivative_kind;

typedef struct {
    derivative_kind kind;
    const char *name;
    position at;
    const value *result, *of, *by, *second_by, *seed;
} derivative;

/* Operands are listed with the sets of loops that their axes stand for, in any order. All have the batch loops too. */
typedef enum {
    CALL_INVERSE, /* [columns, rows] = inverse([rows, columns]); no batch, and the axes in just that order */
    CALL_SOLVE,   /* [columns, extra] = solve([rows, columns], [rows, extra]) */
    CALL_EIGH,    /* [extra], [rows, extra] = eigh([rows, columns]) */
    CALL_SVD,     /* [rows, extra], [extra], [extra, columns] = svd([rows, columns]) */
    CALL_QR,      /* [rows, extra], [extra, columns] = qr([rows, columns]) */
    /* factors = factorize([rows, columns]), which never fails. Only opt/factor_sharing.h makes it, after all other
     * passes. Its result has no loops, and is the last argument of the inverses and solves that then need not
     * factorize. */
    CALL_FACTOR,
    /* No nest knows the index of a `for`: where a subscript has one, the nest works on a window of the array, which
     * these two move. They have no loops. The last arguments are indices of enclosing blocks. */
    CALL_READ_WINDOW,  /* window = read(array, indices…); outside the array it holds the pad */
    CALL_WRITE_WINDOW, /* array = write(its earlier value, window, indices…); what falls outside is dropped */
    CALL_REPACK,   /* one packing of an array from another; no loops. Only opt/storage/pack.h makes these, last of all
                      passes. */
    CALL_EXCHANGE, /* with other ranks; no loops. Only in one rank's share of a program, where it is never left out. */
    /* No nest has a subscript that is known only at run time: it works on the elements that these two move. */
    CALL_GATHER, /* part = gather(array, positions…); see picking.h */
    CALL_SCATTER /* array = scatter(its earlier value, part, positions…) */
} call_kind;

typedef struct {
    const value *value;
    const int *loops; /* the call's loop for each axis, all different; NULL in the calls on windows */
} call_operand;

typedef struct {
    int64_t first, step, whole_extent; /* value v of the loop stands for first + step * v */
} loop_share;

/* A statement that is not a nest. It replaces the whole of each result, and no two results are of one array. */
typedef struct {
    call_kind kind;
    const char *name; /* the label, else the first result's name */
    position at;
    int result_count, argument_count;
    call_operand *results, *arguments;
    int loop_count;
    loop loops[NEST_MAX_LOOPS];
    /* Each is one row-major index, with its lowest loop outermost. The `extra` of a factorization is one loop, which
     * numbers the leading vectors that are kept. */
    loop_set batch, rows, columns, extra;
    bool is_complex;      /* of a factorization: the matrix stands for a complex one; see opt/complex/split_call.c */
    const affine *corner; /* of a window, for each axis: where it starts in the array. Loop l is the l-th index. */
    const struct repacking *repacking;
    const struct picking *picking;
    const struct exchange_step *exchange; /* see exec/team.h */
    const loop_share *shares;             /* for each loop, if the call is one rank's part of another; else NULL */
} call;

typedef enum {
    STATEMENT_NEST,
    STATEMENT_DERIVATIVE,
    STATEMENT_DETACH, /* later derivatives treat the value as given; it makes no new one */
    STATEMENT_CALL,
    STATEMENT_REPETITION
} statement_kind;

typedef struct {
    statement_kind kind;
    union {
        nest *nest;
        derivative *derivative;
        const value *detached;
        call *call;
        struct repetition *repetition;
    };
} statement;

typedef struct {
    int count;
    statement *statements;
} block;

/* Contents that go from pass to pass. The four values have one shape and type. */
typedef struct {
    const value *initial; /* from before the block; NULL stands for zeros */
    const value *inside;  /* at the start of a pass: `initial`, then the last pass's `next` */
    const value *next;    /* at the end of a pass: any value that can be seen there */
    const value *final;   /* after the block: the last `next`, or `initial` if there was no pass */
    bool settles;         /* a `fixpoint` names it, and compares `next` with `inside` after each pass */
} carried_value;

enum { FIXPOINT_DEFAULT_ROUNDS = 10000 };

/* When a `fixpoint` ends: after the first pass that changes no element of what settles by more than the tolerance. To
 * run out of passes is an error. */
typedef struct {
    const char *name; /* for messages */
    double tolerance;
    const value *given; /* NULL, or a scalar from before the block that is the tolerance instead */
    bool relative;      /* to the largest magnitude; the block also ends when only rounding keeps it from that */
    bool of_derivative; /* it solves a linear system from any start, and starts at its right side */
} convergence;

/* `repeat` or `for`. Its body sees the values from before it; what the body makes gets out only by being carried. */
typedef struct repetition {
    position at;
    int64_t passes;     /* with `until`, the most */
    const value *index; /* of a `for`, else NULL: a scalar, named as the index, that holds the pass's number from 0 */
    /* NULL, or a nest without loops that runs before each pass and ends the block unless it gives 0. It reads `inside`
     * values and those from before the block, and nothing reads its result. */
    nest *until;
    bool of_slices; /* a `for` that stands for nests over a whole batch; see opt/memory/slicing.h */
    const convergence
        *fixpoint; /* NULL unless it is one. It then has no index and no `until`, and at least one pass. */
    int carried_count;
    carried_value *carried;
    block body;
    /* NULL, or a scalar result without contents that stands for the block's passes, so that others can reverse them. */
    const value *record;
    /* Of a `reverse` block: the record of an earlier block, which is not one itself. It has that block's `passes` and
     * makes as many as that made, the last first, so its index counts down. It has no `until` and no record. */
    const value *reverses;
    int restored_count;
    struct restored_value *restored;
    const struct replay *replay;        /* only in the planner's programs; see exec/plan/replay.h */
    const struct halo_exchanges *halos; /* only in one rank's share of a program; see exec/team.h */
} repetition;

/* What a carried value held at the start of the pass that is being reversed. */
typedef struct restored_value {
    const value *was; /* an `inside` of the reversed block; only a name here, not a read */
    const value *value;
} restored_value;

/* What the analyses removed from the derivative of one block. Each list has the names of arrays, once. */
typedef struct {
    position derivative_at, block_at;
    bool forward;   /* a tangent, which has no need of the last two analyses */
    int statements; /* of the block, those of inner blocks too */
    struct removal {
        int count; /* of statements; for `recorded` and `not_recorded`, of arrays */
        int name_count;
        const char **names;
        int64_t bytes; /* of those two */
    } not_varied, not_useful, not_live, not_recorded, recorded;
} pruning;

/* The user's word that, summed over these axes, the value times itself is the identity on the other axes. */
typedef struct {
    const value *value;
    uint32_t summed_axes; /* bit k stands for axis k */
} orthonormal_value;

typedef struct {
    const value *value;
    bool optional;  /* its first use accumulates into it */
    double initial; /* what an optional input holds if the caller gives none */
    double largest; /* 0, or a bound that the caller has given on the magnitudes of its integers */
} program_input;

/* All of it lives in the arena that it was made in. */
typedef struct {
    int value_count;
    value **values; /* those made in blocks too */
    int input_count;
    program_input *inputs; /* in byte order of their names */
    int output_count;
    const value **outputs; /* last values: in `output` order, else in byte order of their names */
    block body;
    bool is_complex; /* it has complex arrays or operations, which only opt/complex/split.h and the analyses take */
    int orthonormal_count;
    orthonormal_value *orthonormal; /* as declared; the factors of eigh, svd and qr are not listed */
    int through_count;
    const array **through; /* those whose updates derivatives pass through; see ad/paths.h */
    int pruning_count;
    pruning *prunings;        /* set when derivatives are expanded */
    bool differs_in_analysis; /* its text gives other nests if it is read to be bounded; see lang/parse.h */
    int warning_count;
    hbltile_diag *warnings; /* for the user, from any stage; copy the list before adding to it */
} program;

#endif
