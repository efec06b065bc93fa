/* The temporary files and the processes that would be left behind if this process ended now. */
#ifndef IO_UNFINISHED_H
#define IO_UNFINISHED_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

typedef enum {
    UNFINISHED_OUTPUT,  /* a file that is to replace another */
    UNFINISHED_FOLDER,  /* made for outputs, and removed if it is empty */
    UNFINISHED_SCRATCH, /* a folder that goes with its files */
    UNFINISHED_GROUP    /* of processes, led by a child */
} unfinished_kind;

/* Between these two calls no signal handler and no other thread can see the list. They do not nest, and keep errno.
 * Nothing between them may allocate: a handler that waits for the lock may have interrupted malloc. */
void unfinished_lock(sigset_t *callers_mask);
void unfinished_unlock(const sigset_t *callers_mask);

typedef struct {
    sigset_t callers_mask;
    const char *path;
    struct thing *thing; /* NULL for want of memory; it then goes unlisted */
} unfinished_making;

/* A thing is made between these two, which hold the lock, and so is listed in the same step. It has a path, whose
 * letters may change meanwhile, or else "" and a leader. */
unfinished_making unfinished_begin(unfinished_kind kind, const char *path);
void unfinished_end(unfinished_making *making, bool made, pid_t leader);

/* These take the lock themselves. The first removes the thing, and the second leaves it be. */
void unfinished_remove(unfinished_kind kind, const char *path);
void unfinished_forget(const char *path, pid_t leader);

/* Removes all, and keeps the lock, since the process is to end. Safe in a signal handler. Gives the outputs' number. */
int unfinished_abandon(void);

#endif
