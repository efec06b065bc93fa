#include "dist/placing.h"

#include "base/integer.h"
#include "base/random.h"
#include "exec/buffer.h"
#include "loopnest/call.h"
#include "loopnest/counting/region.h"
#include "loopnest/support.h"

#include <math.h>

enum { SAMPLED_RANKS = 6, LINE_BYTES = 64, CALL_SLOWNESS = 3 /* of LAPACK's flops, beside a kernel's */ };
enum { FLOPS_OF_A_REQUEST = 400 }; /* the time to find a repacked row's source and owner */

/* The first and the last have the extreme parts; the others stand for the middle. */
static int sampled_rank(int ranks, int k)
{
    uint64_t state = (uint64_t)k;
    return ranks <= SAMPLED_RANKS ? k : k < 2 ? k * (ranks - 1) : (int)random_between(&state, 1, ranks - 2);
}

static double box_bytes(const array *of, const span *box)
{
    double bytes = dtype_bytes(of->type) * (of->sparse_axes ? array_share_of_bytes(of) : 1);
    for (int axis = 0; axis < of->rank; axis++)
        bytes *= (double)box[axis].count;
    return bytes;
}

/* About how many ranks have a piece of the box. */
static double owners_of(const array *of, const division *home, const span *box)
{
    double owners = 1;
    for (int axis = 0; axis < of->rank; axis++) {
        const int64_t parts = division_parts(home, axis);
        const double share = home->cyclic >> axis & 1
                                 ? 1 / (double)gcd64(box[axis].step, parts)
                                 : (double)(span_last(box[axis]) - box[axis].first + 1) / (double)of->shape[axis];
        owners *= fmin(ceil(share * (double)parts), (double)box[axis].count);
    }
    return owners;
}

typedef struct {
    bool in_place; /* the rank's own part holds the box */
    double messages, remote_bytes, copied_bytes;
} fetch;

/* A partial result costs the same, the other way round. */
static fetch fetch_of(const array *of, const division *home, int rank, const span *box)
{
    span own[ARRAY_MAX_RANK], both[ARRAY_MAX_RANK];
    const bool has_part = layout_box(home, of, rank, own);
    if (has_part && box_contains(of->rank, own, box))
        return (fetch){.in_place = true};
    const double bytes = box_bytes(of, box);
    const double near = has_part && box_intersect(of->rank, own, box, both) ? box_bytes(of, both) : 0;
    return (fetch){false, near < bytes ? fmax(owners_of(of, home, box) - (near > 0), 1) : 0, bytes - near, bytes};
}

static double fetch_seconds(const network *net, fetch f)
{
    return f.messages * net->message + f.remote_bytes * net->network_byte + 2 * f.copied_bytes * net->memory_byte;
}

static double spread_seconds(const network *net, const division *home, const spread *wanted, int rank)
{
    span box[ARRAY_MAX_RANK];
    return spread_box(wanted, rank, box) ? fetch_seconds(net, fetch_of(wanted->array, home, rank, box)) : 0;
}

/* The share of the box that meets the constraints, as if each were independent and evenly spread about its mean. */
static double density(const nest *n, const span *loops)
{
    double share = 1;
    for (const affine *f = n->constraints; f != n->constraints + n->constraint_count; f++) {
        double mean = (double)f->constant + 0.5, squares = 1;
        FOR_EACH_LOOP (l, affine_loops(f)) {
            const double width = (double)f->coefficient[l] * (double)(span_last(loops[l]) - loops[l].first);
            mean += (double)f->coefficient[l] * (double)loops[l].first + width / 2;
            squares += width * width;
        }
        share *= fmin(fmax(0.5 + mean / sqrt(squares), 0), 1);
    }
    return share;
}

static double arithmetic_seconds(const placing *s, const span *loops)
{
    const task *t = s->task;
    const double flop = s->cluster->network.flop / s->cluster->threads;
    if (t->call) {
        call part = *t->call;
        for (int l = 0; l < part.loop_count; l++)
            part.loops[l].extent = loops[l].count;
        return CALL_SLOWNESS * call_flops(&part) * flop;
    }
    double points = density(t->nest, loops);
    for (int l = 0; l < t->nest->loop_count; l++)
        points *= (double)loops[l].count;
    return points * t->flops * flop * (nest_compute_type(t->nest) == DTYPE_F32 ? 0.5 : 1);
}

/* Short rows waste cache lines and vectors. */
static double streamed_bytes(const array *of, const span *box)
{
    const int last = of->rank - 1;
    const bool cut_short = last > 0 && box[last].count < of->shape[last];
    return box_bytes(of, box) * (1 + (cut_short ? LINE_BYTES / (double)box[last].count / dtype_bytes(of->type) : 0));
}

/* `panel` has the loops of the rank's first panel, which is its largest. */
static void add_access(const placing *s, const placement *p, int k, const division *home, int rank, const span *loops,
                       const span *panel, estimate *sum)
{
    const network *net = &s->cluster->network;
    const task_access *x = &s->task->accesses[k];
    const array *of = x->value->array;
    span box[ARRAY_MAX_RANK];
    if (!access_box(x, loops, box))
        return;
    fetch f = fetch_of(of, home, rank, box);
    const double whole = box_bytes(of, box), panels = placement_panel_count(p);
    if (f.in_place && placement_copies_panels(p, x))
        f = (fetch){.copied_bytes = whole};
    const double turns = panels / placement_panels_kept(p, x);
    access_box(x, panel, box);
    const double again = fmax(turns * box_bytes(of, box) / whole, 1);
    f = (fetch){f.in_place, f.messages * turns, f.remote_bytes * again, f.copied_bytes * again};
    sum->seconds += panels * streamed_bytes(of, box) * net->memory_byte;
    sum->seconds += fetch_seconds(net, f) * (panels > 1 ? 1 : s->operands[k].weight);
    sum->moved_bytes += f.remote_bytes;
    sum->bytes += f.in_place ? 0 : box_bytes(of, box);
    if (k < s->task->result_count && of->rank == 0 && p->grid.ranks > 1)
        sum->seconds += 2 * log2(s->cluster->ranks) * net->message;
}

