#include "report/statement_parts.h"

#include "base/integer.h"
#include "base/text.h"
#include "loopnest/counting/count.h"

static bool share_a_statement(const nest *first, const nest *second)
{
    return !first->derived && !second->derived && first->at.line == second->at.line &&
           first->at.column == second->at.column;
}

static bool takes(const nest *n, const value *made)
{
    bool found = n->base == made;
    for (int r = 1; r < n->reference_count; r++)
        found |= n->references[r].value == made;
    return found;
}

/* Whether a later nest of the same statement takes the first one's result. */
static bool is_handed_on(const nest *const *nests, int count)
{
    for (int later = 1; later < count && share_a_statement(nests[0], nests[later]); later++)
        if (takes(nests[later], nests[0]->references[0].value))
            return true;
    return false;
}

static void link_parts(arena *a, const nest *const *nests, statement_part *parts, int count)
{
    for (int later = 0; later < count; later++) {
        const nest *n = nests[later];
        bool *receives = ARENA_NEW(a, bool, n->reference_count);
        parts[later] =
            (statement_part){.number = later + 1, .count = count, .hands_on = later + 1 < count, .receives = receives};

        for (int earlier = 0; earlier < later; earlier++) {
            const value *made = nests[earlier]->references[0].value;
            if (n->base == made && n->accumulates)
                parts[later].continues = parts[earlier].is_continued = true;
            for (int r = 1; r < n->reference_count; r++)
                receives[r] |= n->references[r].value == made;
        }
    }
}

statement_part *statement_parts_of(arena *a, const nest *const *nests, int count)
{
    statement_part *parts = ARENA_NEW(a, statement_part, count);
    for (int first = 0, end = 0; first < count; first = end) {
        end = first + 1;
        while (is_handed_on(nests + end - 1, count - end + 1))
            end++;
        if (end - first > 1)
            link_parts(a, nests + first, parts + first, end - first);
    }
    return parts;
}

/* How many transfers of each element of the reference are spared. */
static int handovers(const statement_part *part, int r)
{
    if (r == 0)
        return (int)part->hands_on + (int)part->continues;
    return part->receives && part->receives[r];
}

int64_t statement_part_handed_bytes(const statement_part *part, const nest *n)
{
    int64_t bytes = 0;
    for (int r = 0; r < n->reference_count; r++) {
        const int64_t each = (int64_t)handovers(part, r) * dtype_bytes(n->references[r].value->array->type);
        bool is_repeat = false;
        for (int earlier = 1; earlier < r; earlier++)
            is_repeat |= reference_equal(&n->references[earlier], &n->references[r]);
        if (each > 0 && !is_repeat)
            bytes = saturating_add(bytes, saturating_mul(count_footprint(n, r).high, each));
    }
    return bytes;
}

const char *statement_part_handed_names(arena *a, const statement_part *part, const nest *n)
{
    text names = {.arena = a};
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        bool is_new = handovers(part, r) > 0;
        for (int earlier = 0; earlier < r; earlier++)
            is_new &= !handovers(part, earlier) || n->references[earlier].value->array != of;
        if (is_new)
            text_add(&names, "%s%s", names.length ? ", " : "", of->name);
    }
    return text_string(&names);
}
