/* Preloaded, it makes a write go wrong at a chosen moment. The environment says how:
 *
 *   FAULT_IN      a part of the path of the temporary files to strike
 *   FAULT_SPARED  how many of them to spare first
 *   FAULT_SIGNAL  a signal to send; with 0 the disk is full instead
 *   FAULT_LATE    if set, the signal comes as the file is renamed, not as it is begun */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static bool strikes(const char *path, bool late)
{
    static int seen;
    const char *part = getenv("FAULT_IN");
    return late == (getenv("FAULT_LATE") != NULL) && part && strstr(path, part) && strstr(path, "/.hbltile-") &&
           seen++ >= setting("FAULT_SPARED");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FILE *fdopen(int descriptor, const char *mode)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) > 0 && strikes(path, false)) {
        const int full = open("/dev/full", O_WRONLY);
        if (!setting("FAULT_SIGNAL"))
            dup2(full, descriptor);
        close(full);
        raise(setting("FAULT_SIGNAL"));
    }
    FILE *(*real)(int, const char *);
    *(void **)&real = dlsym(RTLD_NEXT, "fdopen");
    return real(descriptor, mode);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int rename(const char *from, const char *to)
{
    if (strikes(from, true))
        raise(setting("FAULT_SIGNAL"));
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
