#include "dist/comm.h"

#include "base/integer.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 30, REDUCE_ROOM = 1 << 20 /* numbers */, TREE_NUMBERS = 256 };

/* For the whole process, as MPI is. */
static const transport *started;
static comm world, *others;

/* The module lies beside the file that holds this code. */
static const transport *load_transport(hbltile_diag *diag)
{
    Dl_info own;
    const char *slash = dladdr(&world, &own) ? strrchr(own.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash - own.dli_fname) + 1 : 0, slash ? own.dli_fname : "",
             TRANSPORT_MODULE);
    if (access(path, F_OK) != 0) {
        diag_set(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                 "this build has no MPI; install Open MPI or MPICH and build with -Dmpi=enabled");
        return NULL;
    }
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL); /* MPI's own plugins look for its symbols */
    const transport *t = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
    if (!t)
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot load MPI: %s", dlerror());
    return t;
}

/* An MPI that does not understand the launcher makes each process a job of one rank, and all would write one file.
 * An mpiexec may run inside Slurm's step, so its count comes first. */
static bool check_launcher(const comm *c, hbltile_diag *diag)
{
    static const char *const counts[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    const char *witness = NULL, *count = NULL;
    for (size_t k = 0; !count && k < sizeof counts / sizeof *counts; k++) {
        witness = counts[k];
        count = getenv(witness);
    }
    return c->size > 1 || !count || strtol(count, NULL, 10) <= 1 ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "the launcher started %s processes (%s), but MPI sees only this one; hbltile was "
                     "built for %s, so use its mpiexec, or build hbltile for the launcher's MPI",
                     count, witness, c->transport->name);
}

static bool start_transport(hbltile_diag *diag)
{
    /* MPI and its network drivers take these over as they load, to print a backtrace. They are the host's. */
    static const int signals[] = {SIGHUP, SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM};
    enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };
    struct sigaction hosts[SIGNAL_COUNT];
    for (int k = 0; k < SIGNAL_COUNT; k++)
        sigaction(signals[k], NULL, &hosts[k]);
    const transport *t = load_transport(diag);
    const char *refusal = t ? t->start() : NULL;
    for (int k = 0; k < SIGNAL_COUNT; k++)
        sigaction(signals[k], &hosts[k], NULL);

    if (refusal)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s", refusal);
    started = t;
    return t;
}

static bool join(comm *c, const int *handle, hbltile_diag *diag)
{
    if (!started && !start_transport(diag))
        return false;
    *c = (comm){.transport = started, .piece_bytes = PIECE_BYTES};
    c->group = started->join(handle, &c->rank, &c->size, &c->node_size);
    if (!c->group)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the communicator is null, or is one between two groups");
    if (handle || check_launcher(c, diag))
        return true;
    comm_stop();
    return false;
}

bool comm_start(hbltile_diag *diag)
{
    if (world.transport)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the ranks have been started already");
    comm c;
    if (!join(&c, NULL, diag))
        return false;
    world = c;
    return true;
}

comm *comm_of(const int *handle, hbltile_diag *diag)
{
    comm joined, *c = others;
    if (!join(&joined, handle, diag))
        return NULL;
    while (c && c->group != joined.group)
        c = c->next;
    if (c)
        return c;

    c = malloc(sizeof *c);
    if (!c)
        arena_exhausted();
    *c = joined;
    c->next = others;
    return others = c;
}

comm *comm_world(hbltile_diag *diag)
{
    if (!world.transport)
        diag_set(diag, HBLTILE_INVALID, NOWHERE, "the ranks have not been started; call hbltile_mpi_start first");
    return world.transport ? &world : NULL;
}

bool comm_stop(void)
{
    bool in_step = !world.in_job || world.failure.status;
    while (others) {
        comm *c = others;
        others = c->next;
        in_step &= !c->in_job || c->failure.status;
        free(c);
    }
    if (started && in_step)
        started->stop();
    started = NULL;
    world = (comm){0};
    return in_step;
}

bool comm_agree(comm *c, bool fine, hbltile_diag *diag)
{
    if (!c->failure.status) {
        const int first = c->transport->vote(c->group, fine ? c->size : c->rank);
        if (first == c->size)
            return true;
        if (first == TRANSPORT_LEAVING)
            diag_set(&c->failure, HBLTILE_SYSTEM, NOWHERE, "another rank has ended without making this call");
        else if (c->rank == first && first == 0)
            c->failure = *diag;
        else if (c->rank == first)
            diag_set(&c->failure, diag->status, (position){diag->line, diag->column}, "on rank %d: %s", first,
                     diag->message);
        if (first != TRANSPORT_LEAVING)
            comm_broadcast(c, &c->failure, sizeof c->failure, first);
    }
    *diag = c->failure;
    return false;
}

