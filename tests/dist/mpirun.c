#include "dist/mpirun.h"

#include <stdlib.h>

void mpirun_enter(void)
{
    static const char *const settings[][2] = {
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_btl", "self,vader"},
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_oob_tcp_if_include", "lo"},
        {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
        {"OMPI_MCA_hwloc_base_binding_policy", "none"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"}, /* there may be more ranks than cores */
        {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
        {"MPIEXEC_TIMEOUT", "600"},
        {"OMP_NUM_THREADS", "1"},
        /* Only the slow unwinder gets through Open MPI's frames to those that the suppressions name. */
        {"LSAN_OPTIONS", "suppressions=" SOURCE_FOLDER "/tests/dist/open_mpi_leaks.txt:print_suppressions=0:"
                         "fast_unwind_on_malloc=0"}};
    shell_enter();
    unsetenv("BXFI_MAP"); /* else a program that links Criterion takes itself for this test */
    for (size_t s = 0; s < sizeof settings / sizeof *settings; s++)
        setenv(settings[s][0], settings[s][1], 1);
}
