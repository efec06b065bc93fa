/* All that the library asks of MPI. It is a module of its own, so that only runs over ranks pay for loading libmpi. */
#ifndef DIST_TRANSPORT_H
#define DIST_TRANSPORT_H

#include <stdbool.h>
#include <stdint.h>

#define TRANSPORT_MODULE "hbltile-mpi-" PROJECT_VERSION ".so"
#define TRANSPORT_SYMBOL "hbltile_mpi_transport"

enum { TRANSPORT_LEAVING = -1 };

typedef struct {
    int peer;
    void *data; /* that of a send is only read */
    int64_t bytes;
} message;

/* A communicator of the module's own, so that no message meets the host's. */
typedef struct rank_group rank_group;

/* Where the ranks' parts of a buffer start, in bytes, and how long they are. */
typedef struct {
    void *data;
    const int *starts, *lengths;
} parted_buffer;

/* A failure of the network ends the job inside MPI. The functions on files give NULL, or the cause of their failure. */
typedef struct {
    const char *name; /* of the MPI that it was built for */
    /* Starts MPI unless the host has. Gives NULL, or why it cannot. */
    const char *(*start)(void);
    /* It casts the vote TRANSPORT_LEAVING in every group, and waits for the other ranks' votes. */
    void (*stop)(void);
    /* For the communicator with this Fortran handle, or with NULL for the world. Those that have the same ranks in the
     * same order share a group. NULL if it is no intracommunicator. */
    rank_group *(*join)(const int *handle, int *rank, int *size, int *node_size);

    /* Returns when all are complete. Messages between two ranks match in order, and go in pieces of so many bytes. */
    void (*exchange)(rank_group *g, int send_count, const message *sends, int receive_count, const message *receives,
                     int piece_bytes);
    /* The least of the ranks' votes. Once that has been TRANSPORT_LEAVING, it is so for ever, at once. */
    int (*vote)(rank_group *g, int own);
    void (*least)(rank_group *g, int64_t *numbers, int count); /* each becomes its minimum over the ranks */
    void (*trade_counts)(rank_group *g, const int64_t *sent, int64_t *received); /* one for each rank */
    void (*broadcast)(rank_group *g, void *data, int bytes, int root);
    void (*all_gather)(rank_group *g, parted_buffer all);
    void (*all_to_all)(rank_group *g, parted_buffer sent, parted_buffer received);

    /* A ScaLAPACK that is linked to this MPI, for dlsym; else NULL. Not collective. */
    void *(*scalapack)(void);
    /* Its context for the ranks as a row-major grid with so many rows. */
    int (*blacs_grid)(rank_group *g, int rows);

    const char *(*file_open)(void **file, const char *path, bool writing); /* for this rank alone */
    const char *(*file_read)(void *file, int64_t offset, void *data, int bytes);
    const char *(*file_write)(void *file, int64_t offset, const void *data, int bytes);
    const char *(*file_close)(void *file);
} transport;

#endif