bool comm_enter(comm *c, hbltile_diag *diag)
{
    return c->in_job = comm_agree(c, true, diag);
}

bool comm_leave(comm *c, bool fine, hbltile_diag *diag)
{
    c->in_job = false;
    return comm_agree(c, fine, diag);
}

void comm_forgive(comm *c)
{
    c->failure.status = HBLTILE_OK;
}

void comm_exchange(comm *c, int send_count, const message *sends, int receive_count, const message *receives)
{
    for (int m = 0; m < send_count; m++)
        c->sent_bytes += sends[m].bytes;
    for (int m = 0; m < receive_count; m++)
        c->received_bytes += receives[m].bytes;
    if (send_count || receive_count)
        c->transport->exchange(c->group, send_count, sends, receive_count, receives, c->piece_bytes);
}

int64_t comm_even_start(int64_t items, int parts, int r)
{
    return items / parts * r + min64(r, items % parts);
}

static message part_message(int peer, const void *data, const int64_t *starts, int part, int64_t item_bytes)
{
    const int64_t bytes = (starts[part + 1] - starts[part]) * item_bytes;
    return (message){peer, bytes ? (char *)data + starts[part] * item_bytes : NULL, bytes};
}

/* The whole is at most one piece, so that MPI's ints can count it. */
static parted_buffer parted(arena *a, const comm *c, const void *data, const int64_t *starts, int64_t item_bytes)
{
    int *offsets = ARENA_NEW(a, int, c->size), *lengths = ARENA_NEW(a, int, c->size);
    for (int r = 0; r < c->size; r++) {
        offsets[r] = (int)(starts[r] * item_bytes);
        lengths[r] = (int)((starts[r + 1] - starts[r]) * item_bytes);
    }
    return (parted_buffer){(void *)data, offsets, lengths};
}

static int64_t bytes_of_others(const comm *c, const int64_t *starts, int rank, int64_t item_bytes)
{
    return (starts[c->size] - starts[0] - (starts[rank + 1] - starts[rank])) * item_bytes;
}

/* Its bytes are counted as those of a ring, in which each rank passes on all parts but that of the next. */
void comm_all_gather(comm *c, void *data, const int64_t *starts, int64_t item_bytes)
{
    c->sent_bytes += bytes_of_others(c, starts, (c->rank + 1) % c->size, item_bytes);
    c->received_bytes += bytes_of_others(c, starts, c->rank, item_bytes);
    if (starts[c->size] * item_bytes > c->piece_bytes) {
        for (int r = 0; r < c->size; r++) {
            const message part = part_message(r, data, starts, r, item_bytes);
            comm_broadcast(c, part.data, part.bytes, r);
        }
    } else if (starts[c->size] * item_bytes > 0) {
        arena scratch = {0};
        c->transport->all_gather(c->group, parted(&scratch, c, data, starts, item_bytes));
        arena_free(&scratch);
    }
}

static void trade_in_pairs(comm *c, const void *sent, const int64_t *sent_starts, void *received,
                           const int64_t *received_starts, int64_t item_bytes)
{
    for (int step = 0; step < c->size; step++) {
        const int to = (c->rank + step) % c->size, from = (c->rank + c->size - step) % c->size;
        const message out = part_message(to, sent, sent_starts, to, item_bytes);
        const message in = part_message(from, received, received_starts, from, item_bytes);
        if (step)
            comm_exchange(c, 1, &out, 1, &in);
        else if (in.bytes && out.bytes)
            memcpy(in.data, out.data, (size_t)in.bytes);
    }
}

void comm_all_to_all(comm *c, const void *sent, const int64_t *sent_starts, void *received,
                     const int64_t *received_starts, int64_t item_bytes)
{
    const int64_t most_bytes = -comm_least(c, -max64(sent_starts[c->size], received_starts[c->size]) * item_bytes);
    if (most_bytes > c->piece_bytes) {
        trade_in_pairs(c, sent, sent_starts, received, received_starts, item_bytes);
    } else if (most_bytes > 0) {
        arena scratch = {0};
        c->sent_bytes += bytes_of_others(c, sent_starts, c->rank, item_bytes);
        c->received_bytes += bytes_of_others(c, received_starts, c->rank, item_bytes);
        c->transport->all_to_all(c->group, parted(&scratch, c, sent, sent_starts, item_bytes),
                                 parted(&scratch, c, received, received_starts, item_bytes));
        arena_free(&scratch);
    }
}

