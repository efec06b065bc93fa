/* Every rank goes through its messages in the order of distance and then of chunk, and posts a few at a time. The first
 * message in that order that is not complete has been posted by both its ends, so there is no deadlock. */
#include "dist/transfer.h"

#include "base/integer.h"
#include "dist/box_move.h"
#include "dist/entries.h"
#include "exec/buffer.h"
#include "exec/plan/window_layout.h"

#include <assert.h>

enum { MAX_CHUNK_BYTES = 1 << 19, MEMORY_SHARE = 16, MAX_POSTED = 32, THREADED_ELEMENTS = 1 << 16 };

int64_t post_chunk_bytes(int64_t memory_bytes)
{
    const int64_t numbers = memory_bytes / MEMORY_SHARE / POST_CHUNKS / 2 / (int64_t)sizeof(double);
    return min64(max64(numbers, 1) * (int64_t)sizeof(double), MAX_CHUNK_BYTES);
}

post *post_make(arena *a, comm *c, int threads, int64_t chunk_bytes)
{
    char *room = arena_alloc(a, 2 * (size_t)POST_CHUNKS, (size_t)chunk_bytes);
    const post p = {c, threads, chunk_bytes, room, room + POST_CHUNKS * chunk_bytes};
    return ARENA_COPY(a, &p, 1);
}

void *post_chunk(const post *p, int number)
{
    return p->outgoing + number * p->chunk_bytes;
}

int64_t post_bytes(const post *p)
{
    return p->chunk_bytes * POST_CHUNKS * 2;
}

static bool is_everywhere(const spread *r)
{
    return (r->layout ? r->layout : &r->placement->grid)->ranks == 0;
}

/* Every rank needs the same bits of a scalar, so the contributions to one go up a tree and down again. */
static bool reduces_scalar(const transfer *t)
{
    return t->combines && t->to.array->rank == 0;
}

/* The source's box is given in the target's places. */
static bool source_box(const transfer *t, int rank, const int64_t *shift, span *box)
{
    const bool has_box = spread_box(&t->from, rank, box);
    for (int axis = 0; shift && axis < t->from.array->rank; axis++)
        box[axis].first += shift[axis];
    return has_box;
}

/* A chunk that has been posted and must be unpacked. */
typedef struct {
    span piece[ARRAY_MAX_RANK];
    const void *packed;
    int64_t first, count;
} arrival;

typedef struct {
    const transfer *transfer;
    const int64_t *shift;
    bool has_source, has_target;
    span source_box[ARRAY_MAX_RANK], target_box[ARRAY_MAX_RANK];
    const void *source;
    void *target;
    int send_count, receive_count, arrival_count;
    int64_t outgoing_bytes, incoming_bytes;
    message sends[MAX_POSTED], receives[MAX_POSTED];
    arrival arrivals[MAX_POSTED];
} passage;

static void passage_start(passage *r, const transfer *t, const int64_t *shift)
{
    r->transfer = t;
    r->shift = shift;
    r->has_source = source_box(t, t->post->comm->rank, shift, r->source_box);
    r->has_target = spread_box(&t->to, t->post->comm->rank, r->target_box);
    r->send_count = r->receive_count = r->arrival_count = 0;
    r->outgoing_bytes = r->incoming_bytes = 0;
}

static int peer_at(const transfer *t, int distance)
{
    const comm *c = t->post->comm;
    return (int)(((int64_t)c->rank + c->size + distance) % c->size);
}

/* Both give the piece's elements. */
static int64_t piece_to_send(const passage *r, int distance, span *piece)
{
    const transfer *t = r->transfer;
    span wanted[ARRAY_MAX_RANK];
    const bool any = r->has_source && spread_box(&t->to, peer_at(t, distance), wanted) &&
                     box_intersect(t->to.array->rank, r->source_box, wanted, piece);
    return any ? box_volume(t->to.array->rank, piece) : 0;
}

static int64_t piece_to_receive(const passage *r, int distance, span *piece)
{
    const transfer *t = r->transfer;
    span held[ARRAY_MAX_RANK];
    const bool any = r->has_target && source_box(t, peer_at(t, -distance), r->shift, held) &&
                     box_intersect(t->to.array->rank, held, r->target_box, piece);
    return any ? box_volume(t->to.array->rank, piece) : 0;
}

static box_move move_of(const transfer *t, const span *piece)
{
    return (box_move){t->to.array->type, t->to.array->rank, piece, t->combines, t->reduce};
}

