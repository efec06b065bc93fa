#include "dist/transport.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const double SPINNING_SECONDS = 0.05;
enum { NAP_NANOSECONDS = 500000 };

static MPI_Comm world; /* our own, so that no message meets the host's */
static bool started_here;

#ifdef OPEN_MPI
#define BUILT_FOR "Open MPI"
#else
#define BUILT_FOR "MPICH"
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

static const char *start(int *rank, int *size, int *node_size)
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
    MPI_Comm node;
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(world, rank);
    MPI_Comm_size(world, size);
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, node_size);
    MPI_Comm_free(&node);
    return NULL;
}

static void stop(void)
{
    MPI_Barrier(world);
    MPI_Comm_free(&world);
    if (started_here)
        MPI_Finalize();
}

static size_t count_pieces(int count, const message *messages, int piece_bytes)
{
    size_t pieces = 0;
    for (int m = 0; m < count; m++)
        pieces += (size_t)((messages[m].bytes + piece_bytes - 1) / piece_bytes);
    return pieces;
}

static MPI_Request *post(MPI_Request *next, const message *m, bool sending, int piece_bytes)
{
    for (int64_t done = 0; done < m->bytes; done += piece_bytes) {
        const int bytes = m->bytes - done < piece_bytes ? (int)(m->bytes - done) : piece_bytes;
        if (sending)
            MPI_Isend((char *)m->data + done, bytes, MPI_BYTE, m->peer, 0, world, next++);
        else
            MPI_Irecv((char *)m->data + done, bytes, MPI_BYTE, m->peer, 0, world, next++);
    }
    return next;
}

static void exchange(int send_count, const message *sends, int receive_count, const message *receives, int piece_bytes)
{
    const size_t pieces =
        count_pieces(send_count, sends, piece_bytes) + count_pieces(receive_count, receives, piece_bytes);
    MPI_Request *requests = calloc(pieces + 1, sizeof(MPI_Request)), *next = requests;
    if (!requests) {
        MPI_Comm_call_errhandler(world, MPI_ERR_NO_MEM);
        return;
    }
    for (int m = 0; m < receive_count; m++)
        next = post(next, &receives[m], false, piece_bytes);
    for (int m = 0; m < send_count; m++)
        next = post(next, &sends[m], true, piece_bytes);
    MPI_Waitall((int)pieces, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

/* This is where ranks wait while another compiles or checks. MPI would spin, on cores that the other could use. */
static void least(int64_t *numbers, int count)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT64_T, MPI_MIN, world, &request);
    const double patient_from = MPI_Wtime() + SPINNING_SECONDS;
    for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        if (MPI_Wtime() > patient_from)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void trade_counts(const int64_t *sent, int64_t *received)
{
    MPI_Alltoall(sent, 1, MPI_INT64_T, received, 1, MPI_INT64_T, world);
}

static void broadcast(void *data, int bytes, int root)
{
    MPI_Bcast(data, bytes, MPI_BYTE, root, world);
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
    BUILT_FOR, start, stop, exchange, least, trade_counts, broadcast, file_open, file_read, file_write, file_close};
