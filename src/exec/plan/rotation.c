/* After n passes the contents of the buffer at place i lie in the memory of that at i + n. So the places fall into
 * orbits of i, i + n, i + 2n…, and each orbit's copies can start at a buffer whose contents are not wanted. */
#include "exec/plan/rotation.h"

#include "base/integer.h"

/* A place in the orbit whose buffer is not kept, or -1. */
static int unkept_place(const rotation *r, const bool *is_kept, int orbit, int passes)
{
    for (int place = orbit; place < r->count; place += (int)gcd64(r->count, passes))
        if (!is_kept[r->buffers[place]])
            return place;
    return -1;
}

bool rotation_needs_scratch(const rotation *r, const bool *is_kept)
{
    for (int passes = 1; passes < r->count; passes++)
        for (int orbit = 0; orbit < gcd64(r->count, passes); orbit++)
            if (unkept_place(r, is_kept, orbit, passes) < 0)
                return true;
    return false;
}

static void add_orbit(arena *a, const rotation *r, const bool *is_kept, int scratch, int orbit, int passes)
{
    copy_list *list = &r->homeward[passes];
    const int unkept = unkept_place(r, is_kept, orbit, passes), last = unkept < 0 ? orbit : unkept;
    int place = (last + passes) % r->count;
    if (unkept < 0)
        *ARENA_PUSH(a, list->copies, list->count) = (buffer_copy_pair){scratch, r->buffers[place]};

    for (; place != last; place = (place + passes) % r->count)
        if (is_kept[r->buffers[place]])
            *ARENA_PUSH(a, list->copies, list->count) =
                (buffer_copy_pair){r->buffers[place], r->buffers[(place + passes) % r->count]};

    if (unkept < 0)
        *ARENA_PUSH(a, list->copies, list->count) = (buffer_copy_pair){r->buffers[last], scratch};
}

void rotation_plan_copies(arena *a, rotation *r, const bool *is_kept, int scratch)
{
    r->homeward = ARENA_NEW(a, copy_list, r->count);
    for (int passes = 1; passes < r->count; passes++)
        for (int orbit = 0; orbit < gcd64(r->count, passes); orbit++)
            add_orbit(a, r, is_kept, scratch, orbit, passes);
}
