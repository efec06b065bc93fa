/* The pictures of tiles, against the enumeration of their points. */
#include "base/integer.h"
#include "support/affine_nest.h"
#include "tiler/nests.h"
#include "tiler/raster.h"

#include <criterion/criterion.h>

TestSuite(raster, .timeout = 120);

static int64_t value_at(const affine *f, const nest *n, const int64_t *point)
{
    int64_t sum = f->constant;
    for (int l = 0; l < n->loop_count; l++)
        sum += f->coefficient[l] * point[l];
    return sum;
}

static bool has_point(point_set set, const int64_t *point)
{
    for (int l = 0; l < set.region.loop_count; l++)
        set.region.box[l] = (interval){point[l], point[l]};
    loop_set open;
    return point_set_settle(&set, &open);
}

static int64_t key_at(const schedule_loop *cut, const nest *n, const int64_t *point)
{
    const int64_t form = value_at(&cut->along, n, point);
    return cut->modulo ? form - floor_div(form, cut->modulo) * cut->modulo : form;
}

/* Each point's slab under loop i, by the manual's rule. */
static int64_t *slab_numbers(arena *a, const nest *n, const schedule *s, int i, int count, const int64_t **points)
{
    const schedule_loop *cut = &s->loops[i];
    int64_t *numbers = ARENA_NEW(a, int64_t, count), least = INT64_MAX;
    for (int p = 0; p < count; p++)
        least = min64(least, key_at(cut, n, points[p]));
    for (int p = 0; p < count; p++) {
        numbers[p] = key_at(cut, n, points[p]) - least;
        for (int k = 0; k < i; k++)
            if (s->loops[k].modulo == cut->modulo && affine_equal(&s->loops[k].along, &cut->along))
                numbers[p] %= s->loops[k].step;
        numbers[p] /= cut->step;
    }
    return numbers;
}

Test(raster, typical_tiles_are_tiles_of_the_schedule)
{
    for (uint64_t round = 0; round < 400; round++) {
        arena a = {0};
        uint64_t seed = round;
        const nest *n = random_nest(&a, &seed);
        const schedule s = random_schedule(&a, n, &seed);
        const int64_t **points;
        const int count = support_domain_points(&a, n, &points);
        const point_set *tiles = point_set_tiles(&a, n, &s);
        cr_assert_eq(tiles != NULL, count > 0, "round %d", (int)round);
        int last = -1;
        for (int p = 0; p < count; p++)
            if (has_point(tiles[s.loop_count + n->loop_count], points[p])) {
                cr_assert_eq(last, -1, "round %d", (int)round);
                last = p;
            }
        cr_assert(count == 0 || last >= 0, "round %d", (int)round);
        bool *apart = ARENA_NEW(&a, bool, count);
        for (int i = 0; i < s.loop_count; i++) {
            const int64_t *numbers = slab_numbers(&a, n, &s, i, count, points);
            for (int p = 0; p < count; p++) {
                apart[p] |= numbers[p] != numbers[last];
                if (has_point(tiles[i + 1], points[p]) == apart[p])
                    cr_assert_fail("round %d, loop %d", (int)round, i);
            }
        }
        arena_free(&a);
    }
}

static bool covers(const raster_patch *patch, const int64_t *element)
{
    return element[0] >= patch->span[0].low && element[0] <= patch->span[0].high && element[1] >= patch->span[1].low &&
           element[1] <= patch->span[1].high;
}

static int64_t area(const raster *r)
{
    int64_t sum = 0;
    for (int k = 0; k < r->patch_count; k++)
        sum += interval_length(r->patches[k].span[0]) * interval_length(r->patches[k].span[1]);
    return sum;
}

/* Every patch has a reached element, and in an exact raster the patches are those elements. Gives whether it is one. */
static bool expect_true_raster(arena *a, const nest *n, const raster_source *source, int cells, int round)
{
    const raster made = raster_make(a, 1, source, cells);
    const int64_t **points, width = made.patch_count ? interval_length(made.window[1]) : 0;
    const int count = support_domain_points(a, n, &points);
    bool *hit = ARENA_NEW(a, bool, made.patch_count);
    bool *seen = ARENA_NEW(a, bool, width ? width *interval_length(made.window[0]) : 0);
    int64_t distinct = 0;
    for (int p = 0; p < count; p++) {
        if (!has_point(source->points, points[p]))
            continue;
        const int64_t at[] = {value_at(&source->at[0], n, points[p]), value_at(&source->at[1], n, points[p])};
        int covering = 0;
        for (int k = 0; k < made.patch_count; k++)
            if (covers(&made.patches[k], at)) {
                hit[k] = true;
                covering++;
            }
        if (!width || !covers(&(raster_patch){{made.window[0], made.window[1]}}, at) || covering > 1 ||
            covering < made.exact)
            cr_assert_fail("round %d", round);
        bool *element = &seen[(at[0] - made.window[0].low) * width + at[1] - made.window[1].low];
        distinct += !*element;
        *element = true;
    }
    for (int k = 0; k < made.patch_count; k++)
        cr_assert(hit[k], "round %d", round);
    cr_assert(!made.exact || area(&made) == distinct, "round %d", round);
    return made.exact;
}

Test(raster, shows_the_elements_that_a_tile_reaches)
{
    for (int round = 0; round < 400; round++) {
        arena a = {0};
        uint64_t seed = (uint64_t)round;
        const nest *n = random_nest(&a, &seed);
        const schedule s = random_schedule(&a, n, &seed);
        const point_set *tiles = point_set_tiles(&a, n, &s);
        for (int r = 0; tiles && r < n->reference_count; r++) {
            const reference *ref = &n->references[r];
            const int rank = ref->value->array->rank;
            if (rank == 0)
                continue;
            const raster_source source = {
                point_set_in_array(&a, tiles[round % (s.loop_count + 1)], ref),
                {rank > 1 ? ref->subscripts[0] : (affine){.constant = 0}, ref->subscripts[rank - 1]}};
            cr_assert(expect_true_raster(&a, n, &source, 4096, round), "round %d", round);
            expect_true_raster(&a, n, &source, 3, round);
        }
        arena_free(&a);
    }
}

Test(raster, a_huge_triangle_covers_half_of_its_square)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j, k = 1000000; C[i,j] = A[i,k] * A[j,k] where j <= i");
    const raster_source source = {point_set_of(&a, n), {affine_of_loop(0), affine_of_loop(1)}};
    const raster made = raster_make(&a, 1, &source, 100);
    cr_assert_not(made.exact);
    cr_assert_eq(area(&made), INT64_C(10000) * 10000 * (100 * 101 / 2));
    arena_free(&a);
}
