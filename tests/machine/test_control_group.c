#include "machine/control_group.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/stat.h>

TestSuite(control_group, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 120);

static void put(const char *path, const char *content)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(arena_format(&support_arena, "%.*s", (int)(slash - path), path), 0700);
    support_write_file(path, content, strlen(content));
}

static void expect_limits(const char *membership, int64_t memory_bytes, int64_t cores)
{
    put("membership", membership);
    const group_limits found = control_group_limits("membership", "root");
    cr_expect(found.memory_bytes == memory_bytes && found.cores == cores, "%s", membership);
}

Test(control_group, version_2_takes_the_tightest_of_the_ancestors)
{
    put("root/jobs/memory.max", "4096\n");
    put("root/jobs/cpu.max", "max 100000\n");
    put("root/jobs/a:b/memory.max", "max\n");
    put("root/jobs/a:b/cpu.max", "250000 100000\n");
    put("root/jobs/a:b/step/memory.max", "8192\n");
    expect_limits("0::/jobs/a:b/step\n", 4096, 3);
    expect_limits("2:net_cls:/\n1:name=systemd:/other\n0::/jobs/a:b/step\n", 4096, 3);
    expect_limits("0::/jobs\n", 4096, INT64_MAX);
    expect_limits("0::/\n", INT64_MAX, INT64_MAX);

    put("root/cpu.max", "50000 100000\n");
    expect_limits("0::/\n", INT64_MAX, 1);
}

Test(control_group, version_1_has_a_tree_for_each_controller)
{
    put("root/memory/slurm/memory.limit_in_bytes", "4096\n");
    put("root/memory/slurm/job/memory.limit_in_bytes", "9223372036854771712\n");
    put("root/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("root/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("root/cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n");
    put("root/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n");
    expect_limits("5:memory:/slurm/job\n4:cpu,cpuacct:/job\n0::/job\n", 4096, 4);
    expect_limits("5:memory:/\n4:cpu,cpuacct:/\n3:cpuset:/job\n", INT64_MAX, INT64_MAX);
}

Test(control_group, a_container_has_its_own_group_at_the_top)
{
    put("root/memory/memory.limit_in_bytes", "4096\n");
    put("root/cpu/cpu.cfs_quota_us", "200000\n");
    put("root/cpu/cpu.cfs_period_us", "100000\n");
    expect_limits("5:memory:/docker/1f\n4:cpuacct,cpu:/docker/1f\n", 4096, 2);
}

Test(control_group, what_cannot_be_read_limits_nothing)
{
    expect_limits("\nnonsense\n0:\n", INT64_MAX, INT64_MAX);
    cr_expect_eq(control_group_limits("missing", "root").cores, INT64_MAX);
}
