#include "base/integer.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/region.h"
#include "tiler/grid_model.h"
#include "tiler/search.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_RANKS_LISTED = 256 };

/* Loop l takes the values start + step * l. */
static void substitute(affine *f, int l, int64_t start, int64_t step)
{
    f->constant += f->coefficient[l] * start;
    f->coefficient[l] *= step;
}

static void substitute_in_subscripts(nest *n, int l, int64_t start, int64_t step)
{
    for (reference *r = n->references; r < n->references + n->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++)
            substitute(&r->subscripts[axis], l, start, step);
}

static nest *nest_of_rank(arena *a, const nest *n, const rank_grid *g, int64_t rank)
{
    nest *own = nest_copy(a, n);
    for (int l = 0; l < n->loop_count; rank /= g->parts[l++]) {
        const int64_t place = rank % g->parts[l], extent = n->loops[l].extent;
        const int64_t fewest = extent / g->parts[l], longer = extent % g->parts[l];
        const bool cyclic = g->cyclic & LOOP_BIT(l);
        const int64_t start = cyclic ? place : (place * fewest) + min64(place, longer), step = cyclic ? g->parts[l] : 1;
        own->loops[l].extent = fewest + (place < longer);
        substitute_in_subscripts(own, l, start, step);
        for (int c = 0; c < n->constraint_count; c++)
            substitute(&own->constraints[c], l, start, step);
        for (int e = 0; e < n->exclusion_count; e++)
            substitute(&own->exclusions[e], l, start, step);
    }
    return own;
}

/* A nest that holds a shifted copy of each rank's: the largest part, without padding or exclusions, and with each
 * constraint as loose as any rank has it. */
static nest *widest_nest(arena *a, const nest *n, const rank_grid *g)
{
    nest *wide = nest_of_rank(a, n, g, 0);
    wide->exclusion_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        for (int l = 0; l < n->loop_count; l++) {
            const int64_t last =
                g->cyclic & LOOP_BIT(l) ? g->parts[l] - 1 : n->loops[l].extent - (n->loops[l].extent / g->parts[l]);
            wide->constraints[c].constant += max64(n->constraints[c].coefficient[l], 0) * last;
        }
    return wide;
}

static bool is_access(const reference *r, const grid_access *x)
{
    if (r->value->array != x->first->value->array)
        return false;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (memcmp(r->subscripts[axis].coefficient, x->first->subscripts[axis].coefficient,
                   sizeof r->subscripts[axis].coefficient) != 0)
            return false;
    return true;
}

/* Gives the access an array of its own that just holds it, since on another rank it may miss the padding and the
 * array's other accesses. */
static const array *separate_access(arena *a, const nest *n, nest *wide, const grid_access *x)
{
    array *own = ARENA_COPY(a, x->first->value->array, 1);
    int64_t *shape = ARENA_NEW(a, int64_t, own->rank);
    value *v = ARENA_NEW(a, value, 1);
    v->array = own;
    own->shape = shape;
    own->padded = false;
    for (int axis = 0; axis < own->rank; axis++) {
        interval all = {INT64_MAX, INT64_MIN};
        for (int r = 0; r < n->reference_count; r++)
            if (is_access(&n->references[r], x)) {
                const interval range = affine_range(&wide->references[r].subscripts[axis], wide);
                all = (interval){min64(all.low, range.low), max64(all.high, range.high)};
            }
        shape[axis] = interval_length(all);
        for (int r = 0; r < n->reference_count; r++)
            if (is_access(&n->references[r], x)) {
                wide->references[r].subscripts[axis].constant -= all.low;
                wide->references[r].value = v;
            }
    }
    return own;
}

static int64_t footprint_bytes(const nest *n, const array *of)
{
    return saturating_mul(count_array_footprint(n, of).high, dtype_bytes(of->type));
}

static int64_t widest_footprints(arena *a, const grid_model *m, nest *wide)
{
    int64_t bytes = 0;
    for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++) {
        int64_t own = 0;
        for (int k = 0; k < o->access_count; k++)
            own = saturating_add(own, footprint_bytes(wide, separate_access(a, m->nest, wide, &o->accesses[k])));
        bytes = saturating_add(bytes, min64(own, footprint_bytes(m->nest, o->array)));
    }
    return bytes;
}

static bool ranks_differ(const grid_model *m)
{
    bool differ = m->nest->constraint_count > 0 || m->nest->exclusion_count > 0;
    for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++)
        differ = differ || o->array->padded || o->access_count > 1;
    return differ;
}

static int64_t largest_footprints(const grid_model *m, const rank_grid *g)
{
    int64_t most = 0;
    for (int64_t rank = 0; rank < grid_ranks(m->nest, g); rank++) {
        arena scratch = {0};
        const nest *own = nest_of_rank(&scratch, m->nest, g, rank);
        int64_t bytes = 0;
        for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++)
            bytes = saturating_add(bytes, footprint_bytes(own, o->array));
        most = max64(most, bytes);
        arena_free(&scratch);
    }
    return most;
}

/* The rank keeps its part of the arrays, and tiles its nest for the rest of its memory. */
static bool traffic_in_passes(arena *a, const grid_model *m, const nest *wide, int64_t memory_bytes, int64_t *bytes,
                              hbltile_diag *diag)
{
    const int64_t own = (int64_t)fmin(ceil(m->share_bytes), 0x1p62), room = memory_bytes - own;
    schedule best;
    traffic moved;
    if (room <= 0 || !search_schedule(a, wide, NULL, 1, &room, &best, &moved, diag))
        return DIAG_FAIL(diag, HBLTILE_INVALID, m->nest->at,
                         "--memory is too small for '%s': on %" PRId64 " ranks, each one's part of the arrays takes "
                         "%" PRId64 " bytes, and it needs room to work too",
                         m->nest->name, m->ranks, own);
    *bytes = moved.total_bytes;
    return true;
}

bool grid_traffic(arena *a, const nest *n, const grid_request *request, const rank_grid *g, int64_t *bytes,
                  hbltile_diag *diag)
{
    const grid_model m = grid_model_of(a, n, request->ranks);
    nest *wide = widest_nest(a, n, g);
    int64_t touched = widest_footprints(a, &m, wide), tile[NEST_MAX_LOOPS];
    grid_model_tile(&m, g->parts, tile);
    if (request->memory_bytes && grid_model_one_pass_memory(&m, tile) > (double)request->memory_bytes)
        return traffic_in_passes(a, &m, wide, request->memory_bytes, bytes, diag);
    if (ranks_differ(&m) && grid_ranks(n, g) <= MAX_RANKS_LISTED)
        touched = min64(touched, largest_footprints(&m, g));
    *bytes = touched == INT64_MAX ? touched : max64(touched - (int64_t)m.share_bytes, 0);
    return true;
}
