#include "ranks.h"

#include "hbltile.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>

const flag mpi_flag = {
    .name = "--mpi", .help = "share the work among the ranks that mpirun starts", .for_library = true};

static bool started;
static int rank;
/* What a rank other than the first would have said. */
static FILE *real_stderr;
static char *held;
static size_t held_length;

int ranks_start(const verb *v, int count, char *const *arguments)
{
    bool wanted = false;
    for (int at = 0; at < count && strcmp(arguments[at], "--") != 0; at++)
        wanted |= strcmp(arguments[at], mpi_flag.name) == 0;
    if (!wanted || !verb_flag(v, mpi_flag.name))
        return 0;
    hbltile_diag diag;
    if (hbltile_mpi_start(&rank, &diag))
        return terminal_error(EXIT_FAILURE, "%s", diag.message);
    started = true;
    FILE *holder = rank && freopen("/dev/null", "w", stdout) ? open_memstream(&held, &held_length) : NULL;
    if (holder) {
        real_stderr = stderr;
        stderr = holder; /* glibc's streams are variables */
    }
    return 0;
}

bool ranks_is_first(void)
{
    return rank == 0;
}

/* The message of the last error that was held back. */
static const char *held_error(void)
{
    static const char mark[] = "error: ";
    const char *last = "it failed";
    for (const char *at = held; at && (at = strstr(at, mark));)
        last = at += strlen(mark);
    return last;
}

int ranks_stop(int status)
{
    if (!started)
        return status;
    if (real_stderr) {
        fclose(stderr);
        stderr = real_stderr;
    }
    hbltile_diag failure = {.status = status ? HBLTILE_INVALID : HBLTILE_OK};
    snprintf(failure.message, sizeof failure.message, "%.*s", (int)strcspn(held_error(), "\n"), held_error());
    if (hbltile_mpi_agree(&failure) && !status)
        status = rank ? EXIT_FAILURE : terminal_error(EXIT_FAILURE, "%s", failure.message);
    fflush(stdout); /* mpirun ends all ranks once one has failed */
    if (hbltile_mpi_stop() && rank)
        terminal_error(status, "on rank %d: %s", rank, failure.message);
    free(held);
    return status;
}
