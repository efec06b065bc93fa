#include "hbl/program/touches.h"

#include "base/integer.h"

#include <assert.h>
#include <isl/space.h>
#include <limits.h>

/* Two reads count as different arrays if it costs no more than this share of the iterations to keep them apart. */
static const double MAX_SHARE_TRIMMED = 0.05;

void touches_release(touches *t)
{
    for (role *r = t->roles; r != t->roles + t->role_count; r++) {
        isl_union_map_free(r->roots);
        isl_basic_set_free(r->kernel);
    }
    isl_set_free(t->points);
    isl_basic_set_free(t->sum_kernel);
    *t = (touches){0};
}

static bool refuse(touches *t)
{
    touches_release(t);
    return false;
}

static touches copy_of(const touches *t)
{
    touches copy = *t;
    for (role *r = copy.roles; r != copy.roles + copy.role_count; r++) {
        r->roots = isl_union_map_copy(r->roots);
        r->kernel = isl_basic_set_copy(r->kernel);
    }
    copy.points = isl_set_copy(t->points);
    copy.sum_kernel = isl_basic_set_copy(t->sum_kernel);
    return copy;
}

/* Takes the vectors. */
static isl_basic_set *span_of(isl_set *vectors)
{
    isl_set *zero = isl_set_from_point(isl_point_zero(isl_set_get_space(vectors)));
    return isl_basic_set_remove_divs(isl_set_affine_hull(isl_set_union(vectors, zero)));
}

/* Takes a relation among the points. */
static isl_basic_set *span_of_differences(const touches *t, isl_union_map *pairs)
{
    isl_map *own = isl_union_map_extract_map(pairs, isl_space_map_from_set(isl_set_get_space(t->points)));
    isl_union_map_free(pairs);
    return span_of(isl_map_deltas(own));
}

/* Takes a map to words, and gives the set of its points. */
static isl_set *points_of(const touches *t, isl_union_map *map)
{
    isl_union_set *all = isl_union_map_domain(map);
    isl_set *points = isl_union_set_extract_set(all, isl_set_get_space(t->points));
    isl_union_set_free(all);
    return points;
}

static isl_union_map *on_points(const touches *t, isl_union_map *map)
{
    return isl_union_map_intersect_domain(map, isl_union_set_from_set(isl_set_copy(t->points)));
}

/* Takes the points, which are some of those that it has. */
static void keep_points(touches *t, isl_set *points)
{
    isl_set_free(t->points);
    t->points = isl_set_coalesce(points);
    for (role *r = t->roles; r != t->roles + t->role_count; r++)
        r->roots = isl_union_map_coalesce(on_points(t, r->roots));
}

static void find_kernel(const touches *t, role *r)
{
    isl_union_map *back = isl_union_map_reverse(isl_union_map_copy(r->roots));
    isl_basic_set_free(r->kernel);
    r->kernel = span_of_differences(t, isl_union_map_apply_range(isl_union_map_copy(r->roots), back));
}

/* Takes `later`, which relates words to those that their sums may run on to. */
static void find_sum_kernel(touches *t, isl_union_map *later)
{
    isl_union_map *made = isl_union_map_empty_ctx(isl_set_get_ctx(t->points));
    for (int k = 0; k < t->node_count; k++)
        made = isl_union_map_add_map(made, isl_map_copy(t->nodes[k]->made));
    made = on_points(t, made);

    isl_union_map *reached = isl_union_map_apply_range(isl_union_map_copy(made), later);
    reached = isl_union_map_union(reached, isl_union_map_copy(made));
    isl_basic_set_free(t->sum_kernel);
    t->sum_kernel = span_of_differences(t, isl_union_map_apply_range(reached, isl_union_map_reverse(made)));
}

/* Each sum has a last word in the statement, from which no link leads to another of its words. Takes the links. */
static long double count_sums(arena *a, const flow_node *n, isl_union_map *links)
{
    isl_map *within = isl_union_map_extract_map(links, isl_space_map_from_set(isl_set_get_space(n->words)));
    isl_union_map_free(links);
    return set_count_at_most(a, isl_set_subtract(isl_set_copy(n->words), isl_map_domain(within)));
}

