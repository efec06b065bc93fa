#include "api/spread/session.h"

#include "api/call.h"
#include "api/spread/plans.h"
#include "base/random.h"
#include "base/text.h"
#include "dist/runner.h"
#include "exec/buffer.h"
#include "exec/sparse/data.h"
#include "loopnest/symmetry.h"
#include "tune/calibration.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

static hbltile_comm *sessions; /* they outlive MPI, since arrays point to them */

typedef struct {
    const int *handle;
    hbltile_comm *session;
} joining;

static bool start_session(arena *scratch, comm *c, hbltile_comm **session, hbltile_diag *diag)
{
    machine m;
    hbltile_comm *s = calloc(1, sizeof *s);
    const bool fine = s ? calibration_machine(scratch, &m, diag) : !api_no_memory(diag);
    if (!comm_agree(c, fine, diag) || !fine || !s) {
        comm_forgive(c);
        free(s);
        return false;
    }

    *s = (hbltile_comm){.comm = c, .rank = c->rank, .size = c->size, .next = sessions};
    *session = sessions = s;
    s->memory_bytes = comm_least(c, m.memory_bytes / c->node_size);
    s->post = post_make(&s->arena, c, runner_default_threads(c, &m), post_chunk_bytes(s->memory_bytes));
    return true;
}

static bool join(arena *scratch, void *context, hbltile_diag *diag)
{
    joining *job = context;
    comm *c = comm_of(job->handle, diag);
    job->session = c ? sessions : NULL;
    while (job->session && job->session->comm != c)
        job->session = job->session->next;
    return c && (job->session || start_session(scratch, c, &job->session, diag));
}

hbltile_status hbltile_mpi_comm(hbltile_comm **comm, const int *handle, hbltile_diag *diag)
{
    joining job = {handle, NULL};
    const hbltile_status status = api_call(join, &job, diag);
    *comm = status ? NULL : job.session;
    return status;
}

int hbltile_comm_rank(const hbltile_comm *comm)
{
    return comm->rank;
}

int hbltile_comm_size(const hbltile_comm *comm)
{
    return comm->size;
}

const char *hbltile_comm_notice(const hbltile_comm *comm)
{
    return *comm->notice ? comm->notice : NULL;
}

void sessions_end(void)
{
    for (hbltile_comm *s = sessions; s; s = s->next) {
        s->comm = NULL;
        plans_trim(s, 0);
        arena_free(&s->arena);
    }
}

typedef struct {
    spread_job job;
    spread_task *task;
    void *context;
} spread_request;

static bool serve(arena *scratch, void *context, hbltile_diag *diag)
{
    spread_request *r = context;
    comm *c = r->job.session ? r->job.session->comm : NULL;
    if (!c)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "there is no communicator, or MPI has been shut down");
    if (c->in_job)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE,
                         "this rank is out of step with the others: it ran out of memory, or is in another call");

    r->job = (spread_job){r->job.session, c, scratch, NULL, diag};
    *r->job.session->notice = '\0';
    c->in_job = true;
    const bool done = comm_leave(c, r->task(&r->job, r->context), diag);
    comm_forgive(c);
    plans_trim(r->job.session, PLANS_KEPT);
    return done;
}

hbltile_status spread_call(hbltile_comm *session, spread_task *task, void *context, hbltile_diag *diag)
{
    spread_request r = {{.session = session}, task, context};
    const hbltile_status status = api_call(serve, &r, diag);
    while (r.job.made) {
        hbltile_spread *s = r.job.made;
        r.job.made = s->made_before;
        hbltile_spread_free(s);
    }
    return status;
}

static bool fail(spread_job *job, void *message)
{
    return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "%s", (const char *)message);
}

void hbltile_comm_fail(hbltile_comm *comm, const char *message)
{
    spread_call(comm, fail, (void *)message, NULL); /* it is only read */
}

bool spread_begin(spread_job *job, const char *format, ...)
{
    char *account;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&account, format, arguments);
    va_end(arguments);
    if (length < 0)
        arena_exhausted();
    uint64_t state = 0;
    for (const char *c = account; *c; c++)
        state = random_bits(&state) + (unsigned char)*c;
    free(account);

    return comm_agree(job->comm, true, job->diag) &&
           (comm_same(job->comm, (int64_t)(random_bits(&state) >> 1)) ||
            DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                      "the ranks differ in this call, or in its arguments; all must make the same calls on spread "
                      "arrays, in the same order"));
}

const char *spread_shape_text(arena *a, int rank, const int64_t *shape)
{
    text t = {.arena = a};
    for (int axis = 0; axis < rank; axis++)
        text_add(&t, "%c%" PRId64 "%s", axis ? ',' : '[', shape[axis], axis == rank - 1 ? "]" : "");
    return text_string(&t);
}

const char *spread_describe(arena *a, const hbltile_spread *s)
{
    text t = {.arena = a};
    text_add(&t, "%s%s%s %s %" PRIx32, s->is_number ? "number " : "", dtype_name(array_given_type(&s->whole)),
             spread_shape_text(a, spread_axes(&s->whole), s->whole.shape), s->storage, s->layout.cyclic);
    for (const cut *c = s->layout.cuts; c < s->layout.cuts + s->layout.cut_count; c++)
        text_add(&t, " %d:%d", c->along, c->stride);
    return text_string(&t);
}

