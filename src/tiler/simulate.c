#include "tiler/simulate.h"

#include "base/integer.h"
#include "tiler/ideal_cache.h"
#include "tiler/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = -1, RADIX_BITS = 11 };

bool simulate_check_size(const nest *n, hbltile_diag *diag)
{
    const array *arrays[NEST_MAX_REFERENCES];
    int place[NEST_MAX_REFERENCES];
    int64_t points = nest_box_points(n), elements = 0;
    for (int k = nest_arrays(n, arrays, place) - 1; k >= 0; k--)
        elements = saturating_add(elements, array_elements(arrays[k]));
    const struct {
        const char *what;
        int64_t count, limit;
    } sizes[] = {{"points", points, SIMULATE_MAX_POINTS},
                 {"accesses", saturating_mul(points, n->reference_count), SIMULATE_MAX_ACCESSES},
                 {"array elements", elements, SIMULATE_MAX_ELEMENTS}};
    for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
        if (sizes[k].count > sizes[k].limit)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at,
                             "'%s' has %s%" PRId64 " %s, and a simulation takes at most %" PRId64
                             ": scale the extents and the cache down",
                             n->name, sizes[k].count == INT64_MAX ? "at least " : "", sizes[k].count, sizes[k].what,
                             sizes[k].limit);
    return true;
}

/* Points, each as its row-major number in the box. */
typedef struct {
    const nest *nest;
    int32_t count;
    uint32_t *numbers;
} point_list;

static void coordinates(const point_list *points, uint32_t number, int64_t *at)
{
    for (int l = points->nest->loop_count - 1; l >= 0; l--) {
        uint32_t extent = (uint32_t)points->nest->loops[l].extent;
        at[l] = number % extent;
        number /= extent;
    }
}

static int64_t value_at(const affine *f, const nest *n, const int64_t *at)
{
    int64_t sum = f->constant;
    for (int l = 0; l < n->loop_count; l++)
        sum += f->coefficient[l] * at[l];
    return sum;
}

static point_list domain_points(arena *a, const nest *n)
{
    uint32_t box = (uint32_t)nest_box_points(n);
    point_list points = {.nest = n, .numbers = ARENA_NEW(a, uint32_t, box)};
    for (uint32_t number = 0; number < box; number++) {
        int64_t at[NEST_MAX_LOOPS];
        bool inside = true;
        coordinates(&points, number, at);
        for (int c = 0; c < n->constraint_count && inside; c++)
            inside = value_at(&n->constraints[c], n, at) >= 0;
        for (int c = 0; c < n->exclusion_count && inside; c++)
            inside = value_at(&n->exclusions[c], n, at) != 0;
        if (inside)
            points.numbers[points.count++] = number;
    }
    return points;
}

/* For each point, which slab of loop i it is in. */
static void slab_numbers(const point_list *points, const schedule *s, int i, int64_t *keys)
{
    const schedule_loop *cut = &s->loops[i];
    int64_t least = INT64_MAX;
    for (int32_t p = 0; p < points->count; p++) {
        int64_t at[NEST_MAX_LOOPS];
        coordinates(points, points->numbers[p], at);
        int64_t form = value_at(&cut->along, points->nest, at);
        keys[p] = cut->modulo ? form - floor_div(form, cut->modulo) * cut->modulo : form;
        least = min64(least, keys[p]);
    }
    for (int32_t p = 0; p < points->count; p++)
        keys[p] -= least;
    for (int k = 0; k < i; k++)
        if (s->loops[k].modulo == cut->modulo && affine_equal(&s->loops[k].along, &cut->along))
            for (int32_t p = 0; p < points->count; p++)
                keys[p] %= s->loops[k].step;
    for (int32_t p = 0; p < points->count && cut->step > 1; p++)
        keys[p] /= cut->step;
}

/* A radix sort whose digits are the loops' slab numbers, the innermost first. */
static void sort_points(point_list *points, const schedule *s)
{
    arena scratch = {0};
    size_t count = (size_t)points->count;
    int64_t *keys = ARENA_NEW(&scratch, int64_t, count);
    uint32_t *sorted = ARENA_NEW(&scratch, uint32_t, count);
    for (int i = s->loop_count - 1; i >= 0; i--)
        for (int shift = 0, more = 1; more; shift += RADIX_BITS) {
            uint32_t starts[(1 << RADIX_BITS) + 1] = {0};
            slab_numbers(points, s, i, keys);
            more = 0;
            for (size_t p = 0; p < count; p++) {
                more |= keys[p] >> shift >> RADIX_BITS != 0;
                keys[p] = keys[p] >> shift & ((1 << RADIX_BITS) - 1);
                starts[keys[p] + 1]++;
            }
            for (int digit = 1; digit < 1 << RADIX_BITS; digit++)
                starts[digit] += starts[digit - 1];
            for (size_t p = 0; p < count; p++)
                sorted[starts[keys[p]]++] = points->numbers[p];
            memcpy(points->numbers, sorted, count * sizeof *sorted);
        }
    arena_free(&scratch);
}

