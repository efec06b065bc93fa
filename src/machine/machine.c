#include "machine/machine.h"

#include "base/integer.h"
#include "machine/control_group.h"

#include <hwloc.h>
#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>

#define NATIVE_FLAG "-march=native"

static const vector_unit units[] = {{"avx512", "-march=x86-64-v4", 64, 32, true, true},
                                    {"avx2", "-march=x86-64-v3", 32, 16, true, false},
                                    {"baseline", "-march=x86-64", 16, 16, false, false}};

static size_t widest_unit(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 2;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") ? 0 : 1;
}

/* AMD's cores do from Zen 3, whose family is 0x19. */
static bool adds_where_it_compares(void)
{
    unsigned model[4] = {0};
    __get_cpuid(1, &model[0], &model[1], &model[2], &model[3]);
    return __builtin_cpu_is("amd") && (model[0] >> 8 & 0xf) + (model[0] >> 20 & 0xff) >= 0x19;
}

/* The model, and the feature bits too, because a hypervisor may hide some. */
static void identify_cpu(char *cpu, size_t size)
{
    unsigned vendor[4] = {0}, model[4] = {0}, features[4] = {0}, more[4] = {0}, extended[4] = {0};
    __get_cpuid(0, &vendor[3], &vendor[0], &vendor[2], &vendor[1]);
    __get_cpuid(1, &model[0], &model[1], &model[2], &model[3]);
    __get_cpuid_count(7, 0, &features[0], &features[1], &features[2], &features[3]);
    __get_cpuid_count(7, 1, &more[0], &more[1], &more[2], &more[3]);
    __get_cpuid(0x80000001, &extended[0], &extended[1], &extended[2], &extended[3]);
    snprintf(cpu, size, "%.12s %x %x-%x-%x-%x-%x-%x-%x", (const char *)vendor, model[0], model[2], model[3],
             features[1], features[2], features[3], more[0], extended[2]);
}
#else
#if defined(__aarch64__)
#define NATIVE_FLAG "-mcpu=native"
static const vector_unit units[] = {{"neon", "-march=armv8-a", 16, 32, true, false},
                                    {"baseline", "-march=armv8-a", 16, 32, true, false}};
#else
#define NATIVE_FLAG ""
static const vector_unit units[] = {{"baseline", "", 16, 16, false, false}};
#endif

static size_t widest_unit(void)
{
    return 0;
}

static bool adds_where_it_compares(void)
{
    return false;
}

static void identify_cpu(char *cpu, size_t size)
{
    snprintf(cpu, size, "%s %lx-%lx", units[0].name, getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}
#endif

bool machine_vector_unit(vector_unit *unit, hbltile_diag *diag)
{
    const size_t count = sizeof units / sizeof *units, widest = widest_unit();
    const char *target = getenv("HBLTILE_TARGET");
    if (!target || !*target || strcmp(target, "native") == 0) {
        *unit = units[widest];
        unit->compiler_flag = NATIVE_FLAG;
        return true;
    }
    char choices[64] = "native";
    for (size_t u = widest; u < count; u++) {
        if (strcmp(target, units[u].name) == 0) {
            *unit = units[u];
            return true;
        }
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, ", %s", units[u].name);
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "HBLTILE_TARGET is '%.100s', but this processor offers: %s",
                     target, choices);
}

/* Only cores and caches are wanted. The x86 component would visit each processor in turn, which takes milliseconds. */
static void limit_discovery(hwloc_topology_t topology)
{
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_icache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x00020800
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                           HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
}

/* hwloc reads this variable itself, and has no function for it. */
static int check_file_system_root(hwloc_topology_t topology, const char *root)
{
    (void)topology;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys", root);
    return access(path, X_OK);
}

/* Left to itself, hwloc passes over a bad description without a word, and describes this machine. The last of these
 * that is set counts. */
static const struct description {
    const char *variable, *expected;
    int (*use)(hwloc_topology_t topology, const char *value);
} descriptions[] = {{"HWLOC_FSROOT", "a folder with a copy of /sys", check_file_system_root},
                    {"HWLOC_XMLFILE", "a readable file from `lstopo --of xml`", hwloc_topology_set_xml},
                    {"HWLOC_SYNTHETIC",
                     "a description such as 'l3:1(size=8388608) l2:4(size=524288) l1d:1(size=49152) core:1 pu:1'",
                     hwloc_topology_set_synthetic}};

static bool refuse_description(const struct description *d, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is '%.300s', but must be %s", d->variable, getenv(d->variable),
                     d->expected);
}

