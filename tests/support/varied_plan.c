#include "support/varied_plan.h"

#include "base/random.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_search.h"

static uint64_t variation;

static void vary_plan(kernel_plan *k)
{
    if (random_between(&variation, 0, 5) == 0) {
        kernel_choose_first(k);
        return;
    }

    kernel_plan others[24];
    arena scratch = {0};
    int count = kernel_search(&scratch, k->shape, k->machine, k->threads, 24, others);
    arena_free(&scratch);
    *k = others[random_between(&variation, 0, count - 1)];
    for (int change = 0; change < 12; change++) {
        kernel_plan varied = *k;
        if (kernel_plan_vary(&varied, &variation))
            *k = varied;
    }
}

kernel_chooser *support_varied_plans(uint64_t seed)
{
    variation = seed;
    return vary_plan;
}
