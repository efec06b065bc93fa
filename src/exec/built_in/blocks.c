/* The register tiles of the kinds, and their cache blocks. A kind that packs takes its blocks at the call, from the
 * dual LP: the second cache holds the packed columns, while the rows and the result stream past; see hbl_face. */
#include "exec/built_in/kinds.h"

#include "hbl/dual_tile.h"
#include "loopnest/arithmetic.h"
#include "tiler/kernel/kernel_choice.h"

#include <math.h>
#include <unistd.h>

/* The kinds that read in place hold nothing in a cache. Their blocks only limit the streams and the tables. */
enum {
    RUN_STEPS = 32,
    STREAMED_STEPS = 16, /* each reads a row in place, and more streams than this evict one another */
    DOT_STEPS = 512,
    ROWS_IN_A_BLOCK = 1024,
    ROWS_IN_A_BLOCK_OF_DOTS = 32,
    STREAMED_TILES = 64, /* along the columns */
    TRANSPOSED_ROWS = 64,
    TRANSPOSED_COLUMNS = 64
};

/* The limits of open blocks. More steps would need subtotals in f32, and would crowd a tile's rows out of the first
 * cache. */
enum { MAX_STEPS = 3 * ARITHMETIC_CONTRACTION_CHAIN / 2, MAX_RUNS = 128, MAX_ROWS = 3072, MAX_COLUMN_TILES = 128 };

enum {
    MIN_CACHE_BYTES = 256 << 10, /* which is also taken where the system gives none */
    MAX_CACHE_BYTES = 2 << 20,   /* a larger one is shared among cores */
    KEPT_ROW_BYTES = 3 << 20,    /* in the last cache, from one block of the columns to the next */
    MIN_ROWS = 256,              /* which repay packing the columns again */
    RESULT_WEIGHT = 2            /* its lines come in and go back */
};

static const double SLACK = 1.1; /* since cutting a bundle evenly only shortens a side */

built_in_blocks built_in_blocks_of(const built_in_kind *kind, const vector_unit *unit, int lanes)
{
    const int wide = unit->registers > 16;
    built_in_blocks b = {kind->rows[wide], kind->columns[wide], ROWS_IN_A_BLOCK, STREAMED_TILES, 1, 1};
    if (kind->packs_columns) {
        b.run_steps = MAX_STEPS;
        b.runs = MAX_RUNS;
        b.row_tiles = MAX_ROWS;
        b.column_tiles = MAX_COLUMN_TILES;
    } else if (kind->along_sum) {
        b.run_steps = (int64_t)DOT_STEPS * lanes;
        b.row_tiles = ROWS_IN_A_BLOCK_OF_DOTS;
        b.column_tiles = ROWS_IN_A_BLOCK_OF_DOTS / b.columns;
    } else if (!b.rows) {
        b.rows = lanes;
        b.row_tiles = TRANSPOSED_ROWS;
        b.column_tiles = TRANSPOSED_COLUMNS / lanes / b.columns;
    } else if (built_in_loop_count(kind, BUNDLE_SUM)) {
        b.run_steps = kind->batch_inside ? 2 * RUN_STEPS : b.rows > 1 ? RUN_STEPS : STREAMED_STEPS;
        b.row_tiles = (int64_t)ROWS_IN_A_BLOCK_OF_DOTS * (kind->batch_inside ? 4 : 1);
    }
    b.row_tiles = (int)b.row_tiles / b.rows;
    return b;
}

void built_in_fit_blocks(built_in_blocks *b, const built_in_kind *kind, int lanes, int element_bytes, double vectors,
                         int64_t run, double runs)
{
    const int64_t cache_bytes = min64(max64(sysconf(_SC_LEVEL2_CACHE_SIZE), MIN_CACHE_BYTES), MAX_CACHE_BYTES);
    const double width = b->columns * lanes, area = (double)cache_bytes / 2 / element_bytes;
    const hbl_face face = {area, .weight = {RESULT_WEIGHT, 1}, .min = {1, width},
                           .max = {fmin((double)run * fmin(runs, MAX_RUNS), MAX_STEPS),
                                   fmax(fmin(vectors * lanes, MAX_COLUMN_TILES * width), width)}};
    double sides[2];
    hbl_dual_face(&face, sides);

    /* Packing transposes whole squares, so a loop is cut at their edges. */
    const int64_t steps = min64(round_up((int64_t)(SLACK * sides[0]) + 1, lanes), MAX_STEPS);
    b->run_steps = run <= steps ? run : round_up(even_share(run, steps), lanes);
    b->runs = run <= steps ? even_share((int64_t)runs, min64(steps / run, MAX_RUNS)) : 1;

    const int64_t held = b->runs * b->run_steps;
    b->column_tiles = min64(max64((int64_t)(SLACK * area / (double)held / width), 1), b->column_tiles);

    /* Panels of rows that are used only once had better stay in the second cache. */
    const bool is_used_once = kind->packs_rows && vectors <= (double)(b->column_tiles * b->columns);
    const int64_t rows = (is_used_once ? cache_bytes / 4 : KEPT_ROW_BYTES) / (held * element_bytes);
    b->row_tiles = min64(max64(rows, MIN_ROWS) / b->rows, b->row_tiles);
}
