#include "cfront/scop/allowance.h"

#include "base/arena.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

/* A step on short numbers takes a tenth to a third of a microsecond. */
static const double SECONDS_FOR_A_STEP = 3e-6;
enum { NANOSECONDS = 1000000000, TICK_NANOSECONDS = NANOSECONDS / 10 };

/* On the heap, since its watcher outlives a jump for want of memory. */
struct c_allowance {
    isl_ctx *isl;
    unsigned long outer_steps;
    clockid_t clock;
    double start, seconds;
    sem_t has_ended;
    pthread_t watcher;
    bool is_watched;
};

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? (double)now.tv_sec + (1e-9 * (double)now.tv_nsec) : INFINITY;
}

/* It lowers the limit more than once, since the end of an inner allowance raises it again. */
static void *watch(void *context)
{
    c_allowance *own = context;
    for (double used = 0; used < 2 * own->seconds;) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_nsec += TICK_NANOSECONDS;
        next = (struct timespec){next.tv_sec + (next.tv_nsec / NANOSECONDS), next.tv_nsec % NANOSECONDS};
        if (sem_timedwait(&own->has_ended, &next) == 0)
            break;
        used = seconds_on(own->clock) - own->start;
        if (used > own->seconds)
            isl_ctx_set_max_operations(own->isl, 1);
    }
    return NULL;
}

c_allowance *c_allowance_start(isl_ctx *isl, unsigned long steps)
{
    c_allowance *made = malloc(sizeof *made);
    if (!made)
        arena_exhausted();
    *made = (c_allowance){isl, isl_ctx_get_max_operations(isl), .start = seconds_on(CLOCK_THREAD_CPUTIME_ID),
                          .seconds = (double)steps * SECONDS_FOR_A_STEP};
    isl_ctx_reset_operations(isl);
    isl_ctx_set_max_operations(isl, steps);
    sem_init(&made->has_ended, 0, 0);
    made->is_watched = pthread_getcpuclockid(pthread_self(), &made->clock) == 0 &&
                       pthread_create(&made->watcher, NULL, watch, made) == 0;
    return made;
}

void c_allowance_end(c_allowance *allowance)
{
    sem_post(&allowance->has_ended);
    if (allowance->is_watched)
        pthread_join(allowance->watcher, NULL);
    sem_destroy(&allowance->has_ended);
    isl_ctx_reset_operations(allowance->isl);
    isl_ctx_set_max_operations(allowance->isl, allowance->outer_steps);
    free(allowance);
}