bool spread_check_shape(spread_job *job, int rank, const int64_t *shape)
{
    if (rank < 0 || rank > ARRAY_MAX_RANK)
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "an array has 0 to %d axes, not %d", ARRAY_MAX_RANK,
                         rank);
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || shape[axis] > NEST_MAX_MAGNITUDE)
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "an extent is from 0 to 2^56, not %" PRId64,
                             shape[axis]);
    return true;
}

bool spread_set_type(spread_job *job, array *of, dtype type)
{
    const int axes = spread_axes(of);
    if (dtype_is_complex(type) && axes > ARRAY_MAX_RANK - 2)
        return DIAG_FAIL(job->diag, HBLTILE_UNSUPPORTED, NOWHERE, "a complex array has at most %d axes",
                         ARRAY_MAX_RANK - 2);

    int64_t *shape = ARENA_NEW(job->arena, int64_t, axes + 1);
    for (int axis = 0; axis <= axes; axis++)
        shape[axis] = axis < axes ? of->shape[axis] : 2;
    of->shape = shape;
    of->type = dtype_real(type);
    of->has_pairs = dtype_is_complex(type);
    of->rank = axes + of->has_pairs;
    return true;
}

bool spread_check_operands(spread_job *job, int count, const hbltile_spread *const *operands)
{
    for (int k = 0; k < count; k++)
        if (!operands[k] || operands[k]->session != job->session)
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                             "the arrays must all be spread over one communicator");
    return true;
}

static void describe(hbltile_spread *s, const array *whole)
{
    arena *a = &s->arena;
    s->whole = (array){.name = arena_format(a, "%s", whole->name),
                       .rank = whole->rank,
                       .shape = ARENA_COPY(a, whole->shape, whole->rank),
                       .type = whole->type,
                       .has_pairs = whole->has_pairs,
                       .sparse_axes = whole->sparse_axes};
    s->stored = s->whole;
    s->storage = whole->sparse_axes ? "sparse" : "";
    if (whole->symmetry) {
        const symmetry *own = symmetry_make(a, &s->whole, whole->symmetry->declared, whole->symmetry->declared_count);
        int64_t *shape = ARENA_NEW(a, int64_t, own->packing.rank);
        for (int axis = 0; axis < own->packing.rank; axis++)
            shape[axis] = own->packing.axes[axis].extent;
        s->whole.symmetry = own;
        s->stored.rank = own->packing.rank;
        s->stored.shape = shape;
        s->storage = symmetry_print(a, own) + 1;
    }
    s->description = array_described(&s->whole);
}

/* With overcommitted memory, the allocation would succeed and the process be killed later. */
static bool allocate(spread_job *job, hbltile_spread *s)
{
    if (s->whole.sparse_axes && !sparse_check_array(&s->whole, NOWHERE, job->diag))
        return false;
    const int64_t bytes = buffer_bytes(part_array(job->arena, &s->part));
    if (bytes <= job->session->memory_bytes)
        s->part.data = s->whole.sparse_axes ? calloc(1, sizeof(sparse_data)) : buffer_alloc(bytes);
    return s->part.data || DIAG_FAIL(job->diag, HBLTILE_NO_MEMORY, NOWHERE,
                                     "a rank has no memory for its %s of a dense array of the shape %s",
                                     executor_size_text(job->arena, bytes),
                                     spread_shape_text(job->arena, spread_axes(&s->whole), s->whole.shape));
}

hbltile_spread *spread_new(spread_job *job, const array *whole, const division *layout)
{
    hbltile_spread *s = calloc(1, sizeof *s);
    if (!s)
        arena_exhausted();
    *s = (hbltile_spread){.session = job->session, .made_before = job->made};
    job->made = s;

    describe(s, whole);
    s->layout = layout ? *layout : layout_balanced(&s->stored, job->comm->size);
    s->part = (array_part){job->session->post, &s->stored, &s->layout, NULL};
    return comm_agree(job->comm, allocate(job, s), job->diag) ? s : NULL;
}

void spread_count_entries(hbltile_spread *s)
{
    if (!s->whole.sparse_axes)
        return;
    double count = (double)((const sparse_data *)s->part.data)->count;
    if (s->layout.ranks)
        comm_all_reduce(s->session->comm, &count, 1, REDUCE_SUM);
    s->whole.entries = s->stored.entries = count;
    s->description = array_described(&s->whole);
}

bool spread_hand_over(spread_job *job, const hbltile_spread *s, hbltile_spread **result)
{
    if (!s)
        return false;
    hbltile_spread **link = &job->made;
    while (*link != s)
        link = &(*link)->made_before;
    *result = *link;
    *link = s->made_before;
    return true;
}

void hbltile_spread_free(hbltile_spread *array)
{
    if (!array)
        return;
    if (array->whole.sparse_axes && array->part.data)
        sparse_clear(array->part.data);
    free(array->part.data);
    arena_free(&array->arena);
    free(array);
}
