#include "hbl/loops/offsets.h"

#include <isl/point.h>
#include <isl/space.h>
#include <string.h>

enum { MAX_OFFSETS = 343 }; /* a box of radius 3 in three dimensions */
enum { MAX_NARROW_SPAN = 6 };

offset offset_sum(offset x, int64_t factor, offset y)
{
    for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
        x.at[axis] += factor * y.at[axis];
    return x;
}

bool offset_equal(offset x, offset y)
{
    return memcmp(&x, &y, sizeof x) == 0;
}

/* Takes the space of a set. */
static isl_map *translation(isl_space *space, int64_t factor, offset by)
{
    isl_ctx *isl = isl_space_get_ctx(space);
    isl_multi_aff *f = isl_multi_aff_identity_on_domain_space(space);
    for (int axis = 0; axis < isl_multi_aff_size(f); axis++) {
        isl_aff *own = isl_multi_aff_get_at(f, axis);
        f = isl_multi_aff_set_at(f, axis,
                                 isl_aff_add_constant_val(own, isl_val_int_from_si(isl, factor * by.at[axis])));
    }
    return isl_map_from_multi_aff(f);
}

isl_set *offset_moved(isl_set *set, int64_t factor, offset by)
{
    return set ? isl_set_apply(set, translation(isl_set_get_space(set), factor, by)) : NULL;
}

static isl_map *without_names(isl_map *map)
{
    return isl_map_reset_tuple_id(isl_map_reset_tuple_id(map, isl_dim_in), isl_dim_out);
}

bool offsets_are_few(arena *a, isl_map *relation)
{
    return isl_map_dim(relation, isl_dim_in) == isl_map_dim(relation, isl_dim_out) &&
           set_count_at_most(a, isl_map_deltas(without_names(isl_map_copy(relation)))) <= MAX_OFFSETS;
}

typedef struct {
    arena *arena;
    const flow_node *source;
    isl_map *relation;
    offset_reads found;
} collector;

static isl_stat add_offset(isl_point *point, void *context)
{
    collector *c = context;
    offset by = {0};
    bool fits = true;
    for (int axis = 0; axis < isl_map_dim(c->relation, isl_dim_in); axis++)
        fits = fits && whole_number_of(isl_point_get_coordinate_val(point, isl_dim_set, axis), &by.at[axis]);
    isl_space *space = isl_point_get_space(point);
    isl_point_free(point);
    if (!space || !fits) {
        isl_space_free(space);
        return isl_stat_error;
    }

    isl_set *readers = isl_map_domain(isl_map_intersect(isl_map_copy(c->relation), translation(space, 1, by)));
    for (offset_read *r = c->found.items; r != c->found.items + c->found.count; r++)
        if (r->source == c->source && offset_equal(r->by, by)) {
            r->readers = isl_set_coalesce(isl_set_union(r->readers, readers));
            return isl_stat_ok;
        }
    *ARENA_PUSH(c->arena, c->found.items, c->found.count) = (offset_read){c->source, by, readers};
    return isl_stat_ok;
}

/* Whether on some axis the offsets span more than the readers do, as those of a small product do. All its points would
 * be on the edge. */
static bool spans_an_axis(isl_map *relation, isl_set *differences)
{
    isl_set *readers = isl_map_domain(isl_map_copy(relation));
    bool spans = false;
    for (int axis = 0; !spans && axis < isl_set_dim(differences, isl_dim_set); axis++) {
        const affine own = affine_of_loop(axis);
        interval offsets, places;
        spans = set_range(differences, &own, &offsets) && offsets.high - offsets.low > MAX_NARROW_SPAN &&
                set_range(readers, &own, &places) && offsets.high - offsets.low > places.high - places.low;
    }
    isl_set_free(readers);
    return spans;
}

/* Where an outer loop goes on, the offsets are others, so each convex part is judged alone. */
static isl_stat add_part(isl_basic_map *part, void *context)
{
    collector *c = context;
    c->relation = without_names(isl_map_from_basic_map(part));
    if (offsets_are_few(c->arena, c->relation)) {
        isl_set *differences = isl_map_deltas(isl_map_copy(c->relation));
        if (!spans_an_axis(c->relation, differences))
            isl_set_foreach_point(differences, add_offset, c);
        isl_set_free(differences);
    }
    isl_map_free(c->relation);
    return isl_stat_ok;
}

static bool is_beside(const flow_node *source, const flow_node *n)
{
    return flow_computes(source) && flow_share_loop(source, n);
}

offset_reads offsets_of(const word_classes *c, const flow_node *n)
{
    arena *a = c->flow->arena;
    collector all = {.arena = a};
    if (!flow_computes(n) || n->said->depth == 0 || isl_set_dim(n->words, isl_dim_set) > OFFSET_MAX_AXES)
        return all.found;

    for (int read = 0; read < n->said->read_count; read++) {
        isl_union_map *sources = flow_sources(n, read);
        const flow_pieces pieces = flow_pieces_of(a, sources);
        for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
            all.source = p->node;
            if (is_beside(p->node, n))
                isl_map_foreach_basic_map(p->map, add_part, &all);
        }
        flow_pieces_release(pieces);
        isl_union_map_free(sources);
    }

    const double words = all.found.count ? set_size(a, n->words) : 0;
    offset_reads common = {0, all.found.items};
    for (const offset_read *r = all.found.items; r != all.found.items + all.found.count; r++)
        if (4 * set_size(a, r->readers) >= words)
            common.items[common.count++] = *r;
        else
            isl_set_free(r->readers);
    return common;
}

void offsets_release(offset_reads reads)
{
    for (int k = 0; k < reads.count; k++)
        isl_set_free(reads.items[k].readers);
}
