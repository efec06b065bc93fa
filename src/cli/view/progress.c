#include "view/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define QUIET_SECONDS 1.0
#define SECONDS_APART 0.2

enum { LINE_COLUMNS = 48 };

double progress_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void show(void *context, double done)
{
    progress *p = context;
    const double seconds = progress_clock() - p->start;
    if (seconds < p->next_showing)
        return;
    p->next_showing = seconds + SECONDS_APART;
    char line[LINE_COLUMNS + 1];
    snprintf(line, sizeof line, "running: %d%% after %.0f s",
             (int)(100 * ((double)p->round + done) / (double)p->rounds), seconds);
    fprintf(stderr, "\r%-*s", LINE_COLUMNS, line);
    fflush(stderr);
    p->shown = true;
}

void progress_follow(progress *p, hbltile_kernel *kernel, long rounds)
{
    *p = (progress){
        .start = progress_clock(), .next_showing = QUIET_SECONDS, .rounds = rounds, .watched = isatty(STDERR_FILENO)};
    if (p->watched)
        hbltile_kernel_set_progress(kernel, show, p);
}

void progress_next_round(progress *p)
{
    if (++p->round < p->rounds && p->watched)
        show(p, 0);
}

void progress_end(progress *p, hbltile_kernel *kernel)
{
    hbltile_kernel_set_progress(kernel, NULL, NULL);
    if (p->shown) {
        fprintf(stderr, "\r%*s\r", LINE_COLUMNS, "");
        fflush(stderr);
    }
}
