#include "exec/built_in/team.h"

#include "machine/threads.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IDLE, OFFERED, RUNNING };

/* Each runs the part with its number, whose data then stay in its cache from call to call. The caller is number 0. */
typedef struct {
    _Alignas(64) atomic_int state;
    pthread_t thread;
} worker;

static struct {
    atomic_bool is_taken, ends;
    atomic_uint round, sleepers;
    atomic_int parts; /* of the latest run */
    int worker_count;
    team_job *job; /* a worker reads these only while its part runs */
    const void *context;
    femode_t mode;
    worker workers[THREADS_MAX];
} team;

static bool change_state(worker *w, int from, int to)
{
    return atomic_load(&w->state) == from && atomic_compare_exchange_strong(&w->state, &from, to);
}

/* A run leaves the workers that it does not use asleep, but for those that share the last bit. */
static unsigned bit_of(int number)
{
    return 1U << (number < 31 ? number : 31);
}

static void wake_workers(int last)
{
    atomic_fetch_add(&team.round, 1);
    if (atomic_load(&team.sleepers))
        syscall(SYS_futex, &team.round, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
                bit_of(last) | (bit_of(last) - 1));
}

/* An idle worker yields, as the caller does while it waits, since the two may be on one core. */
static void *work(void *argument)
{
    worker *own = argument;
    const int number = (int)(own - team.workers);
    for (double awake_until = 0;;) {
        const unsigned round = atomic_load(&team.round);
        if (atomic_load(&team.ends))
            return NULL;

        if (change_state(own, OFFERED, RUNNING)) {
            fesetmode(&team.mode);
            team.job(team.context, number);
            atomic_store(&own->state, IDLE);
            awake_until = omp_get_wtime() + TEAM_SECONDS_AWAKE;
        } else if (number < atomic_load(&team.parts) && omp_get_wtime() < awake_until) {
            sched_yield();
        } else {
            atomic_fetch_add(&team.sleepers, 1);
            syscall(SYS_futex, &team.round, FUTEX_WAIT_BITSET_PRIVATE, round, NULL, NULL, bit_of(number));
            atomic_fetch_sub(&team.sleepers, 1);
            awake_until = omp_get_wtime() + TEAM_SECONDS_AWAKE; /* it may have come too late for a loop's first call */
        }
    }
}

/* The host's signals go to its own threads, but for faults, which would kill it past its handlers if they were blocked.
 * If the system refuses a thread, the caller runs that part. */
static void add_workers(int count)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (worker *w = &team.workers[team.worker_count + 1];
         team.worker_count < count && pthread_create(&w->thread, NULL, work, w) == 0; w++)
        team.worker_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_workers(void)
{
    for (int number = 1; number <= team.worker_count; number++)
        atomic_store(&team.workers[number].state, IDLE);
    team.worker_count = 0;
    atomic_store(&team.sleepers, 0);
    atomic_store(&team.is_taken, false);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

/* Before the library's code is unmapped. A call that still runs at exit keeps its workers. */
__attribute__((destructor)) static void end_workers(void)
{
    if (atomic_exchange(&team.is_taken, true))
        return;
    atomic_store(&team.ends, true);
    wake_workers(THREADS_MAX);
    for (int number = 1; number <= team.worker_count; number++)
        pthread_join(team.workers[number].thread, NULL);
}

void team_run_in_openmp(team_job *job, const void *context, int parts)
{
    femode_t callers;
    fegetmode(&callers);
#pragma omp parallel for schedule(static) num_threads(parts)
    for (int part = 0; part < parts; part++) {
        femode_t own;
        fegetmode(&own);
        fesetmode(&callers);
        job(context, part);
        fesetmode(&own);
    }
}

void team_run(team_job *job, const void *context, int parts)
{
    if (omp_get_proc_bind() != omp_proc_bind_false || atomic_exchange(&team.is_taken, true)) {
        team_run_in_openmp(job, context, parts);
        return;
    }
    team.job = job;
    team.context = context;
    fegetmode(&team.mode);
    atomic_store(&team.parts, parts);
    for (int part = 1; part < parts; part++)
        atomic_store(&team.workers[part].state, OFFERED);
    wake_workers(parts - 1);
    if (team.worker_count < parts - 1)
        add_workers(parts - 1);

    job(context, 0);
    for (int part = 1; part < parts; part++)
        if (change_state(&team.workers[part], OFFERED, IDLE))
            job(context, part);
    for (int part = 1; part < parts; part++)
        while (atomic_load(&team.workers[part].state) != IDLE)
            sched_yield();
    atomic_store(&team.is_taken, false);
}
