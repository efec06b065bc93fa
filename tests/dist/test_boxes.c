#include "base/random.h"
#include "dist/division.h"

#include <criterion/criterion.h>

TestSuite(boxes, .timeout = 60);

static bool has(span s, int64_t x)
{
    return x >= s.first && x <= span_last(s) && (x - s.first) % s.step == 0;
}

static span any_span(uint64_t *state)
{
    const int64_t first = random_between(state, -20, 20), step = random_between(state, 1, 6);
    return (span){first, step, random_between(state, 0, 12)};
}

Test(boxes, intersections_and_preimages_agree_with_enumeration)
{
    uint64_t state = 1;
    for (int trial = 0; trial < 3000; trial++) {
        const span s = any_span(&state), t = any_span(&state);
        const int64_t size = random_between(&state, 1, 4), factor = trial % 2 ? size : -size;
        const int64_t offset = random_between(&state, -9, 9);
        const span both = span_intersect(s, t), back = span_preimage(s, factor, offset, t);
        bool right = true;
        for (int64_t x = -30; x < 100; x++)
            right &=
                has(both, x) == (has(s, x) && has(t, x)) && has(back, x) == (has(t, x) && has(s, factor * x + offset));
        cr_assert(right, "trial %d", trial);
    }
}

Test(boxes, a_layout_gives_each_element_to_one_rank)
{
    enum { ROWS = 13, COLUMNS = 5 };
    const array of = {.name = "X", .rank = 2, .shape = (const int64_t[]){ROWS, COLUMNS}};
    uint64_t state = 2;
    for (int ranks = 1; ranks <= 100; ranks++) {
        division layout = division_start(ranks);
        for (int c = 0; c < layout.cut_count; c++)
            layout.cuts[c].along = (int)random_between(&state, CUT_IDLE, 1);
        layout.cyclic = (uint32_t)random_between(&state, 0, 3);
        layout_complete(&layout, &of, 0);
        for (int at = 0; at < ROWS * COLUMNS; at++) {
            int owners = 0;
            span box[2];
            for (int rank = 0; rank < ranks + 2; rank++)
                owners += layout_box(&layout, &of, rank, box) && has(box[0], at / COLUMNS) && has(box[1], at % COLUMNS);
            cr_assert_eq(owners, 1, "element %d on %d ranks", at, ranks);
        }
    }
}
