/* An array that streams through the group is prefetched by one member: of those that read it, the one with the most
 * arithmetic to hide the wait behind. */
#include "opt/fusion/look_ahead.h"

enum { MAX_TILE_SHARE = 6 }; /* the second cache must hold this many of its tiles */

static bool moves_with_slab(const member *m, const reference *r)
{
    return reference_offset(r).coefficient[m->windows[m->depth - 1].loop] != 0;
}

static double work_of(const member *m)
{
    return (double)nest_box_points(m->of->nest) * m->of->operations;
}

/* The first member to read it has to wait for it in any case, so a tie goes to a later one. */
static bool is_busiest_reader(const draft_group *d, int place, const value *v)
{
    const member *own = &d->members[place];
    for (const member *other = d->members; other < d->members + d->count; other++) {
        const nest *n = other->of->nest;
        for (int r = 1; other != own && r < n->reference_count; r++)
            if (n->references[r].value == v && moves_with_slab(other, &n->references[r]) &&
                (work_of(other) > work_of(own) || (work_of(other) == work_of(own) && other > own)))
                return false;
    }
    return true;
}

const int64_t *look_ahead_offsets(arena *a, const draft_group *d, int place, const machine *m)
{
    const member *own = &d->members[place];
    const nest *n = own->of->nest;
    const double cache = (double)m->caches[m->cache_count > 1].bytes;
    const schedule_window *w = &own->windows[own->depth - 1];
    const int64_t step = w->scale * d->bands[own->bands[own->depth - 1]].step;

    int64_t *offsets = NULL;
    for (int r = 1; r < n->reference_count; r++) {
        const reference *read = &n->references[r];
        const bool streams = draft_maker(d, read->value) < 0 && member_tile_bytes(d, own, r, 0) > 2 * cache &&
                             member_tile_bytes(d, own, r, own->depth) <= cache / MAX_TILE_SHARE;
        if (!streams || !moves_with_slab(own, read) || !is_busiest_reader(d, place, read->value))
            continue;
        if (!offsets)
            offsets = ARENA_NEW(a, int64_t, n->reference_count);
        offsets[r] = step * reference_offset(read).coefficient[w->loop];
    }
    return offsets;
}
