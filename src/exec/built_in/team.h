/* Threads for contractions, which scripts call between other libraries' work. The idle threads of those spin on the
 * cores for milliseconds, and an OpenMP region would wait that long for a thread that has not got one. Here the caller
 * runs any part that its thread has not begun, so a crowded machine costs no more than running alone. */
#ifndef EXEC_BUILT_IN_TEAM_H
#define EXEC_BUILT_IN_TEAM_H

/* An idle thread stays awake so long, which spans the gap between two calls of a Python loop. */
#define TEAM_SECONDS_AWAKE 200e-6

typedef void team_job(const void *context, int part);
/* Runs each of two or more parts once, in no order, and returns when all have ended. All run in the caller's
 * floating-point mode, so the bits do not depend on which thread gets a part. */
typedef void team_runner(team_job *job, const void *context, int parts);

/* The second serves programs, whose compiled kernels keep OpenMP's threads awake. The first gives way to it if another
 * call has the team, or if OpenMP binds threads to cores, since new ones would all inherit the caller's. */
team_runner team_run, team_run_in_openmp;

#endif
