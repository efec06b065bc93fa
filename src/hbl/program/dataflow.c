#include "hbl/program/dataflow.h"

#include "base/integer.h"

#include <isl/flow.h>
#include <isl/id.h>
#include <isl/space.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { UNSEEN, UNDER_WAY, RESOLVED };
enum { MAX_FAILURES = 4, MAX_COVERS_TRIED = 2 };

bool flow_failed(const dataflow *flow)
{
    return isl_ctx_last_error(flow->isl) != isl_error_none;
}

bool flow_has_work_left(const dataflow *flow)
{
    return flow->failures < MAX_FAILURES;
}

void flow_allow_work(dataflow *flow, unsigned long operations)
{
    flow->failures += flow_failed(flow);
    isl_ctx_reset_error(flow->isl);
    isl_ctx_reset_operations(flow->isl);
    isl_ctx_set_max_operations(flow->isl, operations);
}

long double set_count_at_least(arena *a, isl_set *set)
{
    return set_count(a, set).at_least;
}

long double set_count_at_most(arena *a, isl_set *set)
{
    const int64_t most = set_count(a, set).high;
    return most < INT64_MAX ? (long double)most : INFINITY;
}

static flow_node *node_of_range(isl_map *map)
{
    isl_id *id = isl_map_get_tuple_id(map, isl_dim_out);
    flow_node *n = isl_id_get_user(id);
    isl_id_free(id);
    return n;
}

static int by_number(const void *left, const void *right)
{
    return ((const flow_piece *)left)->node->number - ((const flow_piece *)right)->node->number;
}

flow_pieces flow_pieces_of(arena *a, isl_union_map *to_words)
{
    isl_map_list *maps = isl_union_map_get_map_list(to_words);
    flow_pieces pieces = {0};
    for (int k = 0; k < isl_map_list_size(maps); k++) {
        isl_map *map = isl_map_list_get_at(maps, k);
        if (isl_map_is_empty(map) == isl_bool_false)
            *ARENA_PUSH(a, pieces.items, pieces.count) = (flow_piece){node_of_range(map), map};
        else
            isl_map_free(map);
    }
    isl_map_list_free(maps);
    if (pieces.count)
        qsort(pieces.items, (size_t)pieces.count, sizeof *pieces.items, by_number);
    return pieces;
}

void flow_pieces_release(flow_pieces pieces)
{
    for (int k = 0; k < pieces.count; k++)
        isl_map_free(pieces.items[k].map);
}

isl_union_map *flow_sources(const flow_node *n, int read)
{
    return isl_union_map_apply_domain(isl_union_map_copy(n->reads[read]),
                                      isl_union_map_from_map(isl_map_copy(n->made)));
}

int flow_loops_of(arena *a, const flow_node *n, isl_set *points, loop *loops)
{
    const int count = isl_set_dim(points, isl_dim_set);
    if (count < 0 || count > NEST_MAX_LOOPS)
        return 0;
    for (int l = 0; l < count; l++) {
        const affine own = affine_of_loop(l);
        interval range;
        if (!set_range(points, &own, &range))
            return 0;
        loops[l] = (loop){arena_format(a, "%s", n->said->names[l]), range.high - range.low + 1};
    }
    return count;
}

long double flow_kept_bytes(arena *a, const flow_node *n)
{
    return n->kept ? n->said->bytes * set_count_at_most(a, isl_set_copy(n->kept)) : 0;
}

static isl_map *access_map(const dataflow *flow, const flow_node *n, const char *map)
{
    return isl_map_intersect_domain(isl_map_read_from_str(flow->isl, map), isl_set_copy(n->domain));
}

/* Takes a map from counters to elements, and gives the one from words, which are the two together. */
static isl_map *by_word(isl_map *elements)
{
    return isl_map_flatten_domain(isl_map_range_map(elements));
}

static isl_set *hull_of_range(isl_map *map)
{
    return isl_set_from_basic_set(isl_set_plain_unshifted_simple_hull(isl_map_range(isl_map_copy(map))));
}

