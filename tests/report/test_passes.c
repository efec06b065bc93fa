#include "loopnest/counting/count.h"
#include "report/listing.h"
#include "support/random_blocks.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(report_passes, .timeout = 120);

static listing listed(arena *a, const char *source)
{
    hbltile_diag diag;
    const bindings given = {.for_analysis = true};
    const program_forms forms = {.analysed = loopnest_parse(a, source, strlen(source), &given, &diag)};
    cr_assert(forms.analysed, "%s\n%s", source, diag.message);

    listing list;
    cr_assert(listing_of_statements(a, &forms, &(settings){0}, &list, &diag), "%s\n%s", source, diag.message);
    return list;
}

static interval iterations_in_all(arena *a, const listing *list)
{
    interval all = {0};
    for (int i = 0; i < list->count; i++) {
        if (list->nests[i]->name[0] == 'n') /* the counters that `until` tests are not written out */
            continue;
        const pass_sum sum = passes_summed(a, &list->passes[i], list->nests[i]);
        all.low += sum.least * count_iterations(sum.nest).low;
        all.high += sum.most * count_iterations(sum.nest).high;
    }
    return all;
}

Test(report_passes, add_up_to_those_of_the_program_written_out)
{
    int exact = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        arena a = {0};
        const twins texts = support_random_function(&a, seed);
        const listing blocks = listed(&a, texts.looped), written_out = listed(&a, texts.unrolled);
        const interval claimed = iterations_in_all(&a, &blocks);
        const int64_t counted = iterations_in_all(&a, &written_out).low;
        cr_assert(claimed.low <= counted && counted <= claimed.high, "%s\nhas %ld iterations, not %ld to %ld",
                  texts.looped, (long)counted, (long)claimed.low, (long)claimed.high);
        exact += claimed.low == claimed.high;
        arena_free(&a);
    }
    cr_expect_geq(exact, 20);
}

Test(report_passes, of_derivatives_keep_no_index_of_a_for)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        arena a = {0};
        const char *source = arena_format(&a, "%s\nloss = y[i] * y[i]; g = grad(loss, x); h = hvp(loss, x, x)",
                                          support_random_function(&a, seed).looped);
        const listing list = listed(&a, source);
        for (int i = 0; i < list.count; i++)
            for (int l = 0; l < list.nests[i]->loop_count; l++)
                cr_assert_neq(list.nests[i]->loops[l].name[0], 't', "%s", source);
        arena_free(&a);
    }
}