static void find_sums(const word_classes *c, touches *t)
{
    isl_union_map *later = isl_union_map_empty_ctx(c->flow->isl);
    t->sums = 0;
    for (int k = 0; k < t->node_count; k++) {
        const flow_node *n = t->nodes[k];
        if (t->node_count > 1 || n->said->depth > 0) /* else no sum comes back to these statements */
            later = isl_union_map_union(later, classes_later_updates(c, n));
        t->sums += count_sums(c->flow->arena, n, isl_union_map_copy(c->of[n->number].links));
    }
    find_sum_kernel(t, later);
}

static void join_operands(touches *t, int first, int second)
{
    const int kept = (int)min64(first, second), dropped = (int)max64(first, second);
    for (role *r = t->roles; r != t->roles + t->role_count; r++)
        r->operand = r->operand == dropped ? kept : r->operand;
}

static void find_operands(arena *a, touches *t)
{
    for (int k = 0; k < t->role_count; k++)
        t->roles[k].operand = k;
    for (role *r = t->roles; r != t->roles + t->role_count; r++)
        for (const role *earlier = t->roles; earlier != r; earlier++) {
            isl_union_set *others = isl_union_map_range(isl_union_map_copy(earlier->roots));
            isl_set *shared = points_of(t, isl_union_map_intersect_range(isl_union_map_copy(r->roots), others));
            if (isl_set_is_empty(shared) == isl_bool_true)
                isl_set_free(shared);
            else if (set_size(a, shared) <= MAX_SHARE_TRIMMED * set_size(a, t->points))
                keep_points(t, isl_set_subtract(isl_set_copy(t->points), shared));
            else {
                isl_set_free(shared);
                join_operands(t, earlier->operand, r->operand);
            }
        }
}

static void remove_role(touches *t, int k)
{
    isl_union_map_free(t->roles[k].roots);
    isl_basic_set_free(t->roles[k].kernel);
    for (t->role_count--; k < t->role_count; k++)
        t->roles[k] = t->roles[k + 1];
}

static bool is_inside(isl_basic_set *part, isl_basic_set *whole)
{
    return isl_basic_set_is_subset(part, whole) == isl_bool_true &&
           isl_basic_set_is_subset(whole, part) == isl_bool_false;
}

/* An operand that another one or the sum determines, such as a scalar or a row's norm, could be applied to that.
 * It may also be a running sum, whose stays are not those of a word. */
static bool can_be_hoisted(const touches *t, const role *r)
{
    for (const role *other = t->roles; other != t->roles + t->role_count; other++)
        if (is_inside(other->kernel, r->kernel))
            return true;
    return isl_basic_set_is_subset(t->sum_kernel, r->kernel) != isl_bool_false;
}

static void add_role(const word_classes *c, touches *t, isl_union_map *words)
{
    role made = {.bytes = INT_MAX};
    made.roots = classes_roots(c, isl_union_map_copy(words), &made.bytes);
    bool is_new = t->role_count < TOUCHES_MAX_ROLES && isl_union_map_is_empty(made.roots) == isl_bool_false;
    for (const role *r = t->roles; is_new && r != t->roles + t->role_count; r++)
        is_new = isl_union_map_is_equal(r->roots, made.roots) == isl_bool_false;
    const flow_pieces pieces = flow_pieces_of(c->flow->arena, words);
    if (is_new && pieces.count) {
        made.name = pieces.items[pieces.count - 1].node->said->array;
        find_kernel(t, &made);
        t->roles[t->role_count++] = made;
    } else {
        isl_union_map_free(made.roots);
    }
    flow_pieces_release(pieces);
}