/* Where each iteration is a pass of its own, as in C, it names its word. */
static void read_statement(const dataflow *flow, flow_node *n)
{
    const access_statement *s = n->said;
    n->domain = isl_set_read_from_str(flow->isl, s->domain);
    n->reads = ARENA_NEW(flow->arena, isl_union_map *, s->read_count);
    if (!s->write.map)
        return;

    isl_map *write = access_map(flow, n, s->write.map);
    n->domain = isl_set_intersect(n->domain, isl_map_domain(isl_map_copy(write)));
    const int own_loops = isl_set_dim(n->domain, isl_dim_set) - s->depth;
    n->made = isl_set_identity(isl_set_copy(n->domain));
    if (own_loops > 0 || s->clears) {
        n->made = isl_map_project_out(n->made, isl_dim_out, s->depth, own_loops);
        n->made = isl_map_flat_range_product(n->made, isl_map_copy(write));
        write = by_word(isl_map_project_out(write, isl_dim_in, s->depth, own_loops));
    }
    if (s->clears)
        write = isl_map_coalesce(isl_map_union(write, by_word(isl_map_read_from_str(flow->isl, s->clears))));

    isl_id *name = isl_id_alloc(flow->isl, arena_format(flow->arena, "w%d", n->number), n);
    n->made = isl_map_set_tuple_id(n->made, isl_dim_out, isl_id_copy(name));
    n->writes = isl_map_set_tuple_id(write, isl_dim_in, name);
    n->words = isl_set_coalesce(isl_map_range(isl_map_copy(n->made)));
    n->reached = hull_of_range(n->writes);
}

static int common_depth(const access_statement *s, const access_statement *t)
{
    int common = 0;
    while (common < s->depth && common < t->depth && s->loops[common] == t->loops[common])
        common++;
    return common;
}

/* isl's measure: twice the loops around both, and one more if the first comes earlier in a pass. */
static int shared_level(void *first, void *second)
{
    const access_statement *s = ((const flow_node *)first)->said, *t = ((const flow_node *)second)->said;
    return (2 * common_depth(s, t)) + (s->order < t->order);
}

typedef struct {
    int count;
    flow_node **nodes;
} node_list;

typedef struct {
    isl_union_map *words;
    bool unknown;
} found_sources;

static isl_stat take_dependence(isl_map *dependence, int must, void *writer, void *context)
{
    found_sources *found = context;
    const flow_node *source = writer;
    if (!must) {
        found->unknown |= isl_map_is_empty(dependence) != isl_bool_true;
        isl_map_free(dependence);
        return isl_stat_ok;
    }
    if (source->said->clears)
        dependence = isl_map_intersect_domain(dependence, isl_set_copy(source->words));
    found->words = isl_union_map_add_map(found->words, isl_map_coalesce(isl_map_reverse(dependence)));
    return isl_stat_ok;
}

/* Whether each pass of the writer's loops sets all the elements that it goes on to read. */
static bool covers(const flow_node *writer, const flow_node *reader, isl_map *elements)
{
    const access_statement *s = writer->said;
    if (s->kind == ACCESS_MAY_WRITE || s->clears || s->order >= reader->said->order ||
        common_depth(s, reader->said) < s->depth || isl_set_dim(writer->domain, isl_dim_set) != s->depth)
        return false;
    const int inner = isl_map_dim(elements, isl_dim_in) - s->depth;
    isl_map *read = isl_map_project_out(isl_map_copy(elements), isl_dim_in, s->depth, inner);
    isl_map *written = isl_map_reset_tuple_id(isl_map_copy(writer->writes), isl_dim_in);
    const bool does = isl_map_is_subset(read, written) == isl_bool_true;
    isl_map_free(read);
    isl_map_free(written);
    return does;
}

/* isl's time grows with the square of the writers. So it is not told of those of other elements, nor of those whose
 * words one that covers the read has replaced. */
static node_list possible_sources(const dataflow *flow, const flow_node *n, isl_map *elements, node_list all)
{
    if (all.count <= 2)
        return all;
    node_list near = {0}, left = {0};
    isl_set *own = hull_of_range(elements);
    for (int k = 0; k < all.count; k++)
        if (isl_set_is_disjoint(own, all.nodes[k]->reached) != isl_bool_true)
            *ARENA_PUSH(flow->arena, near.nodes, near.count) = all.nodes[k];
    isl_set_free(own);

    const access_statement *cover = NULL;
    for (int k = near.count - 1, tries = 0; k >= 0 && !cover && tries < MAX_COVERS_TRIED; k--) {
        tries += near.nodes[k]->said->order < n->said->order;
        cover = covers(near.nodes[k], n, elements) ? near.nodes[k]->said : NULL;
    }
    for (int k = 0; cover && k < near.count; k++) {
        const access_statement *s = near.nodes[k]->said;
        if (s->order >= cover->order && (s->order < n->said->order || common_depth(s, n->said) > cover->depth))
            *ARENA_PUSH(flow->arena, left.nodes, left.count) = near.nodes[k];
    }
    return cover ? left : near;
}