static estimate estimate_on_rank(const placing *s, const placement *p, const division *homes, int rank)
{
    const task *t = s->task;
    const network *net = &s->cluster->network;
    estimate sum = {0};
    span loops[NEST_MAX_LOOPS], panel[NEST_MAX_LOOPS];
    if (task_loops(t, p, rank, ALL_PANELS, loops) && task_loops(t, p, rank, 0, panel)) {
        sum.seconds = arithmetic_seconds(s, loops);
        for (int k = 0; k < t->access_count; k++)
            add_access(s, p, k, &homes[k], rank, loops, panel, &sum);
    }
    if (s->base.home)
        sum.seconds += s->base.weight * spread_seconds(net, s->base.home,
                                                       &(spread){.array = t->nest->base->array, .layout = homes}, rank);
    for (int k = 0; k < t->access_count; k++)
        for (const demand *d = s->operands[k].demands; d != s->operands[k].demands + s->operands[k].demand_count; d++)
            sum.later_seconds += d->weight * spread_seconds(net, &homes[k], &d->where, rank);
    return sum;
}

static estimate estimate_with(const placing *s, const placement *p, const division *homes)
{
    estimate most = {0};
    for (int k = 0; k < min64(s->cluster->ranks, SAMPLED_RANKS); k++) {
        const estimate own = estimate_on_rank(s, p, homes, sampled_rank(s->cluster->ranks, k));
        most = (estimate){fmax(most.seconds, own.seconds), fmax(most.later_seconds, own.later_seconds),
                          fmax(most.bytes, own.bytes), fmax(most.moved_bytes, own.moved_bytes)};
    }
    return most;
}

/* A rank clears its own part by running the left side's loops there, which a cyclic axis allows for one loop only. */
static bool can_hold_result(const task *t, const division *layout)
{
    const reference *written = t->accesses[0].first;
    for (int axis = 0; axis < written->value->array->rank; axis++)
        if (layout->cyclic >> axis & 1 && __builtin_popcount(affine_loops(&written->subscripts[axis])) > 1)
            return false;
    return layout->ranks > 0;
}

estimate placing_estimate(const placing *s, const placement *p, division *homes)
{
    const task *t = s->task;
    for (int k = 0; k < t->access_count; k++) {
        int first = 0;
        while (t->accesses[first].value != t->accesses[k].value)
            first++;
        const bool is_base = t->accesses[k].value == t->nest->base && !s->base.home;
        homes[k] = s->operands[k].home    ? *s->operands[k].home
                   : is_base || first < k ? homes[is_base ? 0 : first]
                                          : access_layout(t, p, &t->accesses[k], s->cluster->ranks);
    }
    const estimate own = estimate_with(s, p, homes);
    if (!s->base.home || !p->grid.ranks || !can_hold_result(t, s->base.home) || division_equal(s->base.home, homes))
        return own;
    const division derived = homes[0];
    homes[0] = *s->base.home;
    const estimate staying = estimate_with(s, p, homes);
    if (staying.seconds + staying.later_seconds <= own.seconds + own.later_seconds)
        return staying;
    homes[0] = derived;
    return own;
}

estimate placing_estimate_repacking(const cluster *c, const array *result, const repack_share *share,
                                    int64_t chunk_bytes)
{
    const network *net = &c->network;
    const double bytes = (double)buffer_bytes(result) / (share->result.ranks ? c->ranks : 1);
    const double rows = bytes / dtype_bytes(result->type) / (double)max64(share->row_elements, 1);
    const double own_seconds = 2 * bytes * net->memory_byte;
    if (share->source.ranks <= 1)
        return (estimate){.seconds = own_seconds};
    const double messages = ceil(bytes / (double)chunk_bytes) * log2(c->ranks) + 2 * fmin(rows, c->ranks - 1);
    return (estimate){.seconds = own_seconds + rows * FLOPS_OF_A_REQUEST * net->flop + bytes * net->network_byte +
                                 messages * net->message,
                      .moved_bytes = bytes};
}

/* Each operand changes its layout once, and is held twice more meanwhile. A factorization then moves about the matrix
 * over the square root of the ranks, a few times. */
estimate placing_estimate_spread_call(const cluster *c, const call *spread_call)
{
    double bytes = 0;
    for (int k = 0; k < spread_call->result_count; k++)
        bytes += (double)array_elements(spread_call->results[k].value->array) * sizeof(double) / c->ranks;
    for (int k = 0; k < spread_call->argument_count; k++)
        bytes += (double)array_elements(spread_call->arguments[k].value->array) * sizeof(double) / c->ranks;

    const double moved_bytes = bytes * (1 + sqrt(c->ranks));
    return (estimate){.seconds = CALL_SLOWNESS * call_flops(spread_call) * c->network.flop / c->threads / c->ranks +
                                 moved_bytes * c->network.network_byte,
                      .bytes = 3 * bytes,
                      .moved_bytes = moved_bytes};
}