bool touches_of_statement(const word_classes *c, const flow_node *n, touches *t)
{
    const node_classes *own = &c->of[n->number];
    *t = (touches){0};
    if (!flow_computes(n) || own->is_image || c->of[own->family].is_unsure ||
        n->said->read_count == flow_first_operand(n))
        return false;

    *t = (touches){.node_count = 1, .nodes = {n}, .points = isl_set_copy(n->domain)};
    for (int read = flow_first_operand(n); read < n->said->read_count; read++)
        add_role(c, t, n->reads[read]);
    find_sums(c, t);

    /* A sum that every pass cuts short is judged by touches_through_reads, so its operands must stay. */
    const bool sums_nothing = isl_basic_set_is_bounded(t->sum_kernel) == isl_bool_true;
    isl_basic_set *sum_kernel = t->sum_kernel;
    t->sum_kernel =
        sums_nothing ? isl_basic_set_universe(isl_set_get_space(t->points)) : isl_basic_set_copy(sum_kernel);
    for (int k = t->role_count - 1; k >= 0; k--)
        if (can_be_hoisted(t, &t->roles[k]))
            remove_role(t, k);
    isl_basic_set_free(t->sum_kernel);
    t->sum_kernel = sum_kernel;

    bool reuses = t->role_count > 0;
    for (const role *r = t->roles; r != t->roles + t->role_count; r++)
        reuses = reuses && isl_basic_set_is_bounded(r->kernel) == isl_bool_false;
    if (!reuses)
        return refuse(t);

    isl_set *complete = isl_set_copy(t->points);
    for (const role *r = t->roles; r != t->roles + t->role_count; r++)
        complete = isl_set_intersect(complete, points_of(t, isl_union_map_copy(r->roots)));
    if (isl_set_is_subset(t->points, complete) == isl_bool_true)
        isl_set_free(complete);
    else
        keep_points(t, complete);
    find_operands(c->flow->arena, t);
    return isl_set_is_empty(t->points) == isl_bool_false || refuse(t);
}

bool touches_through_reads(const word_classes *c, const touches *own, touches *t)
{
    const flow_node *n = own->nodes[0];
    const node_classes *classes = &c->of[n->number];
    *t = (touches){0};
    const flow_pieces updates = flow_pieces_of(c->flow->arena, classes->updates);
    const bool updates_itself = updates.count == 1 && updates.items[0].node == n;
    flow_pieces_release(updates);
    if (!updates_itself || isl_union_map_is_subset(classes->updates, classes->links) != isl_bool_false)
        return false;

    /* The words of its own operands stay out of the sums. */
    isl_union_map *links = isl_union_map_copy(classes->updates);
    for (const role *r = own->roles; r != own->roles + own->role_count; r++)
        links = isl_union_map_subtract_domain(links, isl_union_map_range(isl_union_map_copy(r->roots)));

    *t = copy_of(own);
    t->passes_reads = true;
    t->sums = count_sums(c->flow->arena, n, isl_union_map_copy(links));

    /* Each link moves within the span of all their differences, and so does any number of them. */
    isl_map *steps = isl_union_map_extract_map(links, isl_space_map_from_set(isl_set_get_space(n->words)));
    isl_union_map_free(links);
    isl_map *differences = isl_map_deltas_map(isl_map_universe(isl_map_get_space(steps)));
    differences = isl_map_intersect_range(differences, isl_set_from_basic_set(span_of(isl_map_deltas(steps))));
    find_sum_kernel(t, isl_union_map_from_map(isl_set_unwrap(isl_map_domain(differences))));
    return 2 * t->sums < own->sums || refuse(t);
}

static bool share_words(const role *first, const role *second)
{
    isl_union_map *common = isl_union_map_apply_range(isl_union_map_copy(first->roots),
                                                      isl_union_map_reverse(isl_union_map_copy(second->roots)));
    const bool share = isl_union_map_is_empty(common) == isl_bool_false;
    isl_union_map_free(common);
    return share;
}

bool touches_merged(const word_classes *c, const touches *first, const touches *second, touches *t)
{
    *t = (touches){0};
    bool alike = first->role_count == second->role_count && first->node_count < TOUCHES_MAX_STATEMENTS &&
                 second->node_count == 1 && isl_set_has_equal_space(first->points, second->points) == isl_bool_true;
    bool shares = false;
    for (int k = 0; alike && k < first->role_count; k++)
        shares = shares || share_words(&first->roles[k], &second->roles[k]);
    for (int k = 0; shares && alike && k < first->role_count; k++)
        alike = isl_basic_set_is_equal(first->roles[k].kernel, second->roles[k].kernel) == isl_bool_true;
    for (int k = 0; shares && alike && k < first->node_count; k++)
        alike = isl_set_is_disjoint(first->nodes[k]->domain, second->nodes[0]->domain) == isl_bool_true;
    if (!shares || !alike)
        return false;

    *t = copy_of(first);
    t->nodes[t->node_count++] = second->nodes[0];
    t->points = isl_set_coalesce(isl_set_union(t->points, isl_set_copy(second->points)));
    for (int k = 0; k < t->role_count; k++) {
        role *r = &t->roles[k];
        r->roots = isl_union_map_union(r->roots, isl_union_map_copy(second->roles[k].roots));
        r->bytes = (int)min64(r->bytes, second->roles[k].bytes);
        find_kernel(t, r);
    }
    find_sums(c, t);
    find_operands(c->flow->arena, t);
    return true;
}

