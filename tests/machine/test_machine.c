#include "machine/machine.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static void clear_target(void)
{
    unsetenv("HBLTILE_TARGET");
}

TestSuite(machine, .init = clear_target, .timeout = 120);

static machine detected(void)
{
    machine m;
    hbltile_diag diag;
    cr_assert(machine_detect(&m, &diag), "%s", diag.message);
    cr_assert(m.cores >= 1 && m.cache_count >= 1 && m.memory_bytes > 0 && m.cpu[0] && m.vector.bytes >= 16);
    for (int c = 0; c < m.cache_count; c++) {
        cr_assert(m.caches[c].bytes > (c ? m.caches[c - 1].bytes : 0));
        cr_assert(m.caches[c].line_bytes > 0 && m.caches[c].ways > 0 && m.caches[c].cores > 0);
    }
    return m;
}

Test(machine, reads_the_caches_of_the_topology)
{
    setenv("HWLOC_SYNTHETIC", "l3:1(size=8388608) l2:4(size=524288) l1d:1(size=49152) core:1 pu:2", 1);
    machine m = detected();
    cr_assert(m.cache_count == 3 && m.caches[0].bytes == 49152 && m.caches[2].bytes == 8388608);
    cr_assert(m.caches[1].cores == 1 && m.caches[2].cores == 4);
}

Test(machine, assumes_caches_where_none_is_reported)
{
    setenv("HWLOC_SYNTHETIC", "core:2 pu:1", 1);
    cr_assert(detected().caches[0].bytes == 32768);
}

Test(machine, counts_only_the_cores_it_may_use)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert(sched_setaffinity(0, sizeof one, &one) == 0);
    cr_assert(detected().cores == 1);
}

Test(machine, a_target_narrows_the_vector_unit)
{
    machine native = detected(), m;
    setenv("HBLTILE_TARGET", "baseline", 1);
    cr_assert(detected().vector.bytes == 16);
    setenv("HBLTILE_TARGET", "avx1024", 1);
    hbltile_diag diag;
    cr_assert_not(machine_detect(&m, &diag));
    cr_assert(strstr(diag.message, "avx1024") && strstr(diag.message, native.vector.name), "%s", diag.message);
}

Test(machine, a_bad_description_is_named)
{
    static const char *const settings[][2] = {{"HWLOC_XMLFILE", "missing.xml"},
                                              {"HWLOC_XMLFILE", SOURCE_FOLDER "/README.md"},
                                              {"HWLOC_SYNTHETIC", "l2:4(sise=524288) core:1 pu:1"},
                                              {"HWLOC_SYNTHETIC", "core:2 pu"},
                                              {"HWLOC_FSROOT", "missing"}};
    for (size_t s = 0; s < sizeof settings / sizeof *settings; s++) {
        machine m;
        hbltile_diag diag;
        setenv(settings[s][0], settings[s][1], 1);
        cr_assert_not(machine_detect(&m, &diag), "%s", settings[s][1]);
        cr_assert(strstr(diag.message, settings[s][0]) && strstr(diag.message, settings[s][1]), "%s", diag.message);
        unsetenv(settings[s][0]);
    }
}
