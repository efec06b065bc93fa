#include "tiler/nests.h"

#include "base/integer.h"
#include "base/random.h"
#include "base/text.h"
#include "lang/print.h"
#include "support/evaluate.h"
#include "tiler/own_schedule.h"
#include "tiler/simulate.h"

#include <criterion/criterion.h>

const nest *nest_from(arena *a, const char *source)
{
    const program *p = support_parse(a, source, DTYPE_F64);
    return p->body.statements[p->body.count - 1].nest;
}

static bool one_in(uint64_t *seed, int n)
{
    return random_between(seed, 1, n) == 1;
}

enum { MAX_LOOPS = 4, MAX_AXES = 3 };

typedef struct {
    int rank;
    int coefficient[MAX_AXES][MAX_LOOPS];
} random_map;

static random_map draw_map(uint64_t *seed, int rank, int loops)
{
    static const int coefficients[] = {1, 1, 1, -1, 2, 3};
    random_map map = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        map.coefficient[axis][random_between(seed, 0, loops - 1)] = 1;
        while (one_in(seed, 3))
            map.coefficient[axis][random_between(seed, 0, loops - 1)] = coefficients[random_between(seed, 0, 5)];
    }
    return map;
}

static void add_reference(text *t, char name, const random_map *map, const int *extents, uint64_t *seed)
{
    text_add(t, "%c[", name);
    for (int axis = 0; axis < map->rank; axis++) {
        int offset = (int)random_between(seed, 0, 2);
        for (int l = 0; l < MAX_LOOPS; l++)
            offset += map->coefficient[axis][l] < 0 ? extents[l] - 1 : 0;
        text_add(t, "%s%d", axis ? "," : "", offset);
        for (int l = 0; l < MAX_LOOPS; l++)
            if (map->coefficient[axis][l])
                text_add(t, "%+d*%c", map->coefficient[axis][l], 'i' + l);
    }
    text_add(t, "]");
}

static const char *random_source(arena *a, uint64_t *seed)
{
    static const int longest[] = {0, 60, 40, 13, 7};
    text head = {.arena = a}, body = {.arena = a};
    int loops = (int)random_between(seed, 1, MAX_LOOPS), extents[MAX_LOOPS] = {0};
    for (int l = 0; l < loops; l++) {
        extents[l] = (int)random_between(seed, 1, longest[loops]);
        text_line(&head, "size %c = %d", 'i' + l, extents[l]);
    }
    for (char name = 'A', last = (char)random_between(seed, 'B', 'D'); name <= last; name++) {
        random_map map = draw_map(seed, (int)random_between(seed, 1, MAX_AXES), loops);
        if (name > 'A' && one_in(seed, 4))
            text_line(&head, "array %c[%.*s] pad 0", name, 2 * map.rank - 1, "9,6,8");
        do {
            add_reference(&body, name, &map, extents, seed);
            text_add(&body, name > 'A' ? " * " : one_in(seed, 2) ? " = " : " += ");
            if (one_in(seed, 4))
                map = draw_map(seed, map.rank, loops);
        } while (name > 'A' && one_in(seed, 3));
    }
    text_add(&body, "value(i)");
    for (int l = 1; l < loops; l++)
        text_add(&body, " * value(%c)", 'i' + l);
    return arena_format(a, "%s%s", text_string(&head), text_string(&body));
}

const nest *constrained(arena *a, const nest *n, affine at_least_zero)
{
    nest *copy = nest_copy(a, n);
    copy->constraints = ARENA_NEW(a, affine, ++copy->constraint_count);
    for (int c = 0; c < copy->constraint_count; c++)
        copy->constraints[c] = c < n->constraint_count ? n->constraints[c] : at_least_zero;
    return copy;
}

const nest *random_nest(arena *a, uint64_t *seed)
{
    const nest *n = nest_from(a, random_source(a, seed));
    while (n->constraint_count < 3 && one_in(seed, 3)) {
        affine limit = {.constant = random_between(seed, -3, 5)};
        for (int k = 0; k < 3; k++)
            limit.coefficient[random_between(seed, 0, n->loop_count - 1)] = random_between(seed, k ? -2 : 1, 2);
        n = constrained(a, n, limit);
    }
    return n;
}

static int draw_forms(const nest *n, uint64_t *seed, schedule_loop *forms)
{
    int count = 0, kind = (int)random_between(seed, 0, 3);
    int64_t unit = 1;
    for (int l = n->loop_count - 1; l >= 0; l--) {
        if (kind == 1 && count && one_in(seed, 2)) {
            forms[count - 1].along.coefficient[l] = unit;
        } else {
            forms[count++] = (schedule_loop){.along = affine_of_loop(l)};
            unit = 1;
        }
        unit *= n->loops[l].extent + one_in(seed, 4);
        if (kind >= 2 && one_in(seed, 2))
            forms[count - 1].along.coefficient[random_between(seed, 0, n->loop_count - 1)] +=
                random_between(seed, -1, 2);
        if (kind == 3 && one_in(seed, 3))
            forms[count++] = (schedule_loop){.along = affine_of_loop(l), .modulo = random_between(seed, 0, 3)};
    }
    return count;
}

schedule random_schedule(arena *a, const nest *n, uint64_t *seed)
{
    schedule_loop forms[2 * NEST_MAX_LOOPS];
    int form_count = draw_forms(n, seed, forms);
    schedule s = {0};
    for (int64_t left = random_between(seed, 0, 7); left > 0 && form_count; left--) {
        schedule_loop *cut = ARENA_PUSH(a, s.loops, s.loop_count);
        *cut = forms[random_between(seed, 0, form_count - 1)];
        cut->step = random_between(seed, 1, 3 * left);
    }
    return s;
}

schedule schedule_from(arena *a, const nest *n, const char *tiles, const char *order)
{
    schedule s;
    hbltile_diag diag;
    cr_assert(own_schedule_parse(a, n, tiles, order, NULL, &s, &diag), "%s", diag.message);
    return s;
}

traffic modelled(arena *a, const nest *n, const schedule *s, const tile_rules *rules, int64_t capacity_bytes)
{
    traffic t;
    hbltile_diag diag;
    cr_assert(traffic_of_schedule(a, n, s, rules, 1, &capacity_bytes, &t, &diag), "%s", diag.message);
    return t;
}

traffic simulated(arena *a, const nest *n, const schedule *s, int64_t capacity_bytes)
{
    traffic t;
    hbltile_diag diag;
    cr_assert(simulate_schedule(a, n, s, (cache_shape){0}, 1, &capacity_bytes, &t, NULL, &diag), "%s", diag.message);
    return t;
}

void assert_honest(arena *a, const nest *n, const schedule *s, const traffic *claimed)
{
    const traffic real = simulated(a, n, s, claimed->capacity_bytes);
    int64_t loads = 0, real_loads = 0, total = 0, held = 0;
    for (int k = 0; k < claimed->array_count; k++) {
        loads += claimed->arrays[k].load_bytes;
        real_loads += real.arrays[k].load_bytes;
        total += claimed->arrays[k].load_bytes + claimed->arrays[k].store_bytes;
    }
    for (int k = 0; k < claimed->holding_count; k++)
        held += claimed->holdings[k].bytes;
    if (loads < real_loads || total != claimed->total_bytes || held > claimed->capacity_bytes)
        cr_assert_fail("%s\nin %ld bytes: claims %ld of loads and holds %ld, but needs %ld of loads", print_nest(a, n),
                       (long)claimed->capacity_bytes, (long)loads, (long)held, (long)real_loads);
}
