/* Descends on modelled time from two grids: that of the dual LP, which moves least if the operands can be put anywhere,
 * and that which leaves the largest operand where it is. */
#include "dist/placing.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "loopnest/counting/region.h"
#include "loopnest/support.h"

#include <math.h>

enum { MAX_DESCENTS = 64 };

typedef struct {
    placement placement;
    double seconds;
    double excess; /* bytes past the room */
} candidate;

typedef struct {
    const placing *placing;
    const task *task;
    division *homes; /* scratch */
} search;

static candidate judge(const search *s, const placement *p)
{
    const estimate e = placing_estimate(s->placing, p, s->homes);
    return (candidate){*p, e.seconds + e.later_seconds, fmax(e.bytes - (double)s->placing->room_bytes, 0)};
}

/* Adds panels until the room suffices, each time along the loop that frees most for the time that it costs. */
static candidate fit_panels(const search *s, const division *grid)
{
    const placement whole = placement_of_grid(grid);
    candidate now = judge(s, &whole);
    while (now.excess > 0 && !s->task->call && !s->task->is_sparse && grid->ranks) {
        candidate best = now;
        double best_rate = 0;
        FOR_EACH_LOOP (l, s->task->cuttable) {
            placement more = now.placement;
            more.panels[l] += (more.panels[l] + 1) / 2;
            if (placement_panel_count(&more) > MAX_PANELS)
                continue;
            const candidate c = judge(s, &more);
            const double rate = (now.excess - c.excess) / fmax(c.seconds - now.seconds, 1e-9 * now.seconds);
            best = rate > best_rate ? c : best;
            best_rate = fmax(best_rate, rate);
        }
        if (best_rate == 0)
            break;
        now = best;
    }
    return now;
}

static bool keeps_given_parts(const search *s, const division *grid)
{
    for (int l = 0; l < s->task->nest->loop_count; l++)
        if (s->placing->request.given[l] && s->placing->request.given[l] != division_parts(grid, l))
            return false;
    return true;
}

static bool is_better(const candidate *c, const candidate *than)
{
    return c->excess != than->excess ? c->excess < than->excess : c->seconds < than->seconds * (1 - 1e-6);
}

static void consider(const search *s, division grid, candidate *best)
{
    grid.cyclic |= s->task->listed;
    FOR_EACH_LOOP (l, grid.cyclic)
        grid.cyclic &= division_parts(&grid, l) > 1 ? grid.cyclic : ~LOOP_BIT(l);
    if (!keeps_given_parts(s, &grid) || (best->excess < INFINITY && division_equal(&grid, &best->placement.grid)))
        return;
    const candidate c = fit_panels(s, &grid);
    if (is_better(&c, best))
        *best = c;
}

/* The digit becomes the last cut. */
static division with_digit_moved(const division *grid, int digit, int along)
{
    division moved = *grid;
    for (int c = digit; c + 1 < grid->cut_count; c++)
        moved.cuts[c] = grid->cuts[c + 1];
    moved.cuts[grid->cut_count - 1] = (cut){along, grid->cuts[digit].parts, grid->cuts[digit].stride};
    return moved;
}

static void consider_neighbours(const search *s, const division *grid, candidate *best)
{
    for (int c = 0; c < grid->cut_count; c++) {
        consider(s, with_digit_moved(grid, c, CUT_IDLE), best);
        FOR_EACH_LOOP (l, s->task->cuttable)
            if (division_parts(grid, l) < s->task->nest->loops[l].extent)
                consider(s, with_digit_moved(grid, c, l), best);
        for (int d = 0; d < c; d++) {
            division swapped = *grid;
            swapped.cuts[c].along = grid->cuts[d].along;
            swapped.cuts[d].along = grid->cuts[c].along;
            if (grid->cuts[c].along != grid->cuts[d].along)
                consider(s, swapped, best);
        }
    }
    FOR_EACH_LOOP (l, s->task->cuttable) {
        division dealt = *grid;
        dealt.cyclic ^= LOOP_BIT(l);
        if (s->task->nest->constraint_count || grid->cyclic & LOOP_BIT(l))
            consider(s, dealt, best);
    }
}

