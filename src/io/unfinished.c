/* A signal handler may wait for the lock, because its holder has signals blocked and so is another thread. */
#include "io/unfinished.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REMOVAL_TRIES = 20 };

typedef struct thing {
    struct thing *older;
    unfinished_kind kind;
    pid_t leader;
    char path[];
} thing;

static thing *newest;
static atomic_flag locked = ATOMIC_FLAG_INIT;

static void wait_a_millisecond(void)
{
    poll(NULL, 0, 1);
}

void unfinished_lock(sigset_t *callers_mask)
{
    const int error = errno;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, callers_mask);
    while (atomic_flag_test_and_set(&locked))
        wait_a_millisecond();
    errno = error;
}

void unfinished_unlock(const sigset_t *callers_mask)
{
    atomic_flag_clear(&locked);
    pthread_sigmask(SIG_SETMASK, callers_mask, NULL);
}

unfinished_making unfinished_begin(unfinished_kind kind, const char *path)
{
    unfinished_making making = {.path = path, .thing = malloc(sizeof(thing) + strlen(path) + 1)};
    if (making.thing)
        making.thing->kind = kind;
    unfinished_lock(&making.callers_mask);
    return making;
}

void unfinished_end(unfinished_making *making, bool made, pid_t leader)
{
    thing *t = making->thing;
    if (t && made) {
        memcpy(t->path, making->path, strlen(making->path) + 1);
        t->leader = leader;
        t->older = newest;
        newest = t;
    }
    unfinished_unlock(&making->callers_mask);
    if (!made)
        free(t);
}

void unfinished_forget(const char *path, pid_t leader)
{
    sigset_t mask;
    unfinished_lock(&mask);
    thing **link = &newest;
    while (*link && ((*link)->leader != leader || strcmp((*link)->path, path) != 0))
        link = &(*link)->older;
    thing *found = *link;
    if (found)
        *link = found->older;
    unfinished_unlock(&mask);
    free(found);
}

/* Not opendir, which allocates. */
static void remove_files(const char *folder)
{
    const int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0)
        return;
    _Alignas(struct dirent64) char entries[4096];
    for (ssize_t bytes; (bytes = getdents64(descriptor, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + bytes; at += ((const struct dirent64 *)at)->d_reclen)
            unlinkat(descriptor, ((const struct dirent64 *)at)->d_name, 0); /* it refuses "." and ".." */
    close(descriptor);
}

/* A compiler that was just killed may still make a file. */
static void remove_scratch(const char *folder)
{
    for (int tries = 0; tries < REMOVAL_TRIES; tries++, wait_a_millisecond()) {
        remove_files(folder);
        if (rmdir(folder) == 0 || errno != ENOTEMPTY)
            return;
    }
}

/* True if an output was given up; one that has been renamed is not there. */
static bool remove_thing(unfinished_kind kind, const char *path, pid_t leader)
{
    if (kind == UNFINISHED_OUTPUT)
        return unlink(path) == 0;
    if (kind == UNFINISHED_FOLDER)
        rmdir(path);
    else if (kind == UNFINISHED_SCRATCH)
        remove_scratch(path);
    else if (leader > 0)
        kill(-leader, SIGKILL);
    return false;
}

void unfinished_remove(unfinished_kind kind, const char *path)
{
    remove_thing(kind, path, 0);
    unfinished_forget(path, 0);
}

/* The newest first, so that a folder goes after what writes in it. */
static int remove_all(void)
{
    int outputs = 0;
    for (const thing *t = newest; t; t = t->older)
        outputs += remove_thing(t->kind, t->path, t->leader);
    return outputs;
}

int unfinished_abandon(void)
{
    sigset_t mask;
    unfinished_lock(&mask);
    const int outputs = remove_all();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return outputs;
}

/* A host may exit while another of its threads writes. It may also have abandoned the list, so this cannot wait. */
__attribute__((destructor)) static void remove_at_exit(void)
{
    if (!atomic_flag_test_and_set(&locked)) {
        remove_all();
        atomic_flag_clear(&locked);
    }
}

/* The things are the parent's, and so is the thread that may hold the lock. */
static void start_afresh(void)
{
    newest = NULL;
    atomic_flag_clear(&locked);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_afresh);
}
