#include "opt/layout/panels.h"

#include "loopnest/draft.h"
#include "loopnest/integer_range.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"
#include "opt/layout/relay.h"
#include "opt/stages.h"
#include "tiler/kernel/kernel_plan.h"

#include <math.h>

enum { MIN_PAIRING_ROWS = 16, MIN_PAIRED_RUN = 128 };
enum { MIN_POINTS = 1 << 14 }; /* a smaller nest is interpreted */

/* Of a product that skips zeros, measured on ResNet-50 and MobileNet v2. */
enum {
    MIN_SKIPPING_VECTORS = 8, /* in its tile of one row, to hide the additions' latency */
    MAX_SKIPPING_VECTORS = 12,
    MIN_SKIPPING_ROWS = 32,  /* that repay fetching a block of its weights */
    MIN_SKIPPING_RUN = 48,   /* steps that repay adding to its results */
    MIN_SKIPPING_TILES = 192 /* rows times panels; with fewer, threads spend too long on marking the same rows */
};

/* A sum is taken to be negative half the time. Each rectified term that is added to it makes that rarer, and with two
 * of them, as late in a stage of a ResNet, under 30% of a rectifier's results may be 0. Skipping those gains nothing.
 */
enum { MAX_RECTIFIERS = 2, MAX_DEPTH = 6 };

typedef struct {
    bool is_rectified; /* it is max(x, 0), perhaps cut off above */
    int rectifiers;    /* that its terms have passed through since they were last sums */
    bool is_copy;      /* that another pass made for its layout */
} origin;

typedef struct {
    const bool *constant; /* by value id */
    const machine *machine;
    origin *origins; /* by value id */
} packer;

static bool reads_index(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    for (int o = 0; o < body.count; o++)
        if (body.operations[o].kind == EXPR_INDEX)
            return true;
    return false;
}

/* The largest constant that a sum reads along both its result's vectors and a summed loop; else 0. */
static int weights_of(const packer *p, const nest *n, int column)
{
    const loop_set kept = reference_loops(&n->references[0]);
    int best = 0;
    double most = 0;
    for (int r = 1; r < n->reference_count; r++) {
        const loop_set loops = reference_loops(&n->references[r]);
        if (p->constant[n->references[r].value->id] && (loops & LOOP_BIT(column)) && (loops & ~kept) &&
            relay_is_possible(n, r) && loops_extent(loops, n) > most) {
            best = r;
            most = loops_extent(loops, n);
        }
    }
    return best;
}

/* That of the usual register tile, unless another divides the columns. */
static int64_t panel_width(const packer *p, const nest *n, int64_t columns)
{
    const int64_t lanes = p->machine->vector.bytes / dtype_bytes(nest_lane_type(n));
    const int vectors[] = {p->machine->vector.registers > 16 ? 4 : 3, 3, 2, 1};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        if (columns % (vectors[k] * lanes) == 0)
            return vectors[k] * lanes;
    return vectors[0] * lanes;
}

static origin origin_of(const packer *p, const nest *n, const expr *e, int depth)
{
    if (e->kind == EXPR_READ)
        return p->origins[n->references[e->reference].value->id];
    if (depth == MAX_DEPTH || (e->kind != EXPR_ADD && e->kind != EXPR_MAX && e->kind != EXPR_MIN))
        return (origin){0};

    const origin terms[2] = {origin_of(p, n, e->operand[0], depth + 1), origin_of(p, n, e->operand[1], depth + 1)};
    const int side = e->operand[1]->kind == EXPR_NUMBER;
    const double limit = e->operand[side]->kind == EXPR_NUMBER ? e->operand[side]->number : NAN;
    const int rectifiers = terms[0].rectifiers + terms[1].rectifiers;
    if (e->kind == EXPR_MAX && limit == 0)
        return (origin){.is_rectified = true, .rectifiers = (int)min64(rectifiers, MAX_RECTIFIERS) + 1};
    return (origin){.is_rectified = e->kind == EXPR_MIN && limit > 0 && terms[!side].is_rectified,
                    .rectifiers = (int)min64(rectifiers, MAX_RECTIFIERS)};
}

/* The width of the panels with which a product of reference r and a rectified array skips zeros, or 0. */
static int64_t skipping_width(const packer *p, const nest *n, int r, int column)
{
    if (n->reference_count != 3 || n->reduce != REDUCE_SUM || n->body->kind != EXPR_MULTIPLY)
        return 0;
    const dtype type = nest_compute_type(n);
    const loop_set kept = reference_loops(&n->references[0]);
    const int other = 3 - r, run = relay_contiguous_loop(n, other);
    const double rows = loops_extent(kept & ~reference_loops(&n->references[r]), n);
    const origin *of = &p->origins[n->references[other].value->id];
    if (!of->is_rectified || of->rectifiers > MAX_RECTIFIERS || run < 0 || (kept & LOOP_BIT(run)) ||
        n->loops[run].extent < MIN_SKIPPING_RUN || n->references[r].value->array->type != type ||
        n->references[other].value->array->type != type || rows < MIN_SKIPPING_ROWS)
        return 0;

    const int64_t bytes = p->machine->vector.bytes, lanes = bytes / dtype_bytes(type);
    for (int64_t vectors = MIN_SKIPPING_VECTORS; vectors <= MAX_SKIPPING_VECTORS; vectors++)
        if (n->loops[column].extent % (vectors * lanes) == 0 &&
            rows * (double)n->loops[column].extent >= (double)(MIN_SKIPPING_TILES * vectors * lanes) &&
            4 * vectors * bytes * KERNEL_MARKED_STEPS <= 3 * p->machine->caches[0].bytes)
            return vectors * lanes;
    return 0;
}

