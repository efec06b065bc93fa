#include "tune/roofline.h"

#include "base/integer.h"
#include "base/stop.h"
#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"

#include <math.h>
#include <stdlib.h>

enum { CHAINS = 12 /* hides the latency, and fits 16 registers */, TURNS = 5, PAGE_BYTES = 4096 };
enum { ARITHMETIC_STEPS = 1 << 21, STREAMED_BYTES = 1 << 28 }; /* of one thread in one turn */

enum { MIN_MEMORY_BYTES = 1 << 29 }; /* a virtual machine may have far more cache than it is told */

/* A job is a thread's vectors and passes; one without vectors is arithmetic. The stream updates in place, so that every
 * byte that moves is counted: a plain store would load its line unseen. Passes of 0 only touch the pages. */
static const char probe_source[] =
    "#include <stdint.h>\n"
    "#include <string.h>\n"
    "#include <time.h>\n"
    "typedef double vector __attribute__((vector_size(%d)));\n"
    "enum { CHAINS = %d };\n"
    "static void multiply_add(int64_t steps, double factor)\n{\n"
    "    vector chains[CHAINS], total = {0};\n"
    "    for (int c = 0; c < CHAINS; c++)\n"
    "        chains[c] = total + (double)c;\n"
    "    for (int64_t step = 0; step < steps; step++)\n"
    "        _Pragma(\"GCC unroll 16\") for (int c = 0; c < CHAINS; c++)\n"
    "            chains[c] = chains[c] * factor + factor;\n"
    "    for (int c = 0; c < CHAINS; c++)\n"
    "        total += chains[c];\n"
    "    __asm__ volatile(\"\" : : \"m\"(total));\n}\n"
    "static void stream(vector *data, int64_t half, int64_t passes)\n{\n"
    "    if (!passes)\n"
    "        memset(data, 0, 2 * half * sizeof *data);\n"
    "    for (int64_t pass = 0; pass < passes; pass++) {\n"
    "        _Pragma(\"GCC unroll 4\") for (int64_t i = 0; i < half; i++)\n"
    "            data[i] += data[half + i];\n"
    "        __asm__ volatile(\"\" : : \"r\"(data) : \"memory\");\n"
    "    }\n}\n"
    "static double own_seconds(void)\n{\n"
    "    struct timespec now;\n"
    "    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);\n"
    "    return now.tv_sec + 1e-9 * now.tv_nsec;\n}\n"
    "static void probe(void *const *arrays, void *data, const int *parts)\n{\n"
    "    const int64_t *job = arrays[0];\n"
    "    double longest = 0;\n"
    "    _Pragma(\"omp parallel for schedule(static) num_threads(parts[0]) reduction(max : longest)\")\n"
    "    for (int part = 0; part < parts[0]; part++) {\n"
    "        const double start = own_seconds();\n"
    "        if (job[0])\n"
    "            stream((vector *)data + part * job[0], job[0] / 2, job[1]);\n"
    "        else\n"
    "            multiply_add(job[1], 0.5 / parts[0]);\n"
    "        longest = own_seconds() - start;\n"
    "    }\n"
    "    *(double *)arrays[1] = longest;\n}\n";

typedef struct {
    kernel_function *function;
    int threads;
    void *data;
} probe;

/* The slowest thread's time on its own clock, which leaves out other programs' turns. */
static double best_seconds(const probe *p, int turns, int64_t vectors, int64_t passes)
{
    int64_t job[] = {vectors, passes};
    double best = INFINITY;
    for (int turn = 0; turn < turns; turn++) {
        double own = 0;
        p->function((void *[]){job, &own}, p->data, &p->threads);
        best = fmin(best, fmax(own, 1e-9));
    }
    return best;
}

static double cache_share(const machine *m, int level, int threads)
{
    return (double)m->caches[level].bytes / (double)min64(m->caches[level].cores, threads);
}

/* A thread's data fits this level with room to spare, and is well past the one inside it. */
static int64_t working_bytes(const machine *m, int level, int threads)
{
    double bytes = cache_share(m, 0, threads) / 2;
    if (level == m->cache_count)
        bytes = fmin(fmax(4 * cache_share(m, level - 1, threads), (double)MIN_MEMORY_BYTES / threads),
                     (double)m->memory_bytes / 8 / threads);
    else if (level > 0)
        bytes = sqrt(cache_share(m, level - 1, threads) * cache_share(m, level, threads));
    return round_up((int64_t)bytes + 1, PAGE_BYTES);
}

static bool measure_bandwidth(probe p, const machine *m, int level, double *bytes_per_second, hbltile_diag *diag)
{
    const int64_t bytes = working_bytes(m, level, p.threads), vectors = bytes / m->vector.bytes;
    const int64_t passes = level == m->cache_count ? 1 : ceil_div(STREAMED_BYTES, bytes);
    p.data = buffer_alloc(bytes * p.threads);
    if (!p.data)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to measure the bandwidth");
    best_seconds(&p, 1, vectors, 0);
    *bytes_per_second = 1.5 * (double)(bytes * passes * p.threads) / best_seconds(&p, TURNS, vectors, passes);
    free(p.data);
    return stop_check(diag);
}

bool roofline_measure(arena *a, const machine *m, int threads, roofline *made, hbltile_diag *diag)
{
    cached_kernel kernel = {.source = arena_format(a, probe_source, m->vector.bytes, CHAINS)};
    const char *notice;
    if (!kernel_cache_load(a, m, 1, &kernel, "probe", &notice, diag))
        return false;
    const probe p = {.function = kernel.function, .threads = threads};
    const double flops = 2.0 * ARITHMETIC_STEPS * CHAINS * threads * m->vector.bytes / sizeof(double);
    made->f64_flops_per_second = flops / best_seconds(&p, TURNS, 0, ARITHMETIC_STEPS);
    bool measured = true;
    for (int level = 0; level <= m->cache_count && measured; level++)
        measured = measure_bandwidth(p, m, level, &made->bytes_per_second[level], diag);
    kernel_cache_unload(1, &kernel);
    return measured;
}
