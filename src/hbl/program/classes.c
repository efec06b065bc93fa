#include "hbl/program/classes.h"

#include "base/integer.h"

#include <limits.h>

enum { UNSEEN, UNDER_WAY, DONE };

static bool is_constant(const flow_node *n)
{
    for (int read = 0; read < n->said->read_count; read++)
        if (isl_union_map_is_empty(n->reads[read]) == isl_bool_false)
            return false;
    return flow_computes(n);
}

/* Takes the map, and leaves out the words that it relates to more than one. */
static isl_union_map *single_valued_part(isl_union_map *map)
{
    if (isl_union_map_is_single_valued(map) == isl_bool_true)
        return map;
    isl_union_map *apart = isl_union_map_range_product(isl_union_map_copy(map), isl_union_map_copy(map));
    isl_union_set *same = isl_union_map_wrap(isl_union_set_identity(isl_union_map_range(isl_union_map_copy(map))));
    return isl_union_map_subtract_domain(map, isl_union_map_domain(isl_union_map_subtract_range(apart, same)));
}

static void find_updates(word_classes *c, const flow_node *n)
{
    isl_union_map *sources = flow_sources(n, 0);
    const flow_pieces pieces = flow_pieces_of(c->flow->arena, sources);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
        node_classes *earlier = &c->of[p->node->number];
        if (flow_computes(p->node) && !is_constant(p->node))
            earlier->updates = isl_union_map_add_map(earlier->updates, isl_map_reverse(isl_map_copy(p->map)));
    }
    flow_pieces_release(pieces);
    isl_union_map_free(sources);
}

static int family_of(word_classes *c, int node)
{
    while (c->of[node].family != node)
        node = c->of[node].family = c->of[c->of[node].family].family;
    return node;
}

static void find_links(word_classes *c, const flow_node *n)
{
    node_classes *own = &c->of[n->number];
    own->updates = single_valued_part(own->updates);
    if (n->kept)
        own->updates = isl_union_map_subtract_domain(own->updates, isl_union_set_from_set(isl_set_copy(n->kept)));
    own->links = isl_union_map_copy(own->updates);
    if (isl_union_map_is_empty(own->links) == isl_bool_true)
        return;

    for (int k = 0; k < n->reader_count; k++) {
        const flow_node *reader = n->readers[k];
        for (int read = flow_first_operand(reader); read < reader->said->read_count; read++)
            own->links =
                isl_union_map_subtract_domain(own->links, isl_union_map_range(isl_union_map_copy(reader->reads[read])));
    }
    own->links = isl_union_map_coalesce(own->links);

    const flow_pieces pieces = flow_pieces_of(c->flow->arena, own->links);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
        c->of[p->node->number].is_linked = true;
        c->of[family_of(c, p->node->number)].family = family_of(c, n->number);
    }
    flow_pieces_release(pieces);
}

static void find_families(word_classes *c)
{
    const dataflow *flow = c->flow;
    for (const flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++)
        if (flow_computes(n) && n->said->updates)
            find_updates(c, n);
    for (const flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++)
        find_links(c, n);

    for (const flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++) {
        node_classes *head = &c->of[c->of[n->number].family = family_of(c, n->number)];
        const bool is_alone =
            !c->of[n->number].is_linked && isl_union_map_is_empty(c->of[n->number].links) == isl_bool_true;
        head->sum_bytes = (int)min64(head->sum_bytes, max64(n->said->bytes, is_alone ? n->said->sum_bytes : 0));
        head->is_unsure |= n->said->updates && n->has_unknown_start;
    }
}

/* How well a read serves as the parent of the statement's words: 0 if not at all. The word that it continues comes
 * first, so that a way through images never crosses a sum. Next is one that no two of its words share, and among those
 * the latest. */
static int64_t parent_rank(const word_classes *c, const flow_node *n, int read)
{
    if (n->said->updates && c->of[n->number].is_linked)
        return read == 0;

    const flow_pieces pieces = flow_pieces_of(c->flow->arena, n->reads[read]);
    int64_t rank = 0;
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++)
        rank = is_constant(p->node) ? rank : p->node->number + 1;
    flow_pieces_release(pieces);

    if (rank && isl_union_map_is_injective(n->reads[read]) == isl_bool_true)
        rank += INT_MAX;
    return rank;
}

static void find_roots(word_classes *c, flow_node *n);

