/* Spread arrays, their communicators, and what every call on them does around its work. */
#ifndef API_SPREAD_SESSION_H
#define API_SPREAD_SESSION_H

#include "api/program.h"
#include "dist/array/part.h"
#include "loopnest/support.h"
#include "machine/machine.h"

struct hbltile_comm {
    comm *comm; /* NULL once MPI has stopped */
    int rank, size;
    arena arena;
    const post *post;
    int64_t memory_bytes;      /* of each rank */
    struct spread_plan *plans; /* the one that was used last comes first */
    char notice[sizeof((hbltile_diag *)0)->message];
    hbltile_comm *next;
};

/* Only a scalar is on every rank. A sparse array is sparse on all its axes. A complex one has a further axis for the
 * parts, as in programs; that is dense, and no layout cuts it. */
struct hbltile_spread {
    hbltile_comm *session;
    arena arena;
    array whole;
    array stored; /* the whole, or its packing if it has a symmetry */
    division layout;
    array_part part;
    bool is_number; /* a scalar that leaves the type of a result to the other operands */
    const char *storage;
    described_array description;
    hbltile_spread *made_before; /* in the same call */
};

/* Those that the caller sees. */
static inline int spread_axes(const array *of)
{
    return of->rank - of->has_pairs;
}

static inline uint32_t spread_all_axes(const array *of)
{
    return array_all_axes(of) >> of->has_pairs;
}

/* One call of the library. The arrays that it makes go when it ends, but for those that it hands over. */
typedef struct {
    hbltile_comm *session;
    comm *comm;
    arena *arena;
    hbltile_spread *made;
    hbltile_diag *diag;
} spread_job;

/* A rank may fail alone only before the task's next comm_agree, where it meets the others. */
typedef bool spread_task(spread_job *job, void *context);
hbltile_status spread_call(hbltile_comm *session, spread_task *task, void *context, hbltile_diag *diag);
/* How a task starts, after it has checked its arguments: the ranks must agree on this account of them. */
bool spread_begin(spread_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For that account: the array's type, shape, storage and layout. */
const char *spread_describe(arena *a, const hbltile_spread *s);
const char *spread_shape_text(arena *a, int rank, const int64_t *shape);
bool spread_check_shape(spread_job *job, int rank, const int64_t *shape);
/* Gives the array a real or a complex type, and so takes or gives the axis of the parts. False if it has too many. */
bool spread_set_type(spread_job *job, array *of, dtype type);
/* Refuses NULL, and an array of other ranks. */
bool spread_check_operands(spread_job *job, int count, const hbltile_spread *const *operands);

/* Like `whole`, but a dense one's elements are not set. The layout is NULL for a plain one. NULL on failure, on all
 * ranks. */
hbltile_spread *spread_new(spread_job *job, const array *whole, const division *layout);
/* Gives a sparse array its count of entries, after a change. Collective. */
void spread_count_entries(hbltile_spread *s);
/* Unless the array is NULL, the caller now owns it. It must be one that the job made. */
bool spread_hand_over(spread_job *job, const hbltile_spread *s, hbltile_spread **result);

/* Frees what the communicators hold, before MPI stops. */
void sessions_end(void);

#endif
