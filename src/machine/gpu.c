#include "machine/gpu.h"

#include "base/integer.h"
#include "base/text.h"
#include "machine/time_model.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#define KIB INT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define MILLION INT64_C(1000000)
#define BILLION (1000 * MILLION)
#define NVIDIA(title, multiprocessors, threads, first_cache, shared)                                                   \
    title, multiprocessors, threads, 256 * KIB, (first_cache)*KIB, 1024, (shared)*KIB

/* From NVIDIA's white papers on the Hopper, Ampere and Ada architectures, at the boost clock. */
const gpu gpu_default = {
    NVIDIA("h100", 132, 2048, 256, 227), 50 * MIB, 80 * GIB, 128, 64, 1980 * MILLION, 3352 * BILLION, 1};
static const gpu a100 = {
    NVIDIA("a100", 108, 2048, 192, 163), 40 * MIB, 40 * GIB, 64, 32, 1410 * MILLION, 1555 * BILLION, 1};
static const gpu rtx4090 = {
    NVIDIA("rtx4090", 128, 1536, 128, 99), 72 * MIB, 24 * GIB, 128, 2, 2520 * MILLION, 1008 * BILLION, 1};
static const gpu *const known[] = {&gpu_default, &a100, &rtx4090, NULL};

gpu gpu_through_opencl(gpu g)
{
    g.block_threads = min64(g.block_threads, GPU_USUAL_THREADS);
    g.shared_bytes = min64(g.shared_bytes, GPU_USUAL_SHARED);
    g.async_copies = 0;
    return g;
}

const gpu *gpu_named(const char *name)
{
    const gpu *const *g = known;
    while (*g && strcasecmp((*g)->name, name) != 0)
        g++;
    return *g;
}

const char *gpu_names(arena *a)
{
    text names = {.arena = a};
    for (const gpu *const *g = known; *g; g++)
        text_add(&names, "%s%s", g > known ? ", " : "", (*g)->name);
    return text_string(&names);
}

const gpu_figure gpu_figures[] = {{"cores", offsetof(gpu, cores), 1, 1 << 16, false},
                                  {"core-threads", offsetof(gpu, core_threads), GPU_WARP, 1 << 16, false},
                                  {"registers", offsetof(gpu, register_bytes), 16 * KIB, 16 * MIB, true},
                                  {"l1", offsetof(gpu, l1_bytes), 4 * KIB, GIB, true},
                                  {"block-threads", offsetof(gpu, block_threads), 1, 1024, false},
                                  {"shared", offsetof(gpu, shared_bytes), 4 * KIB, MIB, true},
                                  {"l2", offsetof(gpu, l2_bytes), 4 * KIB, KIB *GIB, true},
                                  {"memory", offsetof(gpu, memory_bytes), MIB, MIB *GIB, true},
                                  {"f32-lanes", offsetof(gpu, f32_lanes), 2, 1 << 12, false},
                                  {"f64-lanes", offsetof(gpu, f64_lanes), 0, 1 << 12, false},
                                  {"async-copies", offsetof(gpu, async_copies), 0, 1, false},
                                  {"hertz", offsetof(gpu, hertz), MILLION, 1000 * BILLION, false},
                                  {"bandwidth", offsetof(gpu, bytes_per_second), MILLION, MILLION *BILLION, false},
                                  {0}};

/* A core counts as a processor whose two vector units have half its lanes each. The prices are those of the stated
 * rates, and have not been fitted to a device. */
static time_model timing_of(const gpu *g)
{
    const double cycle = 1 / (double)g->hertz;
    time_model model = {0};
    model.seconds[WORK_STEP] = model.seconds[WORK_TILE] = cycle;
    model.seconds[WORK_FAR_LINE] = cycle * GPU_SECTOR / GPU_L2_RATE;
    model.seconds[WORK_MEMORY_LINE] = (double)(GPU_SECTOR * g->cores) / (double)g->bytes_per_second;
    model.seconds[WORK_THREAD_START] = GPU_LAUNCH_SECONDS / log2((double)g->cores + 1);
    return model;
}

machine gpu_machine(arena *a, const gpu *g)
{
    const int vector_bytes = 2 * (int)g->f32_lanes;
    const time_model timing = timing_of(g);
    machine m = {.vector = {"gpu", "", vector_bytes, (int)((g->register_bytes + vector_bytes - 1) / vector_bytes),
                            .fused_multiply_add = true},
                 .cores = (int)g->cores,
                 .cache_count = 2,
                 .caches = {{g->l1_bytes, GPU_SECTOR, 4, 1}, {g->l2_bytes, GPU_SECTOR, 16, (int)g->cores}},
                 .memory_bytes = g->memory_bytes,
                 .timing = ARENA_COPY(a, &timing, 1),
                 .gpu = ARENA_COPY(a, g, 1)};
    snprintf(m.cpu, sizeof m.cpu, "%s", g->name);
    return m;
}

machine gpu_block_machine(const machine *m)
{
    machine own = *m;
    own.caches[own.cache_count++] = m->caches[1];
    own.caches[0].bytes = min64(m->gpu->shared_bytes, GPU_USUAL_SHARED);
    own.caches[1] = own.caches[0];
    return own;
}
