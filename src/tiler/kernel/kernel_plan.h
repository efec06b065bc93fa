/* The choices that make a nest a kernel.
 *
 * The loops fall into four bundles, each flattened to one range. The register tile is rows by columns of accumulators,
 * which last for one block of the sum. Vectors lie along the columns, or along the sum where that suits the layout. */
#ifndef TILER_KERNEL_KERNEL_PLAN_H
#define TILER_KERNEL_KERNEL_PLAN_H

#include "base/integer.h"
#include "tiler/kernel/kernel_shape.h"
#include "tiler/kernel/nest_plan.h"

enum { KERNEL_LINE = 64, KERNEL_QUEUE_SLACK = 16, KERNEL_SHORT_RUN = 8 };
enum { KERNEL_SPARE_LOADS = 4 }; /* the rows of a register tile from which its load ports have time to prefetch */

typedef enum { BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_SUM, BUNDLE_COUNT } bundle_kind;
_Static_assert((int)BUNDLE_COUNT == (int)GRID_AXES, "threads split each bundle");

extern const char *const bundle_names[BUNDLE_COUNT];

/* The innermost loop is cut into chunks. The kernel tabulates the forms' values at the start of each chunk (an entry),
 * and reaches the rest of it by constant strides. A register tile is one chunk, or, so that it can run on past the end
 * of the innermost loop, several chunks of one row or one vector each. */
typedef struct {
    int loop_count;
    uint8_t loops[NEST_MAX_LOOPS]; /* the outermost first */
    loop_set set;
    int64_t inner, outer; /* the innermost loop's extent, and the product of the others' */
    int64_t chunk;
    int entries;   /* in a register tile */
    int64_t block; /* register tiles in a cache block */
    bool packed;   /* see kernel_packs */
} bundle;

enum { BLOCK_MAX_STAGED = 32 };

/* On a GPU these take the place of the choices below, and of the bundles' tiles; see device/block_plan.h. */
typedef struct {
    int threads[BUNDLE_COUNT]; /* of a block, along each bundle; all are powers of two */
    int points[BUNDLE_COUNT];  /* of each thread: its register tile, and its steps in one stage of the sum */
    int run[BUNDLE_COUNT];     /* so many of those are consecutive, and can move as a vector */
    bundle_kind lanes;         /* columns or sum: neighbouring threads lie along it */
    uint32_t staged;           /* bit o is set if operand o passes through shared memory */
    int splits;                /* the blocks that share a sum */
    int depth;                 /* the stages that shared memory holds at once, if there are so many */
    /* 0, or a bundle's two inner loops are numbered in squares of this side, so that a tile has runs along both. */
    int weave[BUNDLE_COUNT];
} block_plan;

/* The last of the call's strides, if a generic leaf takes its blocks there: the register tiles in a block of the rows
 * and of the columns, the runs in one of the sum, the steps in a run, and those from one panel to the next. */
enum { OPEN_ROW_TILES, OPEN_COLUMN_TILES, OPEN_RUNS, OPEN_RUN_STEPS, OPEN_PANEL_STEPS, OPEN_BLOCK_NUMBERS };

struct kernel_plan {
    const kernel_shape *shape;
    const machine *machine;
    bundle bundles[BUNDLE_COUNT];
    bundle_kind vector; /* columns or sum */
    int lanes;
    int unroll;                      /* vectors along the sum in one step, each with accumulators of its own */
    bundle_kind order[BUNDLE_COUNT]; /* of the loops over cache blocks, the outermost first */
    bool rows_outside;               /* the order of the two loops over register tiles */
    bool looks_ahead;                /* each cache block prefetches for the next */
    /* The call gives the blocks, and room for the panels. The bundles have the most tiles and runs that it may ask for,
     * and the sum's chunk is the most steps of a whole block. */
    bool has_open_blocks;
    /* A generic product of complex numbers. The rows come in twos, the real and the imaginary parts of one factor, and
     * the first of each two is stored with i times the second. The columns' innermost loop runs through the parts too;
     * those of a number are adjacent in an operand that is packed, whatever the stride. */
    bool folds_rows;
    int threads; /* that the grid was chosen for */
    thread_grid grid;
    block_plan block;
};