/* Takes the map, which is a read's. */
static void add_sources(flow_node *n, isl_map *elements, node_list writers, found_sources *found)
{
    const bool has_one = writers.count == 1;
    flow_node *only = has_one ? writers.nodes[0] : NULL;

    /* Outside loops, the words of a storage's one writer need no search. */
    if (has_one && only->said->depth == 0 && only->said->order < n->said->order) {
        take_dependence(isl_map_apply_range(isl_map_copy(only->writes), isl_map_reverse(elements)),
                        only->said->kind != ACCESS_MAY_WRITE, only, found);
    } else {
        isl_access_info *problem = isl_access_info_alloc(elements, n, shared_level, writers.count);
        for (int k = 0; k < writers.count; k++)
            problem = isl_access_info_add_source(problem, isl_map_copy(writers.nodes[k]->writes),
                                                 writers.nodes[k]->said->kind != ACCESS_MAY_WRITE, writers.nodes[k]);
        isl_flow *dependences = isl_access_info_compute_flow(problem);
        isl_flow_foreach(dependences, take_dependence, found);
        isl_flow_free(dependences);
    }
}

/* An output reads all elements, so its writers go to isl in groups that have none in common. What is left of its own
 * input lies where it must. */
static void add_last_writers(const dataflow *flow, flow_node *n, isl_map *elements, node_list all, found_sources *found)
{
    bool *is_done = ARENA_NEW(flow->arena, bool, all.count);
    for (int k = 0; k < all.count; k++)
        is_done[k] = all.nodes[k]->said->kind == ACCESS_INPUT && !strcmp(all.nodes[k]->said->array, n->said->array);
    for (int first = 0; first < all.count; first++) {
        if (is_done[first])
            continue;
        node_list group = {0};
        *ARENA_PUSH(flow->arena, group.nodes, group.count) = all.nodes[first];
        for (int member = 0; member < group.count; member++)
            for (int k = first + 1; k < all.count; k++)
                if (!is_done[k] &&
                    isl_set_is_disjoint(group.nodes[member]->reached, all.nodes[k]->reached) != isl_bool_true) {
                    *ARENA_PUSH(flow->arena, group.nodes, group.count) = all.nodes[k];
                    is_done[k] = true;
                }
        add_sources(n, isl_map_copy(elements), group, found);
    }
    isl_map_free(elements);
}

static void find_sources(const dataflow *flow, flow_node *n, int read, node_list all)
{
    isl_map *elements = access_map(flow, n, n->said->reads[read].map);
    found_sources found = {isl_union_map_empty_ctx(flow->isl), false};
    if (n->said->kind == ACCESS_OUTPUT && n->said->has_addresses)
        add_last_writers(flow, n, elements, all, &found);
    else
        add_sources(n, elements, possible_sources(flow, n, elements, all), &found);
    n->reads[read] = found.words;
    n->has_unknown_start |= read == 0 && found.unknown;
}

/* Replaces the words of copies by those that they copy. What goes round a cycle of copies stays unknown. */
static void see_through_copies(const dataflow *flow, flow_node *n)
{
    if (n->visit != UNSEEN)
        return;
    n->visit = UNDER_WAY;
    for (int read = 0; read < n->said->read_count; read++) {
        const flow_pieces pieces = flow_pieces_of(flow->arena, n->reads[read]);
        isl_union_map *words = isl_union_map_empty_ctx(flow->isl);
        for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
            flow_node *source = p->node;
            if (source->said->kind != ACCESS_COPIES) {
                words = isl_union_map_add_map(words, isl_map_copy(p->map));
                continue;
            }
            see_through_copies(flow, source);
            n->has_unknown_start |= read == 0 && (source->visit == UNDER_WAY || source->has_unknown_start);
            if (source->visit == RESOLVED && source->said->read_count)
                words =
                    isl_union_map_union(words, isl_union_map_apply_range(isl_union_map_from_map(isl_map_copy(p->map)),
                                                                         flow_sources(source, 0)));
        }
        flow_pieces_release(pieces);
        isl_union_map_free(n->reads[read]);
        n->reads[read] = isl_union_map_coalesce(words);
    }
    n->visit = RESOLVED;
}