const uint32_t *simulate_point_order(arena *a, const nest *n, const schedule *s, int32_t *count)
{
    point_list points = domain_points(a, n);
    sort_points(&points, s);
    *count = points.count;
    return points.numbers;
}

/* The accesses in order. An iteration makes its reads first, and its write last. */
typedef struct {
    const nest *nest;
    int32_t iterations, width;
    int32_t *elements; /* numbered through all the arrays; NONE for padding */
    int array_count;
    const array *arrays[NEST_MAX_REFERENCES];
    int array_of[NEST_MAX_REFERENCES];              /* by place in an iteration */
    int32_t first_element[NEST_MAX_REFERENCES + 1]; /* by array */
} trace;

static int32_t element_at(const reference *r, const nest *n, const int64_t *at, int32_t first)
{
    const array *of = r->value->array;
    int64_t offset = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t subscript = value_at(&r->subscripts[axis], n, at);
        if (subscript < 0 || subscript >= of->shape[axis])
            return NONE;
        offset = offset * of->shape[axis] + subscript;
    }
    return first + (int32_t)offset;
}

static const trace *trace_make(arena *a, const nest *n, const schedule *s)
{
    arena scratch = {0};
    point_list points = domain_points(&scratch, n);
    sort_points(&points, s);
    trace *t = ARENA_NEW(a, trace, 1);
    int place[NEST_MAX_REFERENCES], width = n->reference_count;
    *t = (trace){n, points.count, width, .elements = ARENA_NEW(a, int32_t, points.count * width)};
    t->array_count = nest_arrays(n, t->arrays, place);
    for (int k = 0; k < t->array_count; k++)
        t->first_element[k + 1] = t->first_element[k] + (int32_t)array_elements(t->arrays[k]);
    for (int k = 0; k < width; k++)
        t->array_of[k] = place[(k + 1) % width];
    for (int32_t p = 0; p < points.count; p++) {
        int64_t at[NEST_MAX_LOOPS];
        coordinates(&points, points.numbers[p], at);
        for (int k = 0; k < width; k++)
            t->elements[p * width + k] =
                element_at(&n->references[k + 1 < width ? k + 1 : 0], n, at, t->first_element[t->array_of[k]]);
    }
    arena_free(&scratch);
    return t;
}

/* For each access, the next iteration with its element, or INT32_MAX. */
static const int32_t *next_uses(arena *a, const trace *t)
{
    int32_t element_count = t->first_element[t->array_count];
    int32_t *next = ARENA_NEW(a, int32_t, t->iterations * t->width), *seen = ARENA_NEW(a, int32_t, element_count);
    for (int32_t p = t->iterations - 1; p >= 0; p--) {
        const int32_t *now = &t->elements[(ptrdiff_t)p * t->width];
        for (int k = 0; k < t->width; k++)
            if (now[k] != NONE)
                next[p * t->width + k] = seen[now[k]] ? seen[now[k]] : INT32_MAX;
        for (int k = 0; k < t->width; k++)
            if (now[k] != NONE)
                seen[now[k]] = p;
    }
    return next;
}

/* A read sees the value from before the statement, which an element that came in by a write alone does not hold. */
static void load_old_values(const trace *t, const int32_t *now, bool *blank, traffic *moved)
{
    for (int k = 0; k < t->width - 1; k++)
        if (t->array_of[k] == 0 && now[k] != NONE && blank[now[k]]) {
            moved->arrays[0].load_bytes += dtype_bytes(t->arrays[0]->type);
            blank[now[k]] = false;
        }
}

static void run_ideal(const trace *t, const int32_t *next, traffic *moved)
{
    arena scratch = {0};
    int32_t element_count = t->first_element[t->array_count];
    int64_t room = moved->capacity_bytes;
    ideal_cache c = {ARENA_NEW(&scratch, resident, min64(element_count, room) + t->width + 1), 0,
                     ARENA_NEW(&scratch, int32_t, element_count)};
    bool *written = ARENA_NEW(&scratch, bool, t->first_element[1]),
         *blank = ARENA_NEW(&scratch, bool, t->first_element[1]);
    for (int32_t p = 0; p < t->iterations; p++) {
        const int32_t *now = &t->elements[(ptrdiff_t)p * t->width];
        for (int k = 0; k < t->width; k++) {
            if (now[k] == NONE || c.place[now[k]])
                continue;
            int bytes = dtype_bytes(t->arrays[t->array_of[k]]->type);
            bool loads = k < t->width - 1 || t->nest->accumulates || written[now[k]];
            moved->arrays[t->array_of[k]].load_bytes += loads ? bytes : 0;
            if (t->array_of[k] == 0 && (k < t->width - 1 || !loads))
                blank[now[k]] = !loads;
            for (room -= bytes; room < 0 && c.count && c.heap[1].next_use > p;)
                room += evict_farthest(&c).bytes;
            heap_settle(&c, ++c.count, (resident){p, now[k], bytes, false});
        }
        load_old_values(t, now, blank, moved);
        for (int k = 0; k < t->width; k++) {
            if (now[k] == NONE)
                continue;
            resident r = c.heap[c.place[now[k]]];
            if (k == t->width - 1) {
                moved->arrays[0].store_bytes += r.dirty ? 0 : r.bytes;
                written[now[k]] = r.dirty = true;
            }
            r.next_use = next[p * t->width + k];
            heap_settle(&c, c.place[now[k]], r);
        }
    }
    arena_free(&scratch);
}