static inline int kernel_lanes(const kernel_shape *s, const machine *m)
{
    return m->vector.bytes / dtype_bytes(s->is_mixed_map ? DTYPE_F32 : s->type);
}

/* With an operand spread, if that pays. */
kernel_plan *kernel_plan_make(arena *a, const kernel_shape *shape, const machine *m, int threads,
                              kernel_chooser *choose);

static inline int64_t bundle_entry_count(const bundle *b)
{
    return b->outer * ceil_div(b->inner, b->chunk);
}

static inline int64_t bundle_tile_count(const bundle *b)
{
    return ceil_div(bundle_entry_count(b), b->entries);
}

static inline int64_t bundle_points(const kernel_plan *k, bundle_kind kind)
{
    return k->bundles[kind].inner * k->bundles[kind].outer;
}

/* Points in a full register tile, and in the short one at an edge (0 if there is none). */
static inline int64_t bundle_tile_points(const bundle *b)
{
    return b->chunk * b->entries;
}

static inline int64_t bundle_edge_points(const bundle *b)
{
    return b->entries > 1 ? bundle_entry_count(b) % b->entries * b->chunk : b->inner % b->chunk;
}

/* A form's step along the bundle's innermost loop. */
static inline int64_t kernel_stride(const kernel_plan *k, bundle_kind kind, int form)
{
    const bundle *b = &k->bundles[kind];
    return b->loop_count ? k->shape->forms[form].coefficient[b->loops[b->loop_count - 1]] : 0;
}

static inline bool kernel_depends(const kernel_plan *k, bundle_kind kind, int form)
{
    const bundle *b = &k->bundles[kind];
    for (int l = 0; l < b->loop_count; l++)
        if (k->shape->forms[form].coefficient[b->loops[l]])
            return true;
    return false;
}

/* The extents that a bundle's innermost loop has, over all boxes. */
extent_list kernel_inner_extents(const kernel_plan *k, bundle_kind kind);
/* Whether they are all multiples of this number. */
bool kernel_inner_is_multiple(const kernel_plan *k, bundle_kind kind, int64_t number);
/* Whether one cache block holds all of a bundle, in every box. */
bool kernel_has_one_block(const kernel_plan *k, bundle_kind kind);

/* The points along the rows, or the columns, of a register tile that has code of its own. */
typedef struct {
    int points;
    bool is_masked; /* it also takes fewer, down to one in its last vector */
} tile_size;

enum { KERNEL_MAX_TILE_SIZES = 256 };

/* Whether open extents may leave a tile any number of points along this side. It then runs in pieces of a few sizes. */
bool kernel_runs_pieces(const kernel_plan *k, bundle_kind side);
/* Lists the sizes along a side, the greatest first, and gives their number. */
int kernel_tile_sizes(const kernel_plan *k, bundle_kind side, tile_size sizes[KERNEL_MAX_TILE_SIZES]);

/* Whether an operand's offset or guards change with a bundle. */
bool kernel_operand_depends(const kernel_plan *k, bundle_kind kind, int operand);
/* The bundle, rows or columns, along which an operand is copied to panels; BUNDLE_COUNT if it is read in place. A
 * packed bundle packs the reads that change with it and with the sum, but not with the other side of the register tile.
 */
bundle_kind kernel_packs(const kernel_plan *k, int operand);
/* How many of the block loops enclose an operand's packing. */
int kernel_pack_depth(const kernel_plan *k, int operand);
/* Whether packing reads the operand along the sum, and transposes it in registers. */
bool kernel_pack_transposes(const kernel_plan *k, int operand);
/* Elements from one register tile's panel to the next's. */
int64_t kernel_panel_stride(const kernel_plan *k, bundle_kind side);
/* Whether a condition is the same for all the accumulators of a row, so that a branch can skip the row. */
bool kernel_decides_rows(const kernel_plan *k, const condition *c);
/* Whether it is the same for the rows too. */
bool kernel_decides_tile(const kernel_plan *k, const condition *c);
/* Whether a run is short enough to write out step by step, with a branch for each row that might be skipped. */
bool kernel_unrolls_run(const kernel_plan *k);
/* Whether all that changes along the sum is in panels without gaps, so that a block's runs make one loop. */
bool kernel_joins_runs(const kernel_plan *k);
/* Whether a tile leaves out the steps at which its one row has a 0. In place of a copy, that row's panel has two words:
 * a bit for each of the other steps, and the address of the run. */
