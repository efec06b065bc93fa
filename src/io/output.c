#include "io/output.h"

#include "io/unfinished.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

typedef struct {
    char path[PATH_MAX], folder[PATH_MAX]; /* past the last link; the folder ends in a slash */
    bool exists, direct;
    int descriptor; /* ours, if the path names one, as /dev/stdout does; else -1 */
    struct stat status;
} destination;

static bool cannot_write(const char *path, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write %s: %s", path, strerror(errno ? errno : EIO));
}

static bool fail_with(int error)
{
    errno = error;
    return false;
}

static bool set_path(destination *d, const char *folder, const char *name)
{
    if (snprintf(d->path, sizeof d->path, "%s%s", folder, name) >= (int)sizeof d->path)
        return fail_with(ENAMETOOLONG);
    const char *slash = strrchr(d->path, '/');
    snprintf(d->folder, sizeof d->folder, "%.*s", slash ? (int)(slash - d->path) + 1 : 2, slash ? d->path : "./");
    return true;
}

/* A link in /proc stands for an open file, which may have no name. Replacing it would cut off whoever holds it. */
static bool names_open_file(destination *d)
{
    struct statfs system;
    if (statfs(d->folder, &system) != 0 || system.f_type != PROC_SUPER_MAGIC)
        return false;
    struct stat folder, own;
    if (stat(d->folder, &folder) == 0 && stat("/proc/self/fd", &own) == 0 && folder.st_ino == own.st_ino)
        d->descriptor = (int)strtol(basename(d->path), NULL, 10);
    return true;
}

/* Follows links, the last of which may dangle. Leaves the cause of a failure in errno. */
static bool find_destination(destination *d, const char *path)
{
    *d = (destination){.descriptor = -1};
    if (!*path)
        return fail_with(ENOENT);
    if (!set_path(d, "", path))
        return false;
    for (int links = 0; (d->exists = lstat(d->path, &d->status) == 0) && S_ISLNK(d->status.st_mode); links++) {
        if (names_open_file(d))
            return d->direct = true;
        if (links == MAX_LINKS)
            return fail_with(ELOOP);
        char target[PATH_MAX] = "";
        if (readlink(d->path, target, sizeof target - 1) < 0 || !set_path(d, target[0] == '/' ? "" : d->folder, target))
            return false;
    }
    if (!d->exists && errno != ENOENT)
        return false;
    if (d->exists && S_ISDIR(d->status.st_mode))
        return fail_with(EISDIR);
    d->direct = d->exists && !S_ISREG(d->status.st_mode);
    return (!d->exists || access(d->path, W_OK) == 0) && (d->direct || access(d->folder, W_OK | X_OK) == 0);
}

bool output_check(const char *path, hbltile_diag *diag)
{
    destination d;
    return find_destination(&d, path) || cannot_write(path, diag);
}

/* Not mkstemp, which ignores the umask: a library cannot read that without changing it. */
static int open_staged(output_file *file, const destination *d)
{
    uint64_t tag;
    char *staged;
    file->final_path = strdup(d->path);
    if (!file->final_path || getentropy(&tag, sizeof tag) != 0 ||
        asprintf(&staged, "%s.hbltile-%016" PRIx64 ".tmp", d->folder, tag) < 0)
        return -1;
    unfinished_making making = unfinished_begin(UNFINISHED_OUTPUT, staged);
    int descriptor = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, d->exists ? 0600 : 0666);
    unfinished_end(&making, descriptor >= 0, 0);
    if (descriptor < 0) {
        free(staged);
        return -1;
    }
    file->staged = staged;
    if (d->exists) { /* only root may keep another's ownership; a group that changes gets no rights */
        bool same_group = fchown(descriptor, d->status.st_uid, d->status.st_gid) == 0 ||
                          fchown(descriptor, (uid_t)-1, d->status.st_gid) == 0;
        fchmod(descriptor, d->status.st_mode & (same_group ? 0777 : 0707));
    }
    return descriptor;
}

bool output_open(output_file *file, const char *path, hbltile_diag *diag)
{
    *file = (output_file){.path = path};
    destination d;
    if (!find_destination(&d, path))
        return cannot_write(path, diag);
    int descriptor = d.descriptor >= 0 ? fcntl(d.descriptor, F_DUPFD_CLOEXEC, 0)
                     : d.direct        ? open(d.path, O_WRONLY | O_CLOEXEC)
                                       : open_staged(file, &d);
    file->stream = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (file->stream)
        return true;
    cannot_write(path, diag);
    if (descriptor >= 0)
        close(descriptor);
    output_release(file);
    return false;
}

bool output_finish(output_file *file, hbltile_diag *diag)
{
    bool written = !ferror(file->stream) && fflush(file->stream) == 0;
    /* The data must reach the disk before the name does, if a crash could otherwise cost an older file. */
    if (written && file->staged && access(file->final_path, F_OK) == 0)
        written = fdatasync(fileno(file->stream)) == 0 || errno == EINVAL;
    if (!written)
        cannot_write(file->path, diag);
    if (fclose(file->stream) != 0 && written)
        written = cannot_write(file->path, diag);
    file->stream = NULL;
    return written;
}

/* Under the lock, an interrupt comes before all the renames or after them. */
bool output_commit(output_file *files, int count, hbltile_diag *diag)
{
    sigset_t mask;
    int done = 0;
    unfinished_lock(&mask);
    while (done < count && (!files[done].staged || rename(files[done].staged, files[done].final_path) == 0))
        done++;
    unfinished_unlock(&mask);
    return done == count || cannot_write(files[done].path, diag);
}

void output_release(output_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->staged)
        unfinished_remove(UNFINISHED_OUTPUT, file->staged);
    free(file->staged);
    free(file->final_path);
    *file = (output_file){0};
}

bool output_save(const char *path, const void *bytes, size_t count, hbltile_diag *diag)
{
    output_file file;
    if (!output_open(&file, path, diag))
        return false;
    fwrite(bytes, 1, count, file.stream);
    bool saved = output_finish(&file, diag) && output_commit(&file, 1, diag);
    output_release(&file);
    return saved;
}
