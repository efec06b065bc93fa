#include "exec/compiler/cache_folder.h"

#include "io/unfinished.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SCRATCH_PREFIX "hbltile-build-"

enum { ABANDONED_SECONDS = 24 * 60 * 60 };

static const char *setting(const char *name)
{
    const char *found = secure_getenv(name);
    return found && *found ? found : NULL;
}

static char *chosen_root(arena *a)
{
    const char *own = setting("HBLTILE_CACHE"), *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    if (own)
        return arena_format(a, "%s", own);
    if (caches && caches[0] == '/') /* the XDG specification has relative paths ignored */
        return arena_format(a, "%s/hbltile", caches);
    return home ? arena_format(a, "%s/.cache/hbltile", home) : NULL;
}

static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool there = mkdir(path, 0700) == 0 || errno == EEXIST || access(path, F_OK) == 0;
        *slash = '/';
        if (!there)
            return false;
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

/* Whether other users cannot swap what we keep in this folder. The user's own group counts as the user. */
static bool is_safe_parent(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0))
        return false;
    mode_t foreign = status.st_gid == getegid() ? S_IWOTH : S_IWOTH | S_IWGRP;
    return !(status.st_mode & foreign) || (status.st_mode & S_ISVTX);
}

static bool is_private(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

const char *cache_folder_open(arena *a, const char *name, hbltile_diag *diag)
{
    char *root = chosen_root(a), resolved[PATH_MAX];
    if (!root) {
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "none of HBLTILE_CACHE, XDG_CACHE_HOME and HOME is set");
        return NULL;
    }
    if (!make_folders(arena_format(a, "%s/%s", root, name)) || !realpath(root, resolved)) {
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot create the kernel cache %s: %s", root, strerror(errno));
        return NULL;
    }
    const char *folder = arena_format(a, "%s/%s", resolved, name);
    if (is_safe_parent(resolved) && is_private(folder))
        return folder;
    diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "other users can write to the kernel cache %s", root);
    return NULL;
}

bool cache_folder_probe(arena *a, const char *name, hbltile_diag *diag)
{
    const char *folder = cache_folder_open(a, name, diag),
               *scratch = folder ? cache_scratch_make(a, folder, diag) : NULL;
    if (scratch)
        cache_scratch_remove(scratch);
    return scratch;
}

const char *cache_folder_find(arena *a, const char *name)
{
    const char *root = chosen_root(a);
    return root && access(arena_format(a, "%s/%s", root, name), F_OK) == 0 ? cache_folder_open(a, name, NULL) : NULL;
}

const char *cache_scratch_make(arena *a, const char *parent, hbltile_diag *diag)
{
    if (!parent)
        parent = setting("TMPDIR") ? setting("TMPDIR") : P_tmpdir;
    /* A relative path must not look like an option to the compiler. */
    char *pattern = arena_format(a, "%s%s/" SCRATCH_PREFIX "XXXXXX", *parent == '/' ? "" : "./", parent);
    unfinished_making making = unfinished_begin(UNFINISHED_SCRATCH, pattern);
    const char *scratch = mkdtemp(pattern);
    unfinished_end(&making, scratch, 0);
    if (!scratch)
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write in %s: %s", parent, strerror(errno));
    return scratch;
}

void cache_scratch_remove(const char *scratch)
{
    unfinished_remove(UNFINISHED_SCRATCH, scratch);
}

typedef struct {
    time_t used;
    const char *name;
} dated_entry;

static int newest_first(const void *left, const void *right)
{
    time_t x = ((const dated_entry *)left)->used, y = ((const dated_entry *)right)->used;
    return (x < y) - (x > y);
}

void cache_folder_trim(const char *folder, int most)
{
    struct dirent **files;
    int file_count = scandir(folder, &files, NULL, NULL), count = 0;
    if (file_count < 0)
        return;
    dated_entry *entries = calloc((size_t)file_count + 1, sizeof *entries);
    char path[PATH_MAX + NAME_MAX + 2];
    for (int f = 0; entries && f < file_count; f++) {
        bool scratch = strncmp(files[f]->d_name, SCRATCH_PREFIX, strlen(SCRATCH_PREFIX)) == 0;
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", folder, files[f]->d_name);
        if ((!scratch && file_count <= most) || lstat(path, &status) != 0)
            continue;
        if (scratch && S_ISDIR(status.st_mode) && time(NULL) - status.st_mtime > ABANDONED_SECONDS)
            cache_scratch_remove(path);
        else if (S_ISREG(status.st_mode))
            entries[count++] = (dated_entry){status.st_atime, files[f]->d_name};
    }
    if (entries && count > most) { /* down to three quarters, so that this is rare */
        qsort(entries, (size_t)count, sizeof *entries, newest_first);
        for (int e = most - most / 4; e < count; e++) {
            snprintf(path, sizeof path, "%s/%s", folder, entries[e].name);
            unlink(path);
        }
    }
    free(entries);
    for (int f = 0; f < file_count; f++)
        free(files[f]);
    free(files);
}