/* With OMP_PROC_BIND, the OpenMP runtime has already pinned this thread, and its binding says nothing of the rest. */
static void restrict_to_binding(hwloc_topology_t topology)
{
    hwloc_bitmap_t bound = hwloc_bitmap_alloc();
    if (bound && omp_get_num_places() == 0 && hwloc_get_cpubind(topology, bound, HWLOC_CPUBIND_THREAD) == 0 &&
        !hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology), bound))
        hwloc_topology_restrict(topology, bound, 0);
    hwloc_bitmap_free(bound);
}

static void read_topology(machine *m, hwloc_topology_t topology)
{
    enum { USUAL_LINE_BYTES = 64, USUAL_WAYS = 8 };
    int cores = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    if (cores > 0 && (cores < m->cores || !hwloc_topology_is_thissystem(topology)))
        m->cores = cores;
    hwloc_obj_t first = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0);
    for (hwloc_obj_t o = first; o && m->cache_count < MACHINE_MAX_CACHES; o = o->parent) {
        int64_t inner_bytes = m->cache_count ? m->caches[m->cache_count - 1].bytes : 0;
        if (!hwloc_obj_type_is_dcache(o->type) || (int64_t)o->attr->cache.size <= inner_bytes)
            continue;
        cache_level *level = &m->caches[m->cache_count++];
        int ways = o->attr->cache.associativity; /* 0 if unknown, -1 if full */
        level->bytes = (int64_t)o->attr->cache.size;
        level->line_bytes = o->attr->cache.linesize ? (int)o->attr->cache.linesize : USUAL_LINE_BYTES;
        level->ways = ways > 0 ? ways : ways == 0 ? USUAL_WAYS : (int)max64(level->bytes / level->line_bytes, 1);
        level->cores = (int)max64(hwloc_get_nbobjs_inside_cpuset_by_type(topology, o->cpuset, HWLOC_OBJ_CORE), 1);
    }
}

/* Where nothing is described and this machine cannot be read, `m` stays as it is. */
static bool discover(machine *m, hwloc_topology_t topology, hbltile_diag *diag)
{
    const struct description *used = NULL;
    limit_discovery(topology);
    for (const struct description *d = descriptions; d < descriptions + sizeof descriptions / sizeof *d; d++) {
        const char *value = getenv(d->variable);
        if (!value || !*value)
            continue;
        if (d->use(topology, value) != 0)
            return refuse_description(d, diag);
        used = d;
    }

    if (hwloc_topology_load(topology) != 0)
        return !used || refuse_description(used, diag);
    restrict_to_binding(topology);
    read_topology(m, topology);
    return true;
}

static bool is_described(void)
{
    for (size_t k = 0; k < sizeof descriptions / sizeof *descriptions; k++)
        if (getenv(descriptions[k].variable))
            return true;
    return false;
}

/* hwloc reads a hundred files and loads its plugins, which takes longer than to plan a small kernel. So the first
 * answer is kept, for the threads that are bound to the same processors. No lock is held, lest a fork inherit it. */
static bool find_topology(machine *m, hbltile_diag *diag)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static atomic_bool ready;
    static cpu_set_t first_binding;
    static machine first;

    cpu_set_t binding;
    const bool repeatable = !is_described() && sched_getaffinity(0, sizeof binding, &binding) == 0;
    if (repeatable && atomic_load(&ready) && CPU_EQUAL(&binding, &first_binding)) {
        m->cores = first.cores;
        m->cache_count = first.cache_count;
        memcpy(m->caches, first.caches, sizeof m->caches);
        return true;
    }

    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return true;
    const bool described_well = discover(m, topology, diag);
    hwloc_topology_destroy(topology);

    if (repeatable && !atomic_flag_test_and_set(&taken)) {
        first = *m;
        first_binding = binding;
        atomic_store(&ready, true);
    }
    return described_well;
}

bool machine_detect(machine *m, hbltile_diag *diag)
{
    *m = (machine){.cores = omp_get_num_procs(), .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
    if (!machine_vector_unit(&m->vector, diag))
        return false;
    m->vector.adds_by_multiplying |= m->vector.fused_multiply_add && adds_where_it_compares();
    identify_cpu(m->cpu, sizeof m->cpu);

    if (!find_topology(m, diag))
        return false;

    const group_limits limits = control_group_own_limits();
    m->memory_bytes = min64(m->memory_bytes, limits.memory_bytes);
    m->cores = (int)min64(m->cores, limits.cores);

    if (m->cache_count == 0) { /* sizes that nearly every current processor has at least */
        m->caches[m->cache_count++] = (cache_level){32 << 10, 64, 8, 1};
        m->caches[m->cache_count++] = (cache_level){256 << 10, 64, 8, 1};
        m->caches[m->cache_count++] = (cache_level){4 << 20, 64, 16, m->cores};
    }
    return true;
}
