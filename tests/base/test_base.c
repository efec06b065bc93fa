#include "base/integer.h"
#include "base/text.h"

#include <criterion/criterion.h>

TestSuite(base, .timeout = 30);

Test(base, a_list_keeps_its_items_as_it_grows)
{
    arena a = {0};
    int *items = NULL, count = 0;
    for (int i = 0; i < 20000; i++)
        *ARENA_PUSH(&a, items, count) = 3 * i;
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += items[i] != 3 * i;
    cr_assert(count == 20000 && wrong == 0);
    arena_free(&a);
}

Test(base, exhaustion_jumps_to_the_caller)
{
    static arena a;
    jmp_buf place;
    arena_on_exhaustion(&place);
    if (setjmp(place) == 0) {
        arena_alloc(&a, SIZE_MAX / 2, 4);
        cr_assert_fail("the allocation returned");
    }
    cr_assert_eq(arena_on_exhaustion(NULL), &place);
}

Test(base, text_indents_blocks)
{
    arena a = {0};
    text t = {.arena = &a};
    text_open(&t, "if (%s)", "x");
    text_line(&t, "y = %d;", 1);
    text_close(&t);
    cr_assert_str_eq(text_string(&t), "if (x) {\n    y = 1;\n}\n");
    arena_free(&a);
}

Test(base, division_rounds_the_same_way_for_both_signs)
{
    cr_assert(floor_div(-7, 2) == -4 && floor_div(7, 2) == 3 && ceil_div(-7, 2) == -3 && ceil_div(7, 2) == 4);
    cr_assert_eq(saturating_mul(INT64_MAX / 2, 3), INT64_MAX);
}