/* The copy for a nest in a block goes before the block. */
static nest *with_copy(builder *b, const nest *n, int r, loop_set outer, int inner)
{
    const int depth = b->depth;
    b->depth = 0;
    nest *reader = relay_operand(b, n, r, outer, 1, &inner, "panels");
    b->depth = depth;
    return reader;
}

/* The nest on so many panels, from the column `first` on. Its new last loop runs across a panel. */
static nest *in_panels(builder *b, const nest *n, int r, int column, int64_t first, int64_t panels, int64_t width)
{
    nest *cut = nest_copy(b->arena, n);
    const int lane = cut->loop_count++;
    cut->loops[column].extent = panels;
    cut->loops[lane] = (loop){arena_format(b->arena, "%s_lane", n->loops[column].name), width};
    for (reference *each = cut->references; each < cut->references + cut->reference_count; each++)
        for (affine *f = each->subscripts; f != each->subscripts + each->value->array->rank; f++) {
            f->constant += first * f->coefficient[column];
            f->coefficient[lane] = f->coefficient[column];
            f->coefficient[column] *= width;
        }
    return with_copy(b, cut, r, reference_loops(&cut->references[0]), lane);
}

/* Only a copy is marked, since its array has no other value and belongs to no other program. */
static nest *marked(const packer *p, nest *reader, const nest *n, int r, bool meets_zeros)
{
    const value *before = n->references[r].value;
    if (reader->references[r].value != before || p->origins[before->id].is_copy) {
        array *copy = (array *)reader->references[r].value->array;
        copy->in_panels = true;
        copy->meets_zeros = meets_zeros;
    }
    return reader;
}

static nest *pack_columns(const packer *p, builder *b, const nest *n, int r, int column, int64_t width,
                          bool meets_zeros)
{
    const int64_t columns = n->loops[column].extent, rest = columns % width;
    nest *whole = marked(p, in_panels(b, n, r, column, 0, columns / width, width), n, r, meets_zeros);
    if (!rest)
        return whole;

    whole->references[0].value = builder_new_version(b, n->references[0].value);
    builder_add(b, statement_of_nest(whole));
    nest *last = marked(p, in_panels(b, n, r, column, columns - rest, 1, rest), n, r, false);
    last->base = whole->references[0].value;
    return last;
}

/* Short integers are multiplied in pairs along the sum, which a panel holds apart. With too few rows to repay putting
 * them together, the weights lie along the sum instead. Gives that loop, or -1. */
static int paired_run(const nest *n, int r)
{
    const loop_set kept = reference_loops(&n->references[0]), own = reference_loops(&n->references[r]);
    if (n->reference_count != 3 || nest_lane_type(n) != DTYPE_I32 || loops_extent(kept & ~own, n) >= MIN_PAIRING_ROWS ||
        dtype_bytes(n->references[1].value->array->type) > 2 || dtype_bytes(n->references[2].value->array->type) > 2)
        return -1;
    const int run = relay_contiguous_loop(n, 3 - r);
    const bool is_long = run >= 0 && n->loops[run].extent >= MIN_PAIRED_RUN && n->loops[run].extent % 2 == 0;
    return is_long && (own & ~kept & LOOP_BIT(run)) ? run : -1;
}

static nest *rewrite(builder *b, nest *n, void *context)
{
    const packer *p = context;
    const value *result = n->references[0].value;
    if (reference_loops(n->references) == all_loops(n))
        p->origins[result->id] = origin_of(p, n, n->body, 0);
    else if (n->reduce == REDUCE_MAX) /* the greatest of several is seldom negative */
        p->origins[result->id].rectifiers = MAX_RECTIFIERS;
    p->origins[result->id].is_copy = n->lays_out;
    if (p->constant[result->id] || nest_is_sparse(n) || result->array->symmetry || n->loop_count == NEST_MAX_LOOPS ||
        nest_box_points(n) <= MIN_POINTS || nest_box_points(n) >= NEST_MAX_MAGNITUDE || reads_index(b->arena, n))
        return n;
    const int column = relay_contiguous_loop(n, 0), r = column < 0 ? 0 : weights_of(p, n, column);
    if (!r)
        return n;

    bool is_batch = false; /* as the channels of a depthwise layer are */
    for (int other = 1; other < n->reference_count; other++)
        is_batch |= other != r && (reference_loops(&n->references[other]) & LOOP_BIT(column));
    const int64_t columns = n->loops[column].extent;
    const int64_t lanes = p->machine->vector.bytes / dtype_bytes(nest_lane_type(n));
    if (columns <= lanes) /* its vectors lie along the sum, or span groups */
        return n;
    if (is_batch)
        return marked(p, with_copy(b, n, r, 0, column), n, r, false);

    const int run = paired_run(n, r);
    if (run >= 0)
        return with_copy(b, n, r, reference_loops(&n->references[0]), run);

    const int64_t wide = skipping_width(p, n, r, column), width = wide ? wide : panel_width(p, n, columns);
    /* Small weights are as quick to read as they lie, and a group can then cut the columns where it likes. */
    const double bytes = loops_extent(reference_loops(&n->references[r]), n) * dtype_bytes(nest_compute_type(n));
    const bool is_small = !wide && bytes <= (double)p->machine->caches[0].bytes;
    if (columns <= width || is_small)
        return marked(p, with_copy(b, n, r, reference_loops(&n->references[0]), column), n, r, wide);
    return pack_columns(p, b, n, r, column, width, wide);
}

const program *panels_apply(arena *a, const program *p, const bool *constant, const machine *m)
{
    builder b = builder_start(a, p);
    builder_add_rewritten(&b, p->body, rewrite,
                          &(packer){stages_early_values(a, p, constant), m, ARENA_NEW(a, origin, p->value_count)});
    return b.program;
}
