/* A CP or Tucker decomposition in the making: the tensor, or this rank's part of it, and the rows of the factors that
 * it needs. */
#ifndef DECOMPOSE_DECOMPOSITION_H
#define DECOMPOSE_DECOMPOSITION_H

#include "decompose/mttkrp/mttkrp.h"
#include "dist/comm.h"
#include "dist/span.h"
#include "io/tns_base.h"

enum { CP_MAX_RANK = 4096 };

typedef enum { LOSS_SQUARES, LOSS_POISSON, LOSS_BERNOULLI, LOSS_KINDS } cp_loss;

/* Which cells are observed: all, those that a sparse tensor lists, those that are not NaN, or those that a file marks.
 */
typedef enum { MASK_NONE, MASK_STORED, MASK_NAN, MASK_FILE } cp_mask;

typedef struct {
    int rank; /* of a Tucker decomposition, the largest */
    int rank_count;
    const int *ranks; /* of each mode, for a Tucker decomposition; else NULL */
    cp_loss loss;
    cp_mask mask;
    bool nonnegative;
    int sweeps, threads;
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
    int64_t fibre_count; /* see heavy_fibres.h */
    double **fibres;
} cp_sparse_part;

/* A tensor as it comes, or this rank's part of it. */
typedef struct {
    bool is_dense;
    const void *data;
    dtype type;
    const int *axes;      /* the modes in the order of memory, the outermost first; NULL for their own */
    const span *box;      /* over ranks */
    coo entries;          /* of a sparse one, in any order, in the decomposition's tensor_arena */
    const tns_base *base; /* of a file that lists them; else NULL */
} cp_tensor;

typedef struct cp cp;

/* A way to fit the factors. Over ranks, all call each function but the last. A block is the rows of a factor that this
 * rank answers for, with a column for each component and no more. */
typedef struct {
    /* Starts the factor from a finite block, or with NULL from the seed. A run starts every mode's. */
    void (*start)(cp *d, int mode, const double *block);
    /* If no factor is given, this starts them all instead. */
    bool (*start_from_seed)(cp *d, hbltile_diag *diag);
    /* Updates each factor in turn, and gives the fit. */
    bool (*sweep)(cp *d, double *fit, hbltile_diag *diag);
    /* NULL, or computes a fit near 1 again without cancellation, in the time of a few sweeps. */
    void (*refine_fit)(cp *d, double *fit);
    /* NULL, or what follows the last sweep. */
    bool (*finish)(cp *d, hbltile_diag *diag);
    /* A mode's block, or after the last mode the weights or the core. */
    void (*copy_result)(const cp *d, int number, double *data);
} cp_method;

struct cp {
    arena arena, tensor_arena, plan_arena, scratch;
    machine machine;
    cp_settings settings;
    comm *comm; /* NULL for a process alone */
    const char *name;
    int order;
    const int64_t *shape;
    bool is_complex; /* the tensor, the factors and the core then have pairs of parts */
    int *grid;       /* the ranks along each mode */
    int64_t entries; /* of all ranks */
    double squared_norm;
    const row_kernels *kernels;
    int64_t width;
    cp_factor *factors;
    struct factor_work *work;
    const cp_method *method;
    struct als *als; /* one of these four is the method's state */
    struct entrywise *entrywise;
    struct tucker *tucker;
    struct complex_fit *complex_fit;
    cp_sparse_part sparse;
    struct dense_tree *dense; /* NULL unless the tensor is held dense */
    const char *notice;       /* of the kernels' compiler, or NULL */
};

extern const char *const cp_loss_names[LOSS_KINDS];

/* Refuses what has no decomposition to find, and gives each factor its whole block. */
bool cp_set_shape(cp *d, int order, const int64_t *shape, hbltile_diag *diag);
/* Once the factors have their ids: takes this rank's sum of squares, and makes room for the factors. */
bool cp_allocate(cp *d, double squares, hbltile_diag *diag);
/* Refuses to take more bytes than the machine has. `what` is the subject of the message. */
bool cp_check_room(const cp *d, const char *what, double bytes, hbltile_diag *diag);
/* The columns of a mode's factor. */
int cp_rank_of(const cp *d, int mode);
/* A mode's whole factor, or after the last mode the weights or the core. */
const array *cp_array(arena *a, const cp *d, int number);
void cp_release(cp *d);

/* These three do nothing for a process alone. */
bool cp_agree(const cp *d, bool fine, hbltile_diag *diag);
void cp_reduce(const cp *d, double *numbers, int64_t count, reduction reduce);
bool cp_any_rank(const cp *d, bool flag);

/* Fails, since a fit or a factor is no longer finite. */
bool cp_broke_down(const cp *d, hbltile_diag *diag);

double cp_clock(void);

#endif