static void descend_from(const search *s, division grid, candidate *best)
{
    candidate now = {.excess = INFINITY};
    consider(s, grid, &now);
    for (int step = 0; step < MAX_DESCENTS && now.excess < INFINITY; step++) {
        const candidate before = now;
        consider_neighbours(s, &before.placement.grid, &now);
        if (!is_better(&now, &before))
            break;
    }
    if (is_better(&now, best))
        *best = now;
}

static division division_of_grid(const nest *n, rank_grid found)
{
    division grid = division_start((int)grid_ranks(n, &found));
    grid.cyclic = found.cyclic;
    for (cut *c = grid.cuts; c < grid.cuts + grid.cut_count; c++) {
        for (c->along = 0; found.parts[c->along] % c->parts;)
            c->along++;
        found.parts[c->along] /= c->parts;
    }
    return grid;
}

static division grid_of_dual(arena *a, const placing *s)
{
    return division_of_grid(s->task->nest, grid_search(a, s->task->nest, &s->request));
}

/* The dual knows nothing of patterns. This has the user's parts, and gives the other ranks to the longest loop. */
static division grid_of_request(const placing *s)
{
    const nest *n = s->task->nest;
    rank_grid found = {0};
    int longest = -1;
    for (int l = 0; l < n->loop_count; l++) {
        found.parts[l] = max64(s->request.given[l], 1);
        if (!s->request.given[l] && (longest < 0 || n->loops[l].extent > n->loops[longest].extent))
            longest = l;
    }
    if (longest >= 0)
        found.parts[longest] = max64(s->cluster->ranks / grid_ranks(n, &found), 1);
    return division_of_grid(n, found);
}

/* The grid that cuts each loop as the layout cuts the axis that it runs along. */
static division grid_of_layout(const task *t, const task_access *x, const division *layout)
{
    division grid = *layout;
    grid.cyclic = 0;
    for (cut *c = grid.cuts; c < grid.cuts + grid.cut_count; c++) {
        const int l = access_leading_loop(t, x, c->along);
        const bool follows = l >= 0 && t->cuttable & LOOP_BIT(l);
        grid.cyclic |= follows && layout->cyclic >> c->along & 1 ? LOOP_BIT(l) : 0;
        c->along = follows ? l : CUT_IDLE;
    }
    return grid;
}

/* All digits are idle if no operand is spread yet. */
static division grid_of_largest_operand(const placing *s)
{
    division grid = division_start(s->cluster->ranks);
    double largest = 0;
    for (int k = 0; k < s->task->access_count; k++) {
        const task_access *x = &s->task->accesses[k];
        const operand_state *state = k == 0 ? &s->base : &s->operands[k];
        const double bytes = state->weight * array_expected_bytes(x->value->array);
        if (state->home && state->home->ranks && bytes > largest) {
            grid = grid_of_layout(s->task, x, state->home);
            largest = bytes;
        }
    }
    return grid;
}

/* Whether every rank may run all of it, which spares tiny statements their messages. */
static bool is_small(const task *t)
{
    span loops[NEST_MAX_LOOPS], box[ARRAY_MAX_RANK];
    for (int l = 0; l < t->nest->loop_count; l++)
        loops[l] = span_whole(t->nest->loops[l].extent);
    for (int k = 0; k < t->access_count; k++) {
        const array *of = t->accesses[k].value->array;
        const int64_t elements = k < t->result_count                       ? array_elements(of)
                                 : access_box(&t->accesses[k], loops, box) ? box_volume(of->rank, box)
                                                                           : 0;
        if (elements > SMALL_ARRAY_BYTES / dtype_bytes(of->type))
            return false;
    }
    return true;
}

placement placing_search(arena *a, const placing *s, const placement *earlier)
{
    const task *t = s->task;
    const search state = {s, t, ARENA_NEW(a, division, t->access_count)};
    const division idle = division_start(s->cluster->ranks);
    candidate best = {.placement = placement_of_grid(&idle), .excess = INFINITY};
    const bool small = is_small(t);
    if (small)
        consider(&state, (division){0}, &best);
    if (earlier)
        descend_from(&state, earlier->grid, &best);
    else if (!t->call && t->cuttable && nest_box_points(t->nest) > 0 && (!small || !keeps_given_parts(&state, &idle)))
        descend_from(&state, t->is_sparse ? grid_of_request(s) : grid_of_dual(a, s), &best);
    descend_from(&state, grid_of_largest_operand(s), &best);
    return best.placement;
}
