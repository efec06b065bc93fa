#include "tiler/grid_model.h"

#include "base/integer.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/region.h"

#include <math.h>
#include <string.h>

static bool same_map(const reference *r, const reference *s)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (memcmp(r->subscripts[axis].coefficient, s->subscripts[axis].coefficient,
                   sizeof r->subscripts[axis].coefficient) != 0)
            return false;
    return true;
}

static double access_elements(const grid_access *x, const int64_t *tile)
{
    double elements = (double)count_tile_footprint(x->first, tile);
    for (int axis = 0; axis < x->first->value->array->rank; axis++) {
        double span = 1;
        if (!x->spread[axis])
            continue;
        FOR_EACH_LOOP (l, affine_loops(&x->first->subscripts[axis]))
            span += fabs((double)x->first->subscripts[axis].coefficient[l]) * (double)(tile[l] - 1);
        elements *= 1 + (fmin((double)x->spread[axis], 2 * span) / span);
    }
    return elements;
}

static grid_access access_of(const nest *n, int first)
{
    const reference *r = &n->references[first];
    grid_access x = {.first = r, .density = 1};
    int members[NEST_MAX_REFERENCES], count = 0;
    for (int s = first; s < n->reference_count; s++)
        if (n->references[s].value->array == r->value->array && same_map(r, &n->references[s]))
            members[count++] = s;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        interval offsets = {r->subscripts[axis].constant, r->subscripts[axis].constant};
        for (int k = 0; k < count; k++) {
            const int64_t offset = n->references[members[k]].subscripts[axis].constant;
            offsets = (interval){min64(offsets.low, offset), max64(offsets.high, offset)};
        }
        x.spread[axis] = offsets.high - offsets.low;
    }
    if (n->constraint_count) {
        int64_t box[NEST_MAX_LOOPS];
        for (int l = 0; l < n->loop_count; l++)
            box[l] = n->loops[l].extent;
        x.density = fmin((double)count_joint_footprint(n, members, count).high / access_elements(&x, box), 1);
    }
    return x;
}

static void add_reference(arena *a, grid_model *m, int place)
{
    const reference *r = &m->nest->references[place];
    const array *of = r->value->array;
    grid_operand *o = m->operands;
    while (o < m->operands + m->operand_count && o->array != of)
        o++;
    if (o == m->operands + m->operand_count) {
        *o = (grid_operand){.array = of,
                            .bytes = (double)count_array_footprint(m->nest, of).at_least * dtype_bytes(of->type)};
        m->operand_count++;
    }
    for (int k = 0; k < o->access_count; k++)
        if (same_map(o->accesses[k].first, r))
            return;
    *ARENA_PUSH(a, o->accesses, o->access_count) = access_of(m->nest, place);
}

static void find_owned_loops(grid_operand *o)
{
    for (int axis = 0; axis < o->array->rank; axis++) {
        const affine *subscript = &o->accesses[0].first->subscripts[axis];
        bool owned = __builtin_popcount(affine_loops(subscript)) == 1;
        for (const grid_access *x = o->accesses; x < o->accesses + o->access_count; x++)
            owned = owned && !x->spread[axis] && affine_equal(&x->first->subscripts[axis], subscript);
        o->owned |= owned ? affine_loops(subscript) : 0;
    }
}

/* A loop with a halo stays in blocks: dealt out, each of its values would need the whole halo. */
static loop_set cyclic_loops(const grid_model *m)
{
    loop_set cyclic = 0;
    for (int c = 0; c < m->nest->constraint_count; c++)
        cyclic |= affine_loops(&m->nest->constraints[c]);
    for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++)
        for (const grid_access *x = o->accesses; x < o->accesses + o->access_count; x++)
            for (int axis = 0; axis < o->array->rank; axis++) {
                const loop_set loops = affine_loops(&x->first->subscripts[axis]);
                cyclic &= x->spread[axis] || __builtin_popcount(loops) > 1 ? ~loops : ~(loop_set)0;
            }
    return cyclic;
}

grid_model grid_model_of(arena *a, const nest *n, int64_t ranks)
{
    grid_model m = {.nest = n, .ranks = ranks, .operands = ARENA_NEW(a, grid_operand, n->reference_count)};
    for (int r = 0; r < n->reference_count; r++)
        add_reference(a, &m, r);
    for (grid_operand *o = m.operands; o < m.operands + m.operand_count; o++) {
        find_owned_loops(o);
        m.share_bytes += o->bytes / (double)ranks;
    }
    m.cyclic = cyclic_loops(&m);
    return m;
}

void grid_model_tile(const grid_model *m, const int64_t *parts, int64_t *tile)
{
    for (int l = 0; l < m->nest->loop_count; l++)
        tile[l] = ceil_div(m->nest->loops[l].extent, parts[l]);
}

static double operand_touched(const grid_operand *o, const int64_t *tile)
{
    double elements = 0;
    for (const grid_access *x = o->accesses; x < o->accesses + o->access_count; x++)
        elements += access_elements(x, tile) * x->density;
    return fmin(elements * dtype_bytes(o->array->type), o->bytes);
}

double grid_model_touched(const grid_model *m, const int64_t *tile)
{
    double bytes = 0;
    for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++)
        bytes += operand_touched(o, tile);
    return bytes;
}

/* With these loops outermost, an operand needs room for one pass of as many of them as it owns in a row. That comes on
 * top of the rank's own part of it, unless it is held whole, when that part is among what is held. */
static double memory_in_order(const grid_model *m, const int64_t *tile, const int *order, int count)
{
    double bytes = 0;
    for (const grid_operand *o = m->operands; o < m->operands + m->operand_count; o++) {
        int64_t panel[NEST_MAX_LOOPS];
        memcpy(panel, tile, sizeof *tile * (size_t)m->nest->loop_count);
        for (int k = 0; k < count && (o->owned & LOOP_BIT(order[k])); k++)
            panel[order[k]] = 1;
        const double own = o->bytes / (double)m->ranks;
        bytes += fmin(fmax(operand_touched(o, tile), own), own + operand_touched(o, panel));
    }
    return bytes;
}

double grid_model_one_pass_memory(const grid_model *m, const int64_t *tile)
{
    int order[NEST_MAX_LOOPS] = {0};
    double least = memory_in_order(m, tile, order, 0);
    for (int count = 0; count < m->nest->loop_count; count++) {
        int best = -1;
        for (order[count] = 0; order[count] < m->nest->loop_count; order[count]++) {
            const double bytes = memory_in_order(m, tile, order, count + 1);
            best = bytes < least ? order[count] : best;
            least = fmin(least, bytes);
        }
        if (best < 0)
            break;
        order[count] = best;
    }
    return least;
}
