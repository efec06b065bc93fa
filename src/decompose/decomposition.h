/* A CP decomposition in the making: the tensor, or this rank's part of it, and the rows of the factors that it needs.
 */
#ifndef DECOMPOSE_DECOMPOSITION_H
#define DECOMPOSE_DECOMPOSITION_H

#include "decompose/mttkrp/mttkrp.h"
#include "dist/comm.h"

enum { CP_MAX_RANK = 4096 };

typedef struct {
    int rank, sweeps, threads;
    double tolerance, ridge;
    uint64_t seed;
    int64_t memory_bytes;
    bool explain;
} cp_settings;

/* The rows of empty slices are 0 after an update, so they are not held. */
typedef struct {
    int64_t count, *ids;              /* of the rows that are held, ascending */
    double *rows;                     /* of the kernels' width; the columns have any scale */
    int64_t block_first, block_end;   /* the ids that this rank answers for: all, if it is alone */
    int64_t owned_first, owned_count; /* their places among the rows */
    struct row_routes *routes;
} cp_factor;

typedef struct {
    mttkrp_candidates candidates; /* none, for a rank without entries */
    mttkrp *run;
    double *measured_seconds; /* of each candidate that was tried; else 0 */
    int64_t *measured_bytes;
} cp_sparse_part;

typedef struct {
    arena arena, tensor_arena, plan_arena, scratch;
    machine machine;
    cp_settings settings;
    comm *comm; /* NULL for a process alone */
    const char *name;
    int order;
    const int64_t *shape;
    int *grid;       /* the ranks along each mode */
    int64_t entries; /* of all ranks */
    double squared_norm;
    const row_kernels *kernels;
    int64_t width;
    cp_factor *factors;
    struct als *als;
    cp_sparse_part sparse;
    struct dense_tree *dense; /* NULL for a sparse tensor */
} cp;

/* Refuses what has no decomposition to find, and gives each factor its whole block. */
bool cp_set_shape(cp *d, int order, const int64_t *shape, hbltile_diag *diag);
/* Once the factors have their ids: takes this rank's sum of squares, and makes room for the factors. */
bool cp_allocate(cp *d, double squares, hbltile_diag *diag);
/* A mode's whole factor, or after the last mode the weights. */
const array *cp_array(arena *a, const cp *d, int number);
void cp_release(cp *d);

/* These three do nothing for a process alone. */
bool cp_agree(const cp *d, bool fine, hbltile_diag *diag);
void cp_reduce(const cp *d, double *numbers, int64_t count, reduction reduce);
bool cp_any_rank(const cp *d, bool flag);

double cp_clock(void);

#endif
