/* All that the library asks of MPI. It is a module of its own, so that only runs over ranks pay for loading libmpi. */
#ifndef DIST_TRANSPORT_H
#define DIST_TRANSPORT_H

#include <stdbool.h>
#include <stdint.h>

#define TRANSPORT_MODULE "hbltile-mpi-" PROJECT_VERSION ".so"
#define TRANSPORT_SYMBOL "hbltile_mpi_transport"

typedef struct {
    int peer;
    void *data; /* that of a send is only read */
    int64_t bytes;
} message;

/* A failure of the network ends the job inside MPI. The functions on files give NULL, or the cause of their failure. */
typedef struct {
    const char *name; /* of the MPI that it was built for */
    /* Joins MPI, or starts it if the host has not. Gives NULL, or why it cannot. */
    const char *(*start)(int *rank, int *size, int *node_size);
    void (*stop)(void);
    /* Returns when all are complete. Messages between two ranks match in order, and go in pieces of so many bytes. */
    void (*exchange)(int send_count, const message *sends, int receive_count, const message *receives, int piece_bytes);
    void (*least)(int64_t *numbers, int count);                   /* each becomes its minimum over the ranks */
    void (*trade_counts)(const int64_t *sent, int64_t *received); /* one for each rank */
    void (*broadcast)(void *data, int bytes, int root);
    const char *(*file_open)(void **file, const char *path, bool writing); /* for this rank alone */
    const char *(*file_read)(void *file, int64_t offset, void *data, int bytes);
    const char *(*file_write)(void *file, int64_t offset, const void *data, int bytes);
    const char *(*file_close)(void *file);
} transport;

#endif
