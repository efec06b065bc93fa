/* An optimal cache can hide an undercount of one array behind its gains on another. So these tests also carry out the
 * very policy that the model claims, one buffer at a time. */
#include "base/integer.h"
#include "base/random.h"
#include "lang/print.h"
#include "tiler/kernel/nest_plan.h"
#include "tiler/nests.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(holdings, .timeout = 240);

enum { MAX_KEYS = 28, MAX_LOOPS = 8 };

/* The slab that it is in, of each of the schedule's loops and then of the nest's. */
typedef struct {
    int64_t keys[MAX_KEYS], at[MAX_LOOPS];
} point;

typedef struct {
    const nest *nest;
    int count;
    point *points;
} walk;

static int64_t value_at(const affine *f, const point *p)
{
    int64_t sum = f->constant;
    for (int l = 0; l < MAX_LOOPS; l++)
        sum += f->coefficient[l] * p->at[l];
    return sum;
}

static int compare_points(const void *first, const void *second)
{
    const point *p = first, *q = second;
    for (int k = 0; k < MAX_KEYS; k++)
        if (p->keys[k] != q->keys[k])
            return p->keys[k] < q->keys[k] ? -1 : 1;
    return 0;
}

static void set_keys(const walk *w, const schedule *s, int i)
{
    const schedule_loop *cut = &s->loops[i];
    int64_t least = INT64_MAX;
    for (point *p = w->points; p < w->points + w->count; p++) {
        int64_t form = value_at(&cut->along, p);
        p->keys[i] = cut->modulo ? (form % cut->modulo + cut->modulo) % cut->modulo : form;
        least = min64(least, p->keys[i]);
    }
    for (point *p = w->points; p < w->points + w->count; p++) {
        p->keys[i] -= least;
        for (int k = 0; k < i; k++)
            if (s->loops[k].modulo == cut->modulo && affine_equal(&s->loops[k].along, &cut->along))
                p->keys[i] %= s->loops[k].step;
        p->keys[i] /= cut->step;
    }
}

static walk walk_of(arena *a, const nest *n, const schedule *s)
{
    cr_assert(n->loop_count <= MAX_LOOPS && s->loop_count + n->loop_count <= MAX_KEYS);
    int64_t box = nest_box_points(n);
    walk w = {n, 0, ARENA_NEW(a, point, box)};
    for (int64_t number = 0; number < box; number++) {
        point *p = &w.points[w.count];
        for (int64_t l = 0, rest = number; l < n->loop_count; rest /= n->loops[l++].extent)
            p->keys[s->loop_count + l] = p->at[l] = rest % n->loops[l].extent;
        bool inside = true;
        for (int c = 0; c < n->constraint_count; c++)
            inside &= value_at(&n->constraints[c], p) >= 0;
        w.count += inside;
    }
    for (int i = 0; i < s->loop_count; i++)
        set_keys(&w, s, i);
    qsort(w.points, (size_t)w.count, sizeof *w.points, compare_points);
    return w;
}

/* The holding that serves a reference: the one with its subscripts but for offsets, else its array's only one. */
static const holding *holding_of(const nest *n, const traffic *t, int r)
{
    const reference *ref = &n->references[r];
    const holding *found = t->holdings;
    for (int k = 1; k < t->holding_count && r > 0; k++) {
        const reference *first = &n->references[t->holdings[k].reference];
        if (first->value->array != ref->value->array)
            continue;
        found = &t->holdings[k];
        bool alike = true;
        for (int axis = 0; axis < ref->value->array->rank; axis++)
            alike &= !memcmp(first->subscripts[axis].coefficient, ref->subscripts[axis].coefficient,
                             sizeof ref->subscripts->coefficient);
        if (alike)
            break;
    }
    return found;
}

static int64_t element_at(const reference *r, const point *p)
{
    int64_t element = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        int64_t subscript = value_at(&r->subscripts[axis], p), extent = r->value->array->shape[axis];
        if (subscript < 0 || subscript >= extent)
            return -1;
        element = element * extent + subscript;
    }
    return element;
}

static bool starts_tile(const walk *w, int p, int depth)
{
    return p == 0 || memcmp(w->points[p].keys, w->points[p - 1].keys, (size_t)depth * sizeof(int64_t)) != 0;
}

