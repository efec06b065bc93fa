/* A GPU as the planner sees it: cores that each run a few blocks of threads, with registers, shared memory and one
 * cache behind them all. */
#ifndef MACHINE_GPU_H
#define MACHINE_GPU_H

#include "base/arena.h"
#include "machine/machine.h"

enum { GPU_WARP = 32, GPU_SECTOR = 32, GPU_LINE = 128, GPU_VECTOR_BYTES = 16, GPU_THREAD_REGISTERS = 255 };

/* Every GPU gives a block so much, and a kernel needs no more unless it has long rows to keep. */
enum { GPU_USUAL_THREADS = 256, GPU_USUAL_SHARED = 48 << 10 };

enum { GPU_SHARED_RATE = 128, GPU_L2_RATE = 32 }; /* the bytes that a core is taken to get from each in a cycle */
#define GPU_LAUNCH_SECONDS 3e-6                   /* what one more kernel is taken to cost */

typedef struct gpu {
    char name[128];
    int64_t cores;                   /* multiprocessors, or compute units */
    int64_t core_threads;            /* the most that one holds at once */
    int64_t register_bytes;          /* of a core */
    int64_t l1_bytes;                /* of a core: its shared memory and first cache together */
    int64_t block_threads;           /* the most that a kernel gives a block; a power of two */
    int64_t shared_bytes;            /* likewise */
    int64_t l2_bytes, memory_bytes;  /* of the device */
    int64_t f32_lanes, f64_lanes;    /* a core's multiply-adds in a cycle. Without f64, the second is 0 */
    int64_t hertz, bytes_per_second; /* of the cores, and of the memory */
    int64_t async_copies;            /* 1 if it can fill shared memory in the background, else 0 */
} gpu;

/* An H100 SXM. It also has the figures that a driver does not tell. */
extern const gpu gpu_default;

/* With only what OpenCL can use of it. */
gpu gpu_through_opencl(gpu g);

/* The GPU of this name, in either case, or NULL. */
const gpu *gpu_named(const char *name);
/* Those names, for a message. */
const char *gpu_names(arena *a);

/* What a description may set. The last has no name. */
typedef struct {
    const char *name;
    size_t offset; /* in a gpu */
    int64_t least, most;
    bool is_size; /* in bytes */
} gpu_figure;

extern const gpu_figure gpu_figures[];

/* The machine that programs are planned for. It points to a copy of the description. */
machine gpu_machine(arena *a, const gpu *g);
/* That machine as one block has it: the two nearest caches are the block's usual shared memory. */
machine gpu_block_machine(const machine *m);

#endif
