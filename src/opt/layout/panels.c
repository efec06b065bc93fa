#include "opt/layout/panels.h"

#include "loopnest/support.h"
#include "loopnest/tape.h"
#include "opt/layout/relay.h"
#include "opt/stages.h"

enum { MIN_POINTS = 1 << 14 }; /* a smaller nest is interpreted */

typedef struct {
    const bool *constant; /* by value id */
    const machine *machine;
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
    const int64_t lanes = p->machine->vector.bytes / dtype_bytes(nest_compute_type(n));
    const int vectors[] = {p->machine->vector.registers / 8, 3, 2, 1};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        if (columns % (vectors[k] * lanes) == 0)
            return vectors[k] * lanes;
    return vectors[0] * lanes;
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

static nest *pack_columns(builder *b, const nest *n, int r, int column, int64_t width)
{
    const int64_t columns = n->loops[column].extent, rest = columns % width;
    nest *whole = in_panels(b, n, r, column, 0, columns / width, width);
    if (!rest)
        return whole;

    whole->references[0].value = builder_new_version(b, n->references[0].value);
    builder_add(b, statement_of_nest(whole));
    nest *last = in_panels(b, n, r, column, columns - rest, 1, rest);
    last->base = whole->references[0].value;
    return last;
}

static nest *rewrite(builder *b, nest *n, void *context)
{
    const packer *p = context;
    const value *result = n->references[0].value;
    if (p->constant[result->id] || nest_is_sparse(n) || result->array->symmetry || n->loop_count == NEST_MAX_LOOPS ||
        nest_box_points(n) <= MIN_POINTS || nest_box_points(n) >= NEST_MAX_MAGNITUDE || reads_index(b->arena, n))
        return n;
    const int column = relay_contiguous_loop(n, 0), r = column < 0 ? 0 : weights_of(p, n, column);
    if (!r)
        return n;

    bool is_batch = false; /* as the channels of a depthwise layer are */
    for (int other = 1; other < n->reference_count; other++)
        is_batch |= other != r && (reference_loops(&n->references[other]) & LOOP_BIT(column));
    const int64_t columns = n->loops[column].extent, width = panel_width(p, n, columns);
    const int64_t lanes = p->machine->vector.bytes / dtype_bytes(nest_compute_type(n));
    if (columns <= lanes) /* its vectors lie along the sum, or span groups */
        return n;
    if (is_batch || columns <= width)
        return with_copy(b, n, r, is_batch ? 0 : reference_loops(&n->references[0]), column);
    return pack_columns(b, n, r, column, width);
}

const program *panels_apply(arena *a, const program *p, const bool *constant, const machine *m)
{
    builder b = builder_start(a, p);
    builder_add_rewritten(&b, p->body, rewrite, &(packer){stages_early_values(a, p, constant), m});
    return b.program;
}