/* False if the parents depend on this statement's own words. */
static bool find_parents_roots(word_classes *c, const flow_node *n, int read)
{
    const flow_pieces pieces = flow_pieces_of(c->flow->arena, n->reads[read]);
    bool found = true;
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++)
        found = found && p->node->visit != UNDER_WAY;
    for (const flow_piece *p = pieces.items; found && p != pieces.items + pieces.count; p++)
        find_roots(c, p->node);
    flow_pieces_release(pieces);
    return found;
}

static void find_roots(word_classes *c, flow_node *n)
{
    node_classes *own = &c->of[n->number];
    if (n->visit != UNSEEN || !n->words || n->said->kind == ACCESS_COPIES)
        return;
    n->visit = UNDER_WAY;

    const bool is_elementwise = flow_computes(n) && isl_map_is_injective(n->made) == isl_bool_true;
    int parent = -1;
    int64_t best = 0;
    for (int read = 0; is_elementwise && read < n->said->read_count; read++) {
        const int64_t rank = parent_rank(c, n, read);
        parent = rank > best ? read : parent;
        best = max64(best, rank);
    }

    own->image_bytes = n->said->bytes;
    own->is_image = is_elementwise && (parent < 0 || find_parents_roots(c, n, parent));
    if (!own->is_image)
        own->roots = isl_union_map_from_map(isl_set_identity(isl_set_copy(n->words)));
    else if (parent < 0)
        own->roots = isl_union_map_empty_ctx(c->flow->isl);
    else
        own->roots = classes_roots(c, flow_sources(n, parent), &own->image_bytes);
    n->visit = DONE;
}

word_classes classes_find(dataflow *flow)
{
    word_classes c = {flow, ARENA_NEW(flow->arena, node_classes, flow->count)};
    for (int k = 0; k < flow->count; k++) {
        c.of[k] = (node_classes){.updates = isl_union_map_empty_ctx(flow->isl), .family = k, .sum_bytes = INT_MAX};
        flow->nodes[k].visit = UNSEEN;
    }
    find_families(&c);
    for (int k = 0; k < flow->count && !flow_failed(flow); k++)
        find_roots(&c, &flow->nodes[k]);
    return c;
}

void classes_release(word_classes *c)
{
    for (int k = 0; k < c->flow->count; k++) {
        isl_union_map_free(c->of[k].roots);
        isl_union_map_free(c->of[k].updates);
        isl_union_map_free(c->of[k].links);
    }
}

isl_union_map *classes_roots(const word_classes *c, isl_union_map *to_words, int *bytes)
{
    const flow_pieces pieces = flow_pieces_of(c->flow->arena, to_words);
    isl_union_map_free(to_words);
    isl_union_map *roots = isl_union_map_empty_ctx(c->flow->isl);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
        const node_classes *source = &c->of[p->node->number];
        isl_union_map *own = isl_union_map_from_map(p->map);
        if (source->is_image)
            own = isl_union_map_apply_range(own, isl_union_map_copy(source->roots));
        roots = isl_union_map_union(roots, own);
        *bytes = (int)min64(*bytes, source->image_bytes);
    }
    return isl_union_map_coalesce(roots);
}

isl_set *classes_complete_words(const word_classes *c, const flow_node *n)
{
    isl_union_set *linked = isl_union_map_domain(isl_union_map_copy(c->of[n->number].links));
    isl_set *own = isl_union_set_extract_set(linked, isl_set_get_space(n->words));
    isl_union_set_free(linked);
    return isl_set_coalesce(isl_set_subtract(isl_set_copy(n->words), own));
}

int classes_least_bytes(const word_classes *c, const flow_node *n)
{
    return (int)min64(n->said->bytes, c->of[c->of[n->number].family].sum_bytes);
}

/* Karr's method: affine hulls can grow only so often, so the closure of the links is reached in a few rounds. */
isl_union_map *classes_later_updates(const word_classes *c, const flow_node *n)
{
    isl_union_map *reached = isl_union_map_affine_hull(isl_union_map_copy(c->of[n->number].links));
    for (bool grows = true; grows;) {
        const flow_pieces pieces = flow_pieces_of(c->flow->arena, reached);
        isl_union_map *more = isl_union_map_copy(reached);
        for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++)
            more =
                isl_union_map_union(more, isl_union_map_apply_range(isl_union_map_from_map(p->map),
                                                                    isl_union_map_copy(c->of[p->node->number].links)));
        more = isl_union_map_remove_divs(isl_union_map_affine_hull(more));
        grows = isl_union_map_is_subset(more, reached) == isl_bool_false;
        isl_union_map_free(reached);
        reached = more;
    }
    return reached;
}
