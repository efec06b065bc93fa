#include "ad/conditions.h"

#include "ad/substitute.h"
#include "loopnest/counting/shadow.h"

/* The constraints that the elements with points meet. */
static region elements_with_points(arena *a, const nest *n, bool *exact)
{
    const region domain = region_of(a, n, NULL, 0);
    return shadow_of(a, &domain, reference_loops(&n->references[0]), exact);
}

bool conditions_spare_all(const nest *n)
{
    if (!n->constraint_count)
        return true;

    arena scratch = {0};
    bool exact;
    const int remaining = elements_with_points(&scratch, n, &exact).constraint_count;
    arena_free(&scratch);
    return exact && !remaining;
}

bool conditions_imply(const nest *n, const affine *at_least_zero)
{
    affine broken = {.constant = -1};
    affine_add_multiple(&broken, -1, at_least_zero);

    arena scratch = {0};
    const region domain = region_of(&scratch, n, NULL, 0), counterexamples = shadow_with(&scratch, &domain, &broken);
    const bool implied = shadow_is_empty(&scratch, &counterexamples);
    arena_free(&scratch);
    return implied;
}

bool conditions_hold_for(const nest *maker, const nest *reader, const reference *read)
{
    arena scratch = {0};
    bool holds;
    const region made = elements_with_points(&scratch, maker, &holds);

    affine images[NEST_MAX_LOOPS] = {0};
    substitute_images(maker, read->subscripts, images);
    for (int c = 0; holds && c < made.constraint_count; c++)
        holds = conditions_imply(reader, substitute_forms(&scratch, &made.constraints[c], 1, images));
    arena_free(&scratch);
    return holds;
}