/* Counts the elements that enter the buffer, and checks its size. Within a row of a sliding buffer's tiles, an element
 * stays from the first that uses it to the last; any other buffer's row is one tile. */
static int64_t visits_of(const walk *w, const traffic *t, const holding *h)
{
    arena a = {0};
    const array *of = w->nest->references[h->reference].value->array;
    int *last_tile = ARENA_NEW(&a, int, array_elements(of)), *present = ARENA_NEW(&a, int, w->count + 1);
    int64_t visits = 0, most = 0;
    for (int r = 0, p = 0, tile = 0, row = 0; p < w->count; r = (r + 1) % w->nest->reference_count, p += r == 0) {
        tile += r == 0 && starts_tile(w, p, h->depth);
        row = r == 0 && starts_tile(w, p, h->depth - h->slides) ? tile : row;
        int64_t element = holding_of(w->nest, t, r) == h ? element_at(&w->nest->references[r], &w->points[p]) : -1;
        if (element < 0)
            continue;
        visits += last_tile[element] < row;
        for (int since = last_tile[element] < row ? tile : last_tile[element] + 1; since <= tile; since++)
            most = max64(most, ++present[since]);
        last_tile[element] = tile;
    }
    arena_free(&a);
    return most * dtype_bytes(of->type) <= h->bytes ? visits : INT32_MAX;
}

static void assert_policy_runs(arena *a, const nest *n, const schedule *s, uint64_t *seed)
{
    const walk w = walk_of(a, n, s);
    int64_t before = INT64_MAX;
    for (int64_t words = n->reference_count; words < 4000; words += random_between(seed, 1, words)) {
        const traffic t = modelled(a, n, s, NULL, 8 * words);
        for (int k = 0; k < t.array_count && t.total_bytes != before; k++) {
            int64_t bytes = 0, claimed = k ? t.arrays[k].load_bytes : t.arrays[k].store_bytes;
            for (int j = 0; j < t.holding_count; j++)
                if (n->references[t.holdings[j].reference].value->array == t.arrays[k].array)
                    bytes += visits_of(&w, &t, &t.holdings[j]) * dtype_bytes(t.arrays[k].array->type);
            if (bytes > claimed)
                cr_assert_fail("%s in %ld words: %s moves %ld bytes, not %ld", print_nest(a, n), (long)words,
                               t.arrays[k].array->name, (long)bytes, (long)claimed);
        }
        before = t.total_bytes;
    }
}

Test(holdings, suffice_on_random_schedules)
{
    for (uint64_t round = 0; round < 1000; round++) {
        arena a = {0};
        uint64_t seed = ~round;
        const nest *n = random_nest(&a, &seed);
        const schedule s = random_schedule(&a, n, &seed);
        assert_policy_runs(&a, n, &s, &seed);
        arena_free(&a);
    }
}

Test(holdings, suffice_on_the_schedules_of_kernels)
{
    static const char *const sources[] = {
        "size i = 29; size j = 19; size k = 13; C[i,j] = A[i,k] * B[k,j]",
        ("size b = 2; size h, w = 5; size k = 9; size c = 2; size r, s = 3; array I[b,h,w,c] pad 0\n"
         "O[b,h,w,k] = I[b,h+r-1,w+s-1,c] * W[r,s,c,k]"),
        "size h, w = 5; size k, c = 5; size r, s = 3; I[2*h+r,2*w+s,c] = O[h,w,k] * W[r,s,c,k]",
        "size h, w = 6; size k, c = 5; size r, s = 3; W[r,s,c,k] = O[h,w,k] * I[2*h+r,2*w+s,c]",
    };
    const machine host = {"test", {"avx2", "", 32, 16, true, false},    2,
                          2,      {{1024, 64, 8, 1}, {8192, 64, 8, 1}}, .memory_bytes = 1 << 30};
    for (uint64_t k = 0, seed = 0; k < sizeof sources / sizeof *sources; k++) {
        arena a = {0};
        nest_plan plan;
        cr_assert(nest_plan_make(&a, nest_from(&a, sources[k]), &host, 2, kernel_choose, &plan));
        for (int piece = 0; piece < plan.kernel_count; piece++) {
            const schedule s = kernel_plan_schedule(&a, plan.kernels[piece]);
            assert_policy_runs(&a, kernel_plan_nest(&a, plan.kernels[piece]), &s, &seed);
        }
        arena_free(&a);
    }
}
