/* Starts ranks from a test, over shared memory and loopback only. A suite gives mpirun_enter as its `init`. */
#ifndef TESTS_DIST_MPIRUN_H
#define TESTS_DIST_MPIRUN_H

#include "cli/shell.h"

#define MPIRUN_SUITE(name) TestSuite(name, .init = mpirun_enter, .fini = shell_leave, .timeout = 900)

void mpirun_enter(void);

#endif
