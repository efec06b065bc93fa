/* How far a long run has come, on one line of the terminal. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <hbltile.h>

#include <stdbool.h>

typedef struct {
    double start, next_showing; /* in seconds */
    long round, rounds;
    bool watched, shown;
} progress;

double progress_clock(void);
/* Does nothing unless standard error is a terminal. */
void progress_follow(progress *p, hbltile_kernel *kernel, long rounds);
void progress_next_round(progress *p);
/* Clears the line. */
void progress_end(progress *p, hbltile_kernel *kernel);

#endif
