#include "machine/threads.h"

#include "base/integer.h"
#include "machine/control_group.h"

#include <omp.h>
#include <stdlib.h>

/* OpenMP reads OMP_NUM_THREADS once, and does not say whether omp_set_num_threads has been called since. These show
 * which of the two the host has changed. */
static int first_variable, first_maximum;
static int processors; /* OpenMP's own choice, if neither is used */

static int read_variable(void)
{
    const char *given = getenv("OMP_NUM_THREADS");
    return given ? (int)min64(max64(strtol(given, NULL, 10), 0), THREADS_MAX) : 0;
}

__attribute__((constructor)) static void note_first_settings(void)
{
    first_variable = read_variable();
    first_maximum = omp_get_max_threads();
    processors = omp_get_num_procs();
}

thread_rule threads_rule(int asked, int cores)
{
    return (thread_rule){asked, read_variable(), cores};
}

static int64_t hosts_choice(thread_rule rule)
{
    const int maximum = omp_get_max_threads();
    if (omp_in_parallel())
        return 1;

    /* PyTorch sets a maximum unasked, and knows nothing of a quota. So only the variable can go past the cores. */
    if (!rule.variable)
        return maximum < processors ? min64(maximum, rule.cores) : rule.cores;
    if (maximum != first_maximum)
        return maximum;
    return rule.variable != first_variable ? rule.variable : min64(rule.variable, maximum);
}

int threads_now(thread_rule rule)
{
    if (omp_get_active_level() >= omp_get_max_active_levels())
        return 1;
    const int64_t wanted = rule.asked ? rule.asked : hosts_choice(rule);
    return (int)min64(wanted, min64(omp_get_thread_limit(), THREADS_MAX));
}

int threads_available(void)
{
    return threads_now(threads_rule(0, (int)min64(omp_get_num_procs(), control_group_own_limits().cores)));
}
