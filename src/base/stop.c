#include "base/stop.h"

static _Thread_local const volatile int *watched;

void stop_watch(const volatile int *flag)
{
    watched = flag;
}

bool stop_check(hbltile_diag *diag)
{
    return !watched || !__atomic_load_n(watched, __ATOMIC_RELAXED) ||
           DIAG_FAIL(diag, HBLTILE_STOPPED, NOWHERE, "stopped on request");
}
