#include "report/equal_nests.h"

#include "base/text.h"
#include "loopnest/counting/flops.h"
#include "loopnest/table.h"

#include <inttypes.h>

static void describe_forms(text *key, const nest *n, const affine *forms, int count)
{
    text_add(key, "[");
    for (const affine *f = forms; f != forms + count; f++) {
        for (int l = 0; l < n->loop_count; l++)
            text_add(key, "%" PRId64 ",", f->coefficient[l]);
        text_add(key, "%" PRId64 ";", f->constant);
    }
    text_add(key, "]");
}

/* An array goes by the place of its first reference. */
static void describe_reference(text *key, const nest *n, const reference *r)
{
    const array *of = r->value->array;
    int first = 0;
    while (n->references[first].value->array != of)
        first++;

    text_add(key, " %d %s %p", first, dtype_name(of->type), (const void *)of->symmetry);
    for (int axis = 0; axis < of->rank; axis++)
        text_add(key, " %" PRId64, of->shape[axis]);
    describe_forms(key, n, r->subscripts, of->rank);
}

/* All that the figures depend on. */
static text describe(arena *a, const listing *list, int number, const settings *o)
{
    const nest *n = list->nests[number];
    const bool names_matter = o->multiple_of || settings_give_schedule(o);
    text key = {.arena = a};
    const statement_part part = list->parts ? list->parts[number] : (statement_part){0};
    text_add(&key, "%d %d %a", n->reduce, n->accumulates, flops_of_nest(a, n));
    text_add(&key, " %d %d %" PRId64, part.continues, part.is_continued, statement_part_handed_bytes(&part, n));
    for (int l = 0; l < n->loop_count; l++)
        text_add(&key, " %s=%" PRId64, names_matter ? n->loops[l].name : "", n->loops[l].extent);

    describe_forms(&key, n, n->constraints, n->constraint_count);
    describe_forms(&key, n, n->exclusions, n->exclusion_count);
    for (int r = 0; r < n->reference_count; r++)
        describe_reference(&key, n, &n->references[r]);
    return key;
}

const int *equal_nests_of(arena *a, const listing *list, const settings *o)
{
    int *first = ARENA_NEW(a, int, list->count);
    table seen = {.arena = a};
    for (int i = 0; i < list->count; i++) {
        /* The figures of these depend on more than the nest. */
        first[i] = i;
        if (list->in_c || list->schedules || list->passes[i].differ)
            continue;

        text key = describe(a, list, i, o);
        void **known = table_slot(&seen, text_string(&key), key.length);
        if (!*known)
            *known = &first[i];
        first[i] = *(const int *)*known;
    }
    return first;
}
