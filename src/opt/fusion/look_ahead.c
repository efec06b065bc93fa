/* An array that streams through the group is prefetched by one member: of those that read it, the one with the most
 * arithmetic to hide the wait behind, for each stream that it has. So memory is kept busy throughout a slab. */
#include "opt/fusion/look_ahead.h"

enum {
    MAX_TILE_SHARE = 6, /* the second cache must hold this many of its tiles */
    MAX_STREAMS = 16
};

typedef struct {
    const draft_group *draft;
    double cache_bytes;
    int loads[GROUP_MAX_STATEMENTS]; /* the streams that each member prefetches or writes */
    int count;
    const value *values[MAX_STREAMS];
    int takers[MAX_STREAMS];
} streams;

static bool is_stream(const streams *s, const member *m, int r)
{
    const reference *own = &m->of->nest->references[r];
    return reference_offset(own).coefficient[m->windows[m->depth - 1].loop] != 0 &&
           member_tile_bytes(s->draft, m, r, 0) > 2 * s->cache_bytes &&
           member_tile_bytes(s->draft, m, r, m->depth) <= s->cache_bytes / MAX_TILE_SHARE;
}

/* The place of the member that prefetches the value, or -1. */
static int taker_of(const streams *s, const value *v)
{
    for (int k = 0; k < s->count; k++)
        if (s->values[k] == v)
            return s->takers[k];
    return -1;
}

/* The first member to read it has to wait for it in any case, so a tie goes to a later one. */
static void assign(streams *s, const value *v)
{
    double most = 0;
    for (int place = 0; place < s->draft->count; place++) {
        const member *m = &s->draft->members[place];
        const nest *n = m->of->nest;
        const double work = (double)nest_box_points(n) * m->of->operations / (s->loads[place] + 1);
        for (int r = 1; r < n->reference_count; r++)
            if (n->references[r].value == v && is_stream(s, m, r) && work >= most) {
                most = work;
                s->takers[s->count] = place;
            }
    }
    s->loads[s->takers[s->count]]++;
    s->values[s->count++] = v;
}

static void assign_all(streams *s)
{
    const draft_group *d = s->draft;
    storage of_member[GROUP_MAX_STATEMENTS];
    draft_storage(d, of_member);
    for (int place = 0; place < d->count; place++)
        s->loads[place] = !of_member[place].depth && is_stream(s, &d->members[place], 0);

    for (const member *m = d->members; m < d->members + d->count; m++)
        for (int r = 1; r < m->of->nest->reference_count && s->count < MAX_STREAMS; r++) {
            const value *v = m->of->nest->references[r].value;
            if (taker_of(s, v) < 0 && draft_maker(d, v) < 0 && is_stream(s, m, r))
                assign(s, v);
        }
}

const int64_t *look_ahead_offsets(arena *a, const draft_group *d, int place, const machine *m)
{
    streams s = {.draft = d, .cache_bytes = (double)m->caches[m->cache_count > 1].bytes};
    assign_all(&s);

    const member *own = &d->members[place];
    const nest *n = own->of->nest;
    const schedule_window *w = &own->windows[own->depth - 1];
    const int64_t step = w->scale * d->bands[own->bands[own->depth - 1]].step;

    int64_t *offsets = NULL;
    for (int r = 1; r < n->reference_count; r++) {
        if (taker_of(&s, n->references[r].value) != place || !is_stream(&s, own, r))
            continue;
        if (!offsets)
            offsets = ARENA_NEW(a, int64_t, n->reference_count);
        offsets[r] = step * reference_offset(&n->references[r]).coefficient[w->loop];
    }
    return offsets;
}
