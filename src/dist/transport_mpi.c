#include "dist/transport.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const double SPINNING_SECONDS = 0.05;
enum { NAP_NANOSECONDS = 500000 };

struct rank_group {
    MPI_Comm ranks;
    int size, node_size;
    int *blacs_grids; /* by their rows: 0, or the context plus 1 */
    int64_t outcome;  /* of the last vote */
    MPI_Request farewell;
    rank_group *next;
};

static rank_group *groups;
static bool started_here;

#ifdef OPEN_MPI
#define BUILT_FOR "Open MPI"
#define SCALAPACK_OF_FAMILY "libscalapack-openmpi.so"
#else
#define BUILT_FOR "MPICH"
#define SCALAPACK_OF_FAMILY "libscalapack-mpich.so"
#endif

/* A host's own MPI gets our calls. Open MPI's handles are pointers and MPICH's are numbers, but this call takes none.
 */
static bool is_of_our_family(void)
{
    enum { VERSION_BYTES = 8192 }; /* MPICH's limit, which is the larger */
    char version[VERSION_BYTES + MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    MPI_Get_library_version(version, &length);
#ifdef OPEN_MPI
    return !strstr(version, "MPICH") && !strstr(version, "MVAPICH") && !strstr(version, "Intel(R) MPI");
#else
    return !strstr(version, "Open MPI");
#endif
}

static const char *start(void)
{
    if (!is_of_our_family())
        return "hbltile was built for " BUILT_FOR ", but this process has loaded another MPI; build it for that one";

    int running, ended, threading;
    MPI_Initialized(&running);
    MPI_Finalized(&ended);
    if (ended)
        return "MPI has been shut down, and cannot start again";
    started_here = !running;
    if (started_here) {
        /* Shared file pointers, which we never use, leave lock files beside each file that is opened. */
        setenv("OMPI_MCA_sharedfp", "individual", 0);
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    }
    return NULL;
}

static rank_group *new_group(MPI_Comm hosts)
{
    int size;
    MPI_Comm_size(hosts, &size);
    rank_group *g = calloc(1, sizeof *g + ((size_t)size + 1) * sizeof *g->blacs_grids);
    if (!g) {
        MPI_Abort(hosts, EXIT_FAILURE);
        return NULL;
    }
    *g = (rank_group){.size = size, .blacs_grids = (int *)(g + 1), .next = groups};

    MPI_Comm node;
    MPI_Comm_dup(hosts, &g->ranks);
    MPI_Comm_set_errhandler(g->ranks, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_split_type(g->ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &g->node_size);
    MPI_Comm_free(&node);
    return groups = g;
}

static rank_group *join(const int *handle, int *rank, int *size, int *node_size)
{
    MPI_Comm hosts = handle ? MPI_Comm_f2c(*handle) : MPI_COMM_WORLD;
    int between_groups = 0;
    if (!hosts || hosts == MPI_COMM_NULL || MPI_Comm_test_inter(hosts, &between_groups) || between_groups)
        return NULL;

    rank_group *g = groups;
    for (int likeness; g && (MPI_Comm_compare(hosts, g->ranks, &likeness) || likeness != MPI_CONGRUENT);)
        g = g->next;
    g = g ? g : new_group(hosts);
    if (g) {
        MPI_Comm_rank(g->ranks, rank);
        *size = g->size;
        *node_size = g->node_size;
    }
    return g;
}

/* This is where ranks wait while another compiles or checks. MPI would spin, on cores that the other could use. */
static void nap_until_done(MPI_Request request)
{
    const double patient_from = MPI_Wtime() + SPINNING_SECONDS;
    for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        if (MPI_Wtime() > patient_from)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow requests from one loop to the next */
/* A host that started MPI may have ended it too. The others may wait in any group, so all votes are cast at once. */
static void stop(void)
{
    int ended;
    MPI_Finalized(&ended);
    for (rank_group *g = groups; g && !ended; g = g->next) {
        const bool deserted = g->outcome == TRANSPORT_LEAVING;
        g->outcome = TRANSPORT_LEAVING;
        g->farewell = MPI_REQUEST_NULL;
        if (!deserted)
            MPI_Iallreduce(MPI_IN_PLACE, &g->outcome, 1, MPI_INT64_T, MPI_MIN, g->ranks, &g->farewell);
    }

    while (groups) {
        rank_group *g = groups;
        groups = g->next;
        if (!ended) {
            nap_until_done(g->farewell);
            MPI_Wait(&g->farewell, MPI_STATUS_IGNORE);
            MPI_Comm_free(&g->ranks);
        }
        free(g);
    }
    if (started_here && !ended)
        MPI_Finalize();
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static size_t count_pieces(int count, const message *messages, int piece_bytes)
{
    size_t pieces = 0;
    for (int m = 0; m < count; m++)
        pieces += (size_t)((messages[m].bytes + piece_bytes - 1) / piece_bytes);
    return pieces;
}

static MPI_Request *post(const rank_group *g, MPI_Request *next, const message *m, bool sending, int piece_bytes)
{
    for (int64_t done = 0; done < m->bytes; done += piece_bytes) {
        const int bytes = m->bytes - done < piece_bytes ? (int)(m->bytes - done) : piece_bytes;
        if (sending)
            MPI_Isend((char *)m->data + done, bytes, MPI_BYTE, m->peer, 0, g->ranks, next++);
        else
            MPI_Irecv((char *)m->data + done, bytes, MPI_BYTE, m->peer, 0, g->ranks, next++);
    }
    return next;
}

static void exchange(rank_group *g, int send_count, const message *sends, int receive_count, const message *receives,
                     int piece_bytes)
{
    const size_t pieces =
        count_pieces(send_count, sends, piece_bytes) + count_pieces(receive_count, receives, piece_bytes);
    MPI_Request *requests = calloc(pieces + 1, sizeof(MPI_Request)), *next = requests;
    if (!requests) {
        MPI_Comm_call_errhandler(g->ranks, MPI_ERR_NO_MEM);
        return;
    }
    for (int m = 0; m < receive_count; m++)
        next = post(g, next, &receives[m], false, piece_bytes);
    for (int m = 0; m < send_count; m++)
        next = post(g, next, &sends[m], true, piece_bytes);
    MPI_Waitall((int)pieces, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

static void least(rank_group *g, int64_t *numbers, int count)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT64_T, MPI_MIN, g->ranks, &request);
    nap_until_done(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int vote(rank_group *g, int own)
{
    if (g->outcome != TRANSPORT_LEAVING) {
        g->outcome = own;
        least(g, &g->outcome, 1);
    }
    return (int)g->outcome;
}

static void trade_counts(rank_group *g, const int64_t *sent, int64_t *received)
{
    MPI_Alltoall(sent, 1, MPI_INT64_T, received, 1, MPI_INT64_T, g->ranks);
}

static void broadcast(rank_group *g, void *data, int bytes, int root)
{
    MPI_Bcast(data, bytes, MPI_BYTE, root, g->ranks);
}

static void all_gather(rank_group *g, parted_buffer all)
{
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all.data, all.lengths, all.starts, MPI_BYTE, g->ranks);
}

static void all_to_all(rank_group *g, parted_buffer sent, parted_buffer received)
{
    MPI_Alltoallv(sent.data, sent.lengths, sent.starts, MPI_BYTE, received.data, received.lengths, received.starts,
                  MPI_BYTE, g->ranks);
}

/* One that is linked to another MPI would take our communicators for its own. */
static void *open_scalapack(const char *file)
{
    void *library = dlopen(file, RTLD_LAZY);
    if (!library || (dlsym(library, "PMPI_Init") == dlsym(RTLD_DEFAULT, "PMPI_Init") && dlsym(library, "pdsyevd_") &&
                     dlsym(library, "Csys2blacs_handle") && dlsym(library, "Cblacs_gridinit")))
        return library;
    dlclose(library);
    return NULL;
}

static void *scalapack(void)
{
    static const char *const files[] = {SCALAPACK_OF_FAMILY ".2.2", SCALAPACK_OF_FAMILY ".2.1", SCALAPACK_OF_FAMILY,
                                        "libscalapack.so.2.2",      "libscalapack.so.2",        "libscalapack.so"};
    static void *library;
    const char *asked = getenv("HBLTILE_SCALAPACK");
    if (asked && *asked)
        return library = library ? library : open_scalapack(asked);
    for (size_t k = 0; !library && k < sizeof files / sizeof *files; k++)
        library = open_scalapack(files[k]);
    return library;
}

static int blacs_grid(rank_group *g, int rows)
{
    if (!g->blacs_grids[rows]) {
        int (*context_of)(MPI_Comm ranks);
        void (*make_grid)(int *context, const char *order, int rows, int columns);
        *(void **)&context_of = dlsym(scalapack(), "Csys2blacs_handle");
        *(void **)&make_grid = dlsym(scalapack(), "Cblacs_gridinit");
        int context = context_of(g->ranks);
        make_grid(&context, "Row", rows, g->size / rows);
        g->blacs_grids[rows] = context + 1;
    }
    return g->blacs_grids[rows] - 1;
}

static const char *cause(int code)
{
    static char words[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS)
        return NULL;
    MPI_Error_string(code, words, &length);
    return words;
}

static const char *file_open(void **file, const char *path, bool writing)
{
    MPI_File opened = MPI_FILE_NULL;
    const int code =
        MPI_File_open(MPI_COMM_SELF, path, writing ? MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL, &opened);
    *file = opened;
    return cause(code);
}

static bool moved_all(const MPI_Status *status, int bytes)
{
    int moved;
    return MPI_Get_count(status, MPI_BYTE, &moved) == MPI_SUCCESS && moved == bytes;
}

static const char *file_read(void *file, int64_t offset, void *data, int bytes)
{
    MPI_Status status;
    const int code = MPI_File_read_at(file, offset, data, bytes, MPI_BYTE, &status);
    return code == MPI_SUCCESS && !moved_all(&status, bytes) ? "it ends before its last element" : cause(code);
}

static const char *file_write(void *file, int64_t offset, const void *data, int bytes)
{
    MPI_Status status;
    const int code = MPI_File_write_at(file, offset, data, bytes, MPI_BYTE, &status);
    return code == MPI_SUCCESS && !moved_all(&status, bytes) ? "only part of the data found room" : cause(code);
}

static const char *file_close(void *file)
{
    MPI_File opened = file;
    return cause(MPI_File_close(&opened));
}

__attribute__((visibility("default"))) const transport hbltile_mpi_transport = {
    BUILT_FOR,  start,      stop,      join,       exchange,  vote,      least,      trade_counts, broadcast,
    all_gather, all_to_all, scalapack, blacs_grid, file_open, file_read, file_write, file_close};