static isl_map *exchange_of(const touches *t, int first, int second)
{
    isl_map *exchange = isl_map_universe(isl_space_map_from_set(isl_set_get_space(t->points)));
    for (int l = 0; l < isl_set_dim(t->points, isl_dim_set); l++) {
        const int other = l == first || l == second ? first + second - l : l;
        exchange = isl_map_equate(exchange, isl_dim_in, l, isl_dim_out, other);
    }
    return exchange;
}

static isl_set *exchanged_kernel(isl_basic_set *kernel, isl_map *exchange)
{
    return isl_set_apply(isl_set_from_basic_set(isl_basic_set_copy(kernel)), isl_map_copy(exchange));
}

/* The other read of the same words that the exchange makes of this one, or else itself. */
static int partner_of(const touches *t, int k, isl_map *exchange)
{
    isl_basic_set *image = span_of(exchanged_kernel(t->roles[k].kernel, exchange));
    int partner = k;
    for (int other = 0; other < t->role_count; other++)
        if (t->roles[other].operand == t->roles[k].operand &&
            isl_basic_set_is_equal(t->roles[other].kernel, image) == isl_bool_true)
            partner = other;
    isl_basic_set_free(image);
    return partner;
}

/* Let an execution run each iteration's mirror image right after it, on the same words. That moves nothing more, and
 * has twice the points. A sum then stands for two projections of them. */
static bool mirror_by(const touches *own, int first, int second, touches *t)
{
    isl_map *exchange = exchange_of(own, first, second);
    int partners[TOUCHES_MAX_ROLES] = {0};
    bool swaps = false;
    for (int k = 0; k < own->role_count; k++) {
        partners[k] = partner_of(own, k, exchange);
        swaps = swaps || partners[k] != k;
    }
    isl_set *diagonal = isl_set_equate(isl_set_copy(own->points), isl_dim_set, first, isl_dim_set, second);
    isl_set *half = isl_set_subtract(isl_set_copy(own->points), diagonal);
    isl_set *image = isl_set_apply(isl_set_copy(half), isl_map_copy(exchange));
    if (!swaps || isl_set_is_empty(half) != isl_bool_false || isl_set_is_disjoint(half, image) != isl_bool_true) {
        isl_map_free(exchange);
        isl_set_free(half);
        isl_set_free(image);
        return false;
    }

    touches strict = copy_of(own);
    keep_points(&strict, half);
    *t = copy_of(&strict);
    assert(t->role_count <= TOUCHES_MAX_ROLES);
    t->is_mirrored = true;
    t->points = isl_set_union(t->points, image);
    for (int k = 0; k < t->role_count; k++) {
        isl_union_map *mirrored = isl_union_map_apply_range(isl_union_map_from_map(isl_map_copy(exchange)),
                                                            isl_union_map_copy(strict.roles[partners[k]].roots));
        t->roles[k].roots = isl_union_map_union(t->roles[k].roots, mirrored);
        find_kernel(t, &t->roles[k]);
    }
    isl_set *other_sums = exchanged_kernel(t->sum_kernel, exchange);
    t->sum_kernel = span_of(isl_set_union(isl_set_from_basic_set(t->sum_kernel), other_sums));
    touches_release(&strict);
    isl_map_free(exchange);
    return true;
}

bool touches_mirrored(const touches *own, touches *t)
{
    *t = (touches){0};
    bool shares = false;
    for (int k = 0; k < own->role_count; k++)
        shares = shares || own->roles[k].operand != k;
    const int loops = shares ? isl_set_dim(own->points, isl_dim_set) : 0;
    for (int second = 0; second < loops; second++)
        for (int first = 0; first < second; first++)
            if (mirror_by(own, first, second, t))
                return true;
    return false;
}