void comm_reduce_scatter(comm *c, double *data, const int64_t *starts, reduction reduce)
{
    const int64_t own = starts[c->rank + 1] - starts[c->rank];
    arena scratch = {0};
    double *arrived = ARENA_NEW(&scratch, double, min64(own, REDUCE_ROOM));
    for (int step = 1; step < c->size; step++) {
        const int to = (c->rank + step) % c->size, from = (c->rank + c->size - step) % c->size;
        const int64_t theirs = starts[to + 1] - starts[to];
        for (int64_t done = 0; done < max64(own, theirs); done += REDUCE_ROOM) {
            const int64_t leaving = min64(theirs - done, REDUCE_ROOM), coming = min64(own - done, REDUCE_ROOM);
            const message out = {to, leaving > 0 ? data + starts[to] + done : NULL, leaving * (int64_t)sizeof *data};
            const message in = {from, arrived, coming * (int64_t)sizeof *data};
            comm_exchange(c, leaving > 0, &out, coming > 0, &in);
            for (int64_t k = 0, at = starts[c->rank] + done; k < coming; k++, at++)
                data[at] = reduction_combine(reduce, data[at], arrived[k]);
        }
    }
    arena_free(&scratch);
}

/* Up a binomial tree to rank 0, so that the order is fixed. MPI's own reduction does not promise that. */
static void reduce_on_tree(comm *c, double *data, int64_t count, reduction reduce)
{
    double arrived[TREE_NUMBERS];
    const int64_t bytes = count * (int64_t)sizeof *data;
    int64_t reach = 1;
    for (; reach < c->size && !(c->rank & reach); reach *= 2) {
        if (c->rank + reach >= c->size)
            continue;
        comm_exchange(c, 0, NULL, 1, &(message){(int)(c->rank + reach), arrived, bytes});
        for (int64_t k = 0; k < count; k++)
            data[k] = reduction_combine(reduce, data[k], arrived[k]);
    }
    const message parent = {(int)(c->rank - reach), data, bytes};
    comm_exchange(c, c->rank > 0, &parent, 0, NULL);
    comm_broadcast(c, data, bytes, 0);
    *(c->rank ? &c->received_bytes : &c->sent_bytes) += c->size > 1 ? bytes : 0;
}

/* The bits of doubles are in the doubles' order, as integers, once the negative ones' magnitudes are inverted. This is
 * its own inverse. */
static int64_t in_order(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

/* As the least of integer keys, of which NaN has the least of all. MPI_MAX and MPI_MIN may lose a NaN. */
static void reduce_extremes(comm *c, double *data, int64_t count, reduction reduce)
{
    const int64_t flip = reduce == REDUCE_MAX ? ~INT64_C(0) : 0;
    for (int64_t k = 0, key; k < count; k++) {
        memcpy(&key, &data[k], sizeof key);
        key = isnan(data[k]) ? INT64_MIN : in_order(key) ^ flip;
        memcpy(&data[k], &key, sizeof key);
    }
    const int64_t piece = c->piece_bytes / (int64_t)sizeof *data;
    for (int64_t done = 0; done < count; done += piece)
        c->transport->least(c->group, (int64_t *)(data + done), (int)min64(count - done, piece));
    for (int64_t k = 0, key; k < count; k++) {
        memcpy(&key, &data[k], sizeof key);
        key = in_order(key ^ flip); /* the least key gives a NaN again */
        memcpy(&data[k], &key, sizeof key);
    }

    const int64_t bytes = c->size > 1 ? count * (int64_t)sizeof *data : 0;
    c->sent_bytes += bytes;
    c->received_bytes += bytes;
}

void comm_all_reduce(comm *c, double *data, int64_t count, reduction reduce)
{
    if (reduce == REDUCE_MAX || reduce == REDUCE_MIN) {
        reduce_extremes(c, data, count, reduce);
        return;
    }
    if (count <= TREE_NUMBERS) {
        reduce_on_tree(c, data, count, reduce);
        return;
    }
    arena scratch = {0};
    int64_t *starts = ARENA_NEW(&scratch, int64_t, c->size + 1);
    for (int r = 0; r <= c->size; r++)
        starts[r] = comm_even_start(count, c->size, r);
    comm_reduce_scatter(c, data, starts, reduce);
    comm_all_gather(c, data, starts, sizeof *data);
    arena_free(&scratch);
}

void comm_broadcast(comm *c, void *data, int64_t bytes, int root)
{
    for (int64_t done = 0; done < bytes; done += c->piece_bytes)
        c->transport->broadcast(c->group, (char *)data + done, (int)min64(bytes - done, c->piece_bytes), root);
}

void comm_trade_counts(comm *c, const int64_t *sent, int64_t *received)
{
    c->transport->trade_counts(c->group, sent, received);
}

int64_t comm_least(comm *c, int64_t number)
{
    c->transport->least(c->group, &number, 1);
    return number;
}

bool comm_same(comm *c, int64_t number)
{
    int64_t ends[] = {number, -number};
    c->transport->least(c->group, ends, 2);
    return ends[0] == -ends[1];
}
