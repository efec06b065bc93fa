#include "dist/comm.h"

#include "base/integer.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 30, REDUCE_ROOM = 1 << 20 /* numbers */, TREE_NUMBERS = 256 };

static comm world; /* one for the process, as MPI is */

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

static bool join(comm *c, hbltile_diag *diag)
{
    c->transport = load_transport(diag);
    if (!c->transport)
        return false;
    const char *refusal = c->transport->start(&c->rank, &c->size, &c->node_size);
    if (refusal)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s", refusal);
    if (check_launcher(c, diag))
        return true;
    c->transport->stop();
    return false;
}

bool comm_start(hbltile_diag *diag)
{
    if (world.transport)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the ranks have been started already");

    /* MPI and its network drivers take these over as they load, to print a backtrace. They are the host's. */
    static const int signals[] = {SIGHUP, SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM};
    enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };
    struct sigaction hosts[SIGNAL_COUNT];
    for (int k = 0; k < SIGNAL_COUNT; k++)
        sigaction(signals[k], NULL, &hosts[k]);
    comm c = {.piece_bytes = PIECE_BYTES};
    const bool joined = join(&c, diag);
    for (int k = 0; k < SIGNAL_COUNT; k++)
        sigaction(signals[k], &hosts[k], NULL);

    if (joined)
        world = c;
    return joined;
}

comm *comm_world(hbltile_diag *diag)
{
    if (!world.transport)
        diag_set(diag, HBLTILE_INVALID, NOWHERE, "the ranks have not been started; call hbltile_mpi_start first");
    return world.transport ? &world : NULL;
}

bool comm_stop(void)
{
    const bool in_step = !world.in_job || world.failure.status;
    if (world.transport && in_step)
        world.transport->stop();
    world = (comm){0};
    return in_step;
}

bool comm_agree(comm *c, bool fine, hbltile_diag *diag)
{
    if (!c->failure.status) {
        const int first = (int)comm_least(c, fine ? c->size : c->rank);
        if (first == c->size)
            return true;
        if (c->rank == first && first == 0)
            c->failure = *diag;
        else if (c->rank == first)
            diag_set(&c->failure, diag->status, (position){diag->line, diag->column}, "on rank %d: %s", first,
                     diag->message);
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

void comm_exchange(comm *c, int send_count, const message *sends, int receive_count, const message *receives)
{
    for (int m = 0; m < send_count; m++)
        c->sent_bytes += sends[m].bytes;
    for (int m = 0; m < receive_count; m++)
        c->received_bytes += receives[m].bytes;
    if (send_count || receive_count)
        c->transport->exchange(send_count, sends, receive_count, receives, c->piece_bytes);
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

/* Round a ring, so that no rank sends more than the whole once. */
void comm_all_gather(comm *c, void *data, const int64_t *starts, int64_t item_bytes)
{
    const int next = (c->rank + 1) % c->size, previous = (c->rank + c->size - 1) % c->size;
    for (int step = 0; step < c->size - 1; step++) {
        const message out = part_message(next, data, starts, (c->rank + c->size - step) % c->size, item_bytes);
        const message in = part_message(previous, data, starts, (previous + c->size - step) % c->size, item_bytes);
        comm_exchange(c, 1, &out, 1, &in);
    }
}

void comm_all_to_all(comm *c, const void *sent, const int64_t *sent_starts, void *received,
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

/* Up a binomial tree to rank 0 and down again, in 2 log P steps. */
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
    comm_exchange(c, 0, NULL, c->rank > 0, &parent);
    while (reach /= 2)
        if (c->rank + reach < c->size)
            comm_exchange(c, 1, &(message){(int)(c->rank + reach), data, bytes}, 0, NULL);
}

void comm_all_reduce(comm *c, double *data, int64_t count, reduction reduce)
{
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
        c->transport->broadcast((char *)data + done, (int)min64(bytes - done, c->piece_bytes), root);
}

void comm_trade_counts(comm *c, const int64_t *sent, int64_t *received)
{
    c->transport->trade_counts(sent, received);
}

int64_t comm_least(comm *c, int64_t number)
{
    c->transport->least(&number, 1);
    return number;
}