static box_view source_view(const passage *r, const box_move *m)
{
    return box_view_of(m, r->transfer->stored_source ? r->transfer->stored_source : r->source_box, r->source);
}

static void complete_posted(passage *r)
{
    comm_exchange(r->transfer->post->comm, r->send_count, r->sends, r->receive_count, r->receives);
    for (const arrival *k = r->arrivals; k < r->arrivals + r->arrival_count; k++) {
        const box_move m = move_of(r->transfer, k->piece);
        const box_view to = box_view_of(&m, r->target_box, r->target);
        box_unpack(&m, &to, k->packed, k->first, k->count);
    }
    r->send_count = r->receive_count = r->arrival_count = 0;
    r->outgoing_bytes = r->incoming_bytes = 0;
}

static void post_send(passage *r, int peer, const span *piece, int64_t first, int64_t count)
{
    const box_move m = move_of(r->transfer, piece);
    const box_view from = source_view(r, &m);
    const int64_t item = dtype_bytes(m.type);
    char *data = from.unbroken ? from.start + first * item : r->transfer->post->outgoing + r->outgoing_bytes;
    if (!from.unbroken) {
        box_pack(&m, data, &from, first, count);
        r->outgoing_bytes += count * item;
    }
    r->sends[r->send_count++] = (message){peer, data, count * item};
}

static void post_receive(passage *r, int peer, const span *piece, int64_t first, int64_t count)
{
    const box_move m = move_of(r->transfer, piece);
    const box_view to = box_view_of(&m, r->target_box, r->target);
    const int64_t item = dtype_bytes(m.type);
    const bool in_place = to.unbroken && !m.combines;
    char *data = in_place ? to.start + first * item : r->transfer->post->incoming + r->incoming_bytes;
    if (!in_place) {
        arrival *k = &r->arrivals[r->arrival_count++];
        for (int axis = 0; axis < m.rank; axis++)
            k->piece[axis] = piece[axis];
        k->packed = data;
        k->first = first;
        k->count = count;
        r->incoming_bytes += count * item;
    }
    r->receives[r->receive_count++] = (message){peer, data, count * item};
}

static void trade_at_distance(passage *r, int distance)
{
    const transfer *t = r->transfer;
    span leaving[ARRAY_MAX_RANK], coming[ARRAY_MAX_RANK];
    const int64_t to_send = piece_to_send(r, distance, leaving), to_receive = piece_to_receive(r, distance, coming);
    const int64_t chunk = t->post->chunk_bytes / dtype_bytes(t->to.array->type);
    for (int64_t first = 0; first < max64(to_send, to_receive); first += chunk) {
        if (max64(r->send_count, r->receive_count) == MAX_POSTED ||
            max64(r->outgoing_bytes, r->incoming_bytes) > (POST_CHUNKS - 1) * t->post->chunk_bytes)
            complete_posted(r);
        if (first < to_send)
            post_send(r, peer_at(t, distance), leaving, first, min64(chunk, to_send - first));
        if (first < to_receive)
            post_receive(r, peer_at(t, -distance), coming, first, min64(chunk, to_receive - first));
    }
}

static void move_own_piece(const passage *r)
{
    span piece[ARRAY_MAX_RANK];
    const int64_t count = r->source && r->target && r->source != r->target ? piece_to_receive(r, 0, piece) : 0;
    if (count == 0)
        return;
    const box_move m = move_of(r->transfer, piece);
    const box_view to = box_view_of(&m, r->target_box, r->target), from = source_view(r, &m);
    const int threads = count < THREADED_ELEMENTS ? 1 : r->transfer->post->threads;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (int k = 0; k < threads; k++) {
        const span share = span_part(span_whole(count), threads, k, false);
        box_move_between(&m, &to, &from, share.first, share.count);
    }
}

static void reduce_scalar(const transfer *t, void *target, const void *source)
{
    assert(target); /* every rank has a scalar */
    const dtype type = t->to.array->type;
    double total = source ? buffer_get(type, source, 0) : reduction_identity(t->reduce);
    comm_all_reduce(t->post->comm, &total, 1, t->reduce);
    buffer_set(type, target, 0, reduction_combine(t->reduce, buffer_get(type, target, 0), total));
}

