#include "report/epilogue.h"

#include "base/integer.h"
#include "loopnest/counting/count.h"
#include "loopnest/draft.h"
#include "tiler/kernel/kernel_plan.h"
#include "tiler/stream.h"

#include <string.h>

const nest *epilogue_of(arena *a, const listing *list, int number)
{
    const kernel_plan *kernel = list->kernels ? list->kernels[number] : NULL;
    const nest *whole = kernel ? kernel->shape->whole : NULL;
    if (!whole || !whole->epilogue)
        return NULL;

    hbltile_diag refusal;
    return draft_finish(a, draft_of_left_side(a, whole), whole->references[0], whole->epilogue, 0, &refusal);
}

static bool touches(const nest *n, const array *of)
{
    for (int r = 0; r < n->reference_count; r++)
        if (n->references[r].value->array == of)
            return true;
    return false;
}

int64_t epilogue_own_bytes(const nest *consumer, const nest *sum)
{
    const array *arrays[NEST_MAX_REFERENCES];
    int place[NEST_MAX_REFERENCES];
    int64_t bytes = 0;
    for (int k = nest_arrays(consumer, arrays, place) - 1; k > 0; k--)
        if (!touches(sum, arrays[k]) && !arrays[k]->symmetry)
            bytes = saturating_add(
                bytes, saturating_mul(count_array_footprint(consumer, arrays[k]).low, dtype_bytes(arrays[k]->type)));
    return bytes;
}

static void add_loads(traffic *moved, const array *of, int64_t bytes)
{
    int k = 0;
    while (k < moved->array_count && moved->arrays[k].array != of)
        k++;
    if (k == moved->array_count)
        moved->arrays[moved->array_count++].array = of;
    moved->arrays[k].load_bytes = saturating_add(moved->arrays[k].load_bytes, bytes);
    moved->total_bytes = saturating_add(moved->total_bytes, bytes);
}

static bool is_first_of_its_kind(const nest *n, int r)
{
    for (int earlier = 0; earlier < r; earlier++)
        if (reference_equal(&n->references[earlier], &n->references[r]))
            return false;
    return true;
}

traffic epilogue_traffic(arena *a, const nest *consumer, const traffic *sum)
{
    traffic moved = *sum;
    moved.arrays = ARENA_NEW(a, array_traffic, sum->array_count + consumer->reference_count);
    memcpy(moved.arrays, sum->arrays, (size_t)sum->array_count * sizeof *sum->arrays);

    int64_t room = sum->capacity_bytes;
    for (int k = 0; k < sum->holding_count; k++)
        room -= sum->holdings[k].bytes;

    /* An operand that is used again, as a bias is, stays if there is room for it. Else each use loads it. */
    const int64_t uses = count_iterations(consumer).high;
    for (int r = 1; r < consumer->reference_count; r++) {
        const array *of = consumer->references[r].value->array;
        if (of == consumer->references[0].value->array || !is_first_of_its_kind(consumer, r))
            continue;

        const int64_t once = saturating_mul(count_footprint(consumer, r).high, dtype_bytes(of->type));
        const int64_t each_use = saturating_mul(uses, dtype_bytes(of->type));
        const bool stays = once < each_use && once <= room;
        room -= stays ? once : 0;
        add_loads(&moved, of, stays ? once : each_use);
    }
    return moved;
}
