#include "support/scratch.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

arena support_arena;
static const char *scratch;

void support_scratch_enter(void)
{
    const char *parent = getenv("TMPDIR");
    scratch =
        mkdtemp(arena_format(&support_arena, "%s/hbltile-test-XXXXXX", parent && *parent == '/' ? parent : "/tmp"));
    cr_assert(scratch && chdir(scratch) == 0);
    setenv("HBLTILE_CACHE", "cache", 1);
    setenv("POCL_CACHE_DIR", arena_format(&support_arena, "%s/pocl", scratch), 1);
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 0); /* compiling is most of a test's time */
    unsetenv("HBLTILE_COMPILE");
    unsetenv("HBLTILE_TARGET");
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void support_scratch_leave(void)
{
    enum { OPEN_FOLDERS = 8 };
    if (scratch)
        nftw(scratch, remove_file, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    arena_free(&support_arena);
}

void support_write_file(const char *path, const void *bytes, size_t count)
{
    FILE *stream = fopen(path, "wb");
    cr_assert(stream, "cannot write %s", path);
    size_t written = fwrite(bytes, 1, count, stream);
    cr_assert(fclose(stream) == 0 && written == count);
}

char *support_read_file(const char *path, size_t *count)
{
    struct stat status;
    cr_assert(stat(path, &status) == 0, "there is no %s", path);
    char *bytes = ARENA_NEW(&support_arena, char, status.st_size + 1);
    FILE *stream = fopen(path, "rb");
    cr_assert(stream, "cannot read %s", path);
    size_t got = fread(bytes, 1, (size_t)status.st_size, stream);
    fclose(stream);
    if (count)
        *count = got;
    return bytes;
}

int support_count_files(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    int count = -2; /* "." and ".." */
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

int support_run(const char *const *arguments)
{
    pid_t child;
    int status = 0;
    cr_assert(posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ) == 0);
    cr_assert(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* PoCL loses a few bytes of its own with each program that it loads. */
const char *__lsan_default_suppressions(void); // NOLINT(*-reserved-identifier,cert-dcl*): the sanitizer's name
const char *__lsan_default_suppressions(void)  // NOLINT(*-reserved-identifier,cert-dcl*)
{
    return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\n";
}
