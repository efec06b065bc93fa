/* The machine that kernels are planned for. */
#ifndef MACHINE_MACHINE_H
#define MACHINE_MACHINE_H

#include "base/diag.h"

#include <stdint.h>

enum { MACHINE_MAX_CACHES = 5 };

typedef struct {
    int64_t bytes;
    int line_bytes, ways;
    int cores; /* that share it */
} cache_level;

typedef struct {
    const char *name;          /* "avx512", "avx2", "neon" or "baseline" */
    const char *compiler_flag; /* selects its instructions */
    int bytes, registers;      /* of vectors */
    bool fused_multiply_add;
    bool adds_by_multiplying; /* beside a max or min, x·1 + y is no slower than x + y, and may be faster */
} vector_unit;

typedef struct {
    char cpu[256]; /* tells apart processors that need different code */
    vector_unit vector;
    int cores; /* that this process may use */
    int cache_count;
    cache_level caches[MACHINE_MAX_CACHES]; /* data caches, the smallest first; there is at least one */
    int64_t memory_bytes;
    const struct time_model *timing; /* from a calibration; NULL for the default */
    const struct gpu *gpu;           /* NULL unless it is one; see gpu.h */
} machine;

/* This machine. HBLTILE_TARGET names a narrower vector unit; one that the processor lacks is an error. */
bool machine_detect(machine *m, hbltile_diag *diag);
/* That unit alone, which takes no time to find. */
bool machine_vector_unit(vector_unit *unit, hbltile_diag *diag);

#endif