/* Each set is a ring through its own head, from the most recent line to the least. Lines come first among the nodes,
 * then the heads, so that an access takes the same time whatever the ways. */
typedef struct {
    int32_t older, newer;
    int32_t filled; /* of a head: its lines; of a line: 0 if it is absent, 1 if clean, 2 if dirty */
} ring_node;

static void ring_remove(ring_node *nodes, int32_t at)
{
    nodes[nodes[at].older].newer = nodes[at].newer;
    nodes[nodes[at].newer].older = nodes[at].older;
}

/* Makes the line its set's most recent; false if it was absent. */
static bool touch_line(ring_node *nodes, int32_t head, int32_t line, int64_t ways)
{
    bool present = nodes[line].filled;
    if (present) {
        ring_remove(nodes, line);
    } else if (nodes[head].filled == ways) {
        nodes[nodes[head].newer].filled = 0;
        ring_remove(nodes, nodes[head].newer);
    } else {
        nodes[head].filled++;
    }
    nodes[line] = (ring_node){nodes[head].older, head, present ? nodes[line].filled : 1};
    nodes[nodes[head].older].newer = line;
    nodes[head].older = line;
    return present;
}

static void run_lru(const trace *t, cache_shape shape, traffic *moved)
{
    arena scratch = {0};
    int32_t first_line[NEST_MAX_REFERENCES], line_count = 0;
    int shift[NEST_MAX_REFERENCES]; /* from an element's number to its line's */
    for (int k = 0; k < t->array_count; k++) {
        first_line[k] = line_count;
        shift[k] = __builtin_ctz((unsigned)(shape.line_bytes / dtype_bytes(t->arrays[k]->type)));
        line_count += (int32_t)ceil_div(array_elements(t->arrays[k]), INT64_C(1) << shift[k]);
    }
    int64_t lines = moved->capacity_bytes / shape.line_bytes, ways = shape.ways ? min64(shape.ways, lines) : lines;
    int32_t sets = (int32_t)max64(min64(lines / ways, line_count), 1);
    ring_node *nodes = ARENA_NEW(&scratch, ring_node, line_count + sets);
    for (int32_t head = line_count; head < line_count + sets; head++)
        nodes[head] = (ring_node){head, head, 0};
    for (int32_t p = 0; p < t->iterations; p++)
        for (int k = 0; k < t->width; k++) {
            int32_t element = t->elements[p * t->width + k], of = t->array_of[k];
            if (element == NONE)
                continue;
            int32_t line = first_line[of] + ((element - t->first_element[of]) >> shift[of]);
            if (!touch_line(nodes, line_count + line % sets, line, ways))
                moved->arrays[of].load_bytes += shape.line_bytes;
            if (k == t->width - 1 && nodes[line].filled == 1) {
                moved->arrays[of].store_bytes += shape.line_bytes;
                nodes[line].filled = 2;
            }
        }
    arena_free(&scratch);
}

static bool check_lines(const nest *n, cache_shape shape, int level_count, const int64_t *capacity_bytes,
                        hbltile_diag *diag)
{
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        if (shape.line_bytes < dtype_bytes(of->type) || (shape.line_bytes & (shape.line_bytes - 1)))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "a cache line of %d bytes must be a power of two, and hold an element of '%s'",
                             shape.line_bytes, of->name);
    }
    for (int level = 0; level < level_count; level++)
        if (capacity_bytes[level] < shape.line_bytes)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "a cache of %" PRId64 " bytes holds no line of %d bytes",
                             capacity_bytes[level], shape.line_bytes);
    return true;
}

static void add_total(traffic *moved)
{
    for (int k = 0; k < moved->array_count; k++)
        moved->total_bytes += moved->arrays[k].load_bytes + moved->arrays[k].store_bytes;
}

bool simulate_schedule(arena *a, const nest *n, const schedule *s, cache_shape shape, int level_count,
                       const int64_t *capacity_bytes, traffic *ideal, traffic *lru, hbltile_diag *diag)
{
    if (!simulate_check_size(n, diag) || (lru && !check_lines(n, shape, level_count, capacity_bytes, diag)))
        return false;
    arena scratch = {0};
    const trace *t = trace_make(&scratch, n, s);
    const int32_t *next = ideal ? next_uses(&scratch, t) : NULL;
    for (int level = 0; level < level_count; level++) {
        if (ideal) {
            ideal[level] = traffic_none(a, n, capacity_bytes[level]);
            run_ideal(t, next, &ideal[level]);
            add_total(&ideal[level]);
        }
        if (lru) {
            lru[level] = traffic_none(a, n, capacity_bytes[level]);
            run_lru(t, shape, &lru[level]);
            add_total(&lru[level]);
        }
    }
    arena_free(&scratch);
    return true;
}
