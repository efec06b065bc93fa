#include "machine/gpu.h"

#include "base/text.h"
#include "machine/time_model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define KIB INT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define MILLION INT64_C(1000000)
#define BILLION (1000 * MILLION)
/* Every CUDA device gives a block 48 KiB of shared memory unasked. */
#define NVIDIA(title, multiprocessors, threads, first_cache)                                                           \
    title, multiprocessors, threads, 256 * KIB, (first_cache)*KIB, 256, 48 * KIB

/* From NVIDIA's white papers on the Hopper, Ampere and Ada architectures, at the boost clock. */
const gpu gpu_default = {NVIDIA("h100", 132, 2048, 256), 50 * MIB, 80 * GIB, 128, 64, 1980 * MILLION, 3352 * BILLION};
static const gpu a100 = {NVIDIA("a100", 108, 2048, 192), 40 * MIB, 40 * GIB, 64, 32, 1410 * MILLION, 1555 * BILLION};
static const gpu rtx4090 = {
    NVIDIA("rtx4090", 128, 1536, 128), 72 * MIB, 24 * GIB, 128, 2, 2520 * MILLION, 1008 * BILLION};
static const gpu *const known[] = {&gpu_default, &a100, &rtx4090, NULL};

const gpu *gpu_named(const char *name)
{
    const gpu *const *g = known;
    while (*g && strcmp((*g)->name, name) != 0)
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

int64_t *gpu_figure(gpu *g, const char *name)
{
    const struct {
        const char *name;
        int64_t *figure;
    } figures[] = {{"cores", &g->cores},
                   {"core-threads", &g->core_threads},
                   {"registers", &g->register_bytes},
                   {"l1", &g->l1_bytes},
                   {"block-threads", &g->block_threads},
                   {"shared", &g->shared_bytes},
                   {"l2", &g->l2_bytes},
                   {"memory", &g->memory_bytes},
                   {"f32-lanes", &g->f32_lanes},
                   {"f64-lanes", &g->f64_lanes},
                   {"hertz", &g->hertz},
                   {"bandwidth", &g->bytes_per_second}};
    for (size_t f = 0; f < sizeof figures / sizeof *figures; f++)
        if (strcmp(name, figures[f].name) == 0)
            return figures[f].figure;
    return NULL;
}

/* A core counts as a processor whose two vector units have half its lanes each. The prices are those of the stated
 * rates, and have not been fitted to a device. */
static time_model timing_of(const gpu *g)
{
    static const double l2_bytes_per_cycle = 32, launch_seconds = 3e-6;
    const double cycle = 1 / (double)g->hertz;
    time_model model = {0};
    model.seconds[WORK_STEP] = model.seconds[WORK_TILE] = cycle;
    model.seconds[WORK_FAR_LINE] = GPU_SECTOR / l2_bytes_per_cycle * cycle;
    model.seconds[WORK_MEMORY_LINE] = (double)(GPU_SECTOR * g->cores) / (double)g->bytes_per_second;
    model.seconds[WORK_THREAD_START] = launch_seconds / log2((double)g->cores + 1);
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