/* Takes both; the first may be NULL. */
static isl_set *joined(isl_set *all, isl_set *more)
{
    return all ? isl_set_coalesce(isl_set_union(all, more)) : more;
}

/* Takes a map from an array's elements to its elements, and gives the pairs that differ. */
static isl_map *moved_only(isl_map *map)
{
    isl_map *same = isl_map_identity(isl_map_get_space(map));
    return isl_map_subtract(map, same);
}

/* An element of an output that still holds an element of the same input array need not move, unless that is another
 * element and the array has addresses. `used` has for each input
 * the words that are read. */
static void note_reads(dataflow *flow, flow_node *n, isl_union_map *words, isl_set **used)
{
    const bool is_output = n->said->kind == ACCESS_OUTPUT;
    const flow_pieces pieces = flow_pieces_of(flow->arena, words);
    for (flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++) {
        flow_node *source = p->node;
        const bool is_input = source->said->kind == ACCESS_INPUT;
        if (is_output && is_input && strcmp(source->said->array, n->said->array) == 0) {
            if (!n->said->has_addresses)
                continue;
            p->map = moved_only(p->map);
        }
        if (is_input && !source->said->is_in_register)
            used[source->number] = joined(used[source->number], isl_map_range(isl_map_copy(p->map)));

        if (is_output) {
            if (!n->said->is_in_register)
                flow->output_bytes +=
                    n->said->bytes * set_count_at_least(flow->arena, isl_map_domain(isl_map_copy(p->map)));
            source->kept = joined(source->kept, isl_map_range(isl_map_copy(p->map)));
        } else if (!source->reader_count || source->readers[source->reader_count - 1] != n) {
            *ARENA_PUSH(flow->arena, source->readers, source->reader_count) = n;
        }
    }
    flow_pieces_release(pieces);
}

static void find_readers(dataflow *flow)
{
    isl_set **used = ARENA_NEW(flow->arena, isl_set *, flow->count);
    for (flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++)
        for (int read = 0; n->said->kind != ACCESS_COPIES && read < n->said->read_count; read++)
            note_reads(flow, n, n->reads[read], used);
    for (int k = 0; k < flow->count; k++)
        if (used[k])
            flow->input_bytes += flow->nodes[k].said->bytes * set_count_at_least(flow->arena, used[k]);
}

static node_list *writers_by_storage(const dataflow *flow)
{
    int64_t last = 0;
    for (const flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++) {
        last = max64(last, n->said->write.storage);
        for (int read = 0; read < n->said->read_count; read++)
            last = max64(last, n->said->reads[read].storage);
    }
    node_list *writers = ARENA_NEW(flow->arena, node_list, last + 1);
    for (flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++) {
        node_list *list = &writers[n->said->write.storage];
        if (n->writes)
            *ARENA_PUSH(flow->arena, list->nodes, list->count) = n;
    }
    return writers;
}

bool dataflow_find(dataflow *flow, arena *a, isl_ctx *isl, const access_program *p)
{
    *flow = (dataflow){.arena = a, .isl = isl, .count = p->count, .nodes = ARENA_NEW(a, flow_node, p->count)};
    for (int k = 0; k < p->count; k++) {
        flow->nodes[k] = (flow_node){.said = &p->statements[k], .number = k};
        read_statement(flow, &flow->nodes[k]);
    }

    const node_list *writers = writers_by_storage(flow);
    for (flow_node *n = flow->nodes; n != flow->nodes + flow->count && !flow_failed(flow); n++)
        for (int read = 0; read < n->said->read_count; read++)
            find_sources(flow, n, read, writers[n->said->reads[read].storage]);

    for (flow_node *n = flow->nodes; n != flow->nodes + flow->count && !flow_failed(flow); n++)
        see_through_copies(flow, n);
    if (!flow_failed(flow))
        find_readers(flow);
    return !flow_failed(flow);
}

void dataflow_release(dataflow *flow)
{
    for (flow_node *n = flow->nodes; n != flow->nodes + flow->count; n++) {
        for (int read = 0; read < n->said->read_count; read++)
            isl_union_map_free(n->reads[read]);
        isl_set_free(n->domain);
        isl_set_free(n->words);
        isl_set_free(n->kept);
        isl_set_free(n->reached);
        isl_map_free(n->made);
        isl_map_free(n->writes);
    }
}