/* Entries go whole, and in no chunks, since only their sender knows how many they are. */
static void move_entries(const passage *r)
{
    const transfer *t = r->transfer;
    const array *of = t->to.array;
    arena scratch = {0};
    entry_pile pile = {&scratch, of, 0, NULL};
    coo own = coo_new(&scratch, of->rank, NULL, 0);
    if (r->source && r->has_source) {
        own = sparse_to_coo(&scratch, r->source, entries_box_array(&scratch, of, r->source_box), t->post->threads);
        entries_leave_box(&own, r->source_box);
    }
    if (r->target && t->combines && !t->fills)
        entries_pile_add(&pile, sparse_to_coo(&scratch, r->target, entries_box_array(&scratch, of, r->target_box),
                                              t->post->threads));
    if (r->target && r->has_target)
        entries_pile_add(&pile, entries_within(&scratch, &own, r->target_box));
    for (const int *distance = t->distances; distance != t->distances + t->distance_count; distance++) {
        span box[ARRAY_MAX_RANK];
        const int from = piece_to_receive(r, *distance, box) ? peer_at(t, -*distance) : -1;
        const bool sends = piece_to_send(r, *distance, box) && spread_box(&t->to, peer_at(t, *distance), box);
        const coo sent = sends ? entries_within(&scratch, &own, box) : (coo){0};
        entries_trade(t->post->comm, &pile, sends ? &sent : NULL, peer_at(t, *distance), from);
    }
    if (r->target)
        entries_pile_store(&pile, r->target_box, r->target, t->post->threads);
    arena_free(&scratch);
}

void transfer_run(transfer *t, void *target, const void *source, const int64_t *shift)
{
    const comm *c = t->post->comm;
    const byte_count before = {c->sent_bytes, c->received_bytes};
    passage r;
    passage_start(&r, t, shift);
    r.source = source;
    r.target = target;
    if (t->fills && !t->to.array->sparse_axes) {
        const int64_t count = box_volume(t->to.array->rank, r.target_box);
        buffer_fill(&(array){.rank = 1, .shape = &count, .type = t->to.array->type}, target, t->fill, t->post->threads);
    }
    if (reduces_scalar(t)) {
        reduce_scalar(t, target, source);
    } else if (t->to.array->sparse_axes) {
        move_entries(&r);
    } else {
        move_own_piece(&r);
        for (int k = 0; k < t->distance_count; k++)
            trade_at_distance(&r, t->distances[k]);
        complete_posted(&r);
    }
    t->moved = (byte_count){c->sent_bytes - before.sent, c->received_bytes - before.received};
}

static void find_shift(const call *window, void *const *indices, int64_t *shift)
{
    const int first = window_first_index(window);
    for (int axis = 0; axis < window->arguments[0].value->array->rank; axis++) {
        int64_t corner = window->corner[axis].constant;
        for (int k = 0; first + k < window->argument_count; k++)
            corner += window->corner[axis].coefficient[k] *
                      (int64_t)buffer_get(window->arguments[first + k].value->array->type, indices[k], 0);
        shift[axis] = window->kind == CALL_READ_WINDOW ? -corner : corner;
    }
}

static bool run_as_step(const exchange_step *step, void *const *arrays, hbltile_diag *diag)
{
    (void)diag;
    transfer *t = (transfer *)step;
    void *const *arguments = arrays + 1 + step->updates;
    int64_t shift[ARRAY_MAX_RANK] = {0};
    if (t->window)
        find_shift(t->window, arguments + t->has_source, shift);
    transfer_run(t, t->has_target ? arrays[0] : NULL, t->has_source ? arguments[0] : NULL, t->window ? shift : NULL);
    return true;
}

transfer *transfer_make(arena *a, const transfer *wanted)
{
    transfer *t = ARENA_COPY(a, wanted, 1);
    t->step.run = run_as_step;
    if (is_everywhere(&t->from))
        return t;
    if (reduces_scalar(t)) {
        t->sends = t->receives = t->post->comm->size > 1;
        return t;
    }
    passage r;
    passage_start(&r, t, NULL);
    for (int distance = 1; distance < t->post->comm->size; distance++) {
        span piece[ARRAY_MAX_RANK];
        const bool sends = t->window || piece_to_send(&r, distance, piece);
        const bool receives = t->window || piece_to_receive(&r, distance, piece);
        if (sends || receives)
            *ARENA_PUSH(a, t->distances, t->distance_count) = distance;
        t->sends |= sends;
        t->receives |= receives;
    }
    return t;
}
