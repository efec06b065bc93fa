/* How many threads a call uses. The host's OpenMP settings are read, on the calling thread, and never changed. */
#ifndef MACHINE_THREADS_H
#define MACHINE_THREADS_H

enum { THREADS_MAX = 1024 };

/* What is settled when a plan is made. The host's limits can change between its runs. */
typedef struct {
    int asked;    /* by the option "threads"; 0 if it is not given */
    int variable; /* OMP_NUM_THREADS; 0 if it is not set */
    int cores;
} thread_rule;

thread_rule threads_rule(int asked, int cores);
/* The threads for a run that starts now: those asked for, else the host's choice, else one a core. Never more than
 * OpenMP would start, since LAPACK waits for all that it was promised. */
int threads_now(thread_rule rule);
/* The same for work that has no plan and no options, such as reading a file. */
int threads_available(void);

#endif
