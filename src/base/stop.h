/* Long work asks, where it can end cleanly, whether its thread has been told to stop. */
#ifndef BASE_STOP_H
#define BASE_STOP_H

#include "base/diag.h"

/* From now on this thread is to stop whenever the flag is not 0. With NULL it never is. */
void stop_watch(const volatile int *flag);
/* False, with HBLTILE_STOPPED, if this thread is to stop. */
bool stop_check(hbltile_diag *diag);

#endif