bool kernel_skips_zeros(const kernel_plan *k);
enum { MARKS_WORD, RUN_WORD, MARKED_ROW_WORDS, KERNEL_MARKED_STEPS = 64 };
/* Whether the epilogue takes the sums from their registers, since one call of a tile completes them. A piece of a
 * gather form may have an epilogue but no sum, and then stores its terms first. */
bool kernel_finishes_in_registers(const kernel_plan *k);
/* Whether a max or min has so much arithmetic for its reads that it pays to run it without minding NaN, and again if
 * there was one. */
bool kernel_ignores_nan(const kernel_plan *k);
/* Whether a tile multiplies some padding of 0 as it does other numbers, so that it must run again, with more care, if
 * it gives a NaN. */
bool kernel_multiplies_padding(const kernel_plan *k);
/* The most f32 terms that this kernel adds one after another; see ARITHMETIC_CHAIN. 0 if it has no f32 sum. */
int kernel_chain(const kernel_plan *k);
/* Whether a sum has more blocks than that, so that its partial results are kept in f64. */
bool kernel_widens_sum(const kernel_plan *k);
/* Whether the parts along the last axis of a grid have terms of the same sums. */
bool kernel_splits_sum(const kernel_plan *k);
/* Bytes for the private copies of the output that a split or widened sum needs, and how many there are. */
int64_t kernel_partial_bytes(const kernel_plan *k);
int kernel_partial_count(const kernel_plan *k, thread_grid grid);

/* Whether a map's result is so large that it goes to memory past the caches, which saves reading its lines first. */
bool kernel_streams_result(const kernel_plan *k);

/* Whether an unpacked operand, or the output, is contiguous down the rows of the register tile and not along its
 * vectors, so that it is moved in squares and transposed in registers. */
bool kernel_transposes(const kernel_plan *k, int operand);
/* Whether each two rows of the register tile alternate in the output, as the parts of complex numbers do, so that two
 * shuffles make whole vectors of them. */
bool kernel_interleaves(const kernel_plan *k);
/* Whether it does that, or its vectors are contiguous in the output as they are. */
bool kernel_stores_vectors(const kernel_plan *k);

static inline int64_t kernel_run_steps(const kernel_plan *k)
{
    return ceil_div(k->bundles[BUNDLE_SUM].chunk, k->vector == BUNDLE_SUM ? k->lanes * k->unroll : 1);
}

/* The loop along which an operand has its least stride. */
typedef struct {
    bundle_kind bundle;
    int64_t stride;
    bool innermost;     /* in its bundle, and a chunk of it is a rising run of lines */
    bundle_kind within; /* BUNDLE_COUNT, or a bundle in one block that fills each stride, which is then listed whole */
} dense_loop;

dense_loop kernel_dense_loop(const kernel_plan *k, int operand);
/* Whether all that a kernel fetches ahead is the next block of its weights, which is one range and needs no queue. */
bool kernel_fetches_panels(const kernel_plan *k);
/* Whether an operand's next block is prefetched; about how many lines that lists, and how many the queue holds. */
bool kernel_fetches_ahead(const kernel_plan *k, int operand);
double kernel_listed_lines(const kernel_plan *k, int operand);
int64_t kernel_queue_lines(const kernel_plan *k);
/* Whether each step prefetches what it will read of an operand in the next register tile along the columns. */
bool kernel_fetches_next_tile(const kernel_plan *k, int operand);
/* How many prefetches keep up with so many steps. */
int kernel_prefetches(const kernel_plan *k, int steps);

#endif
