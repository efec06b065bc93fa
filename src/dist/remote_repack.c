#include "dist/remote_repack.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/repack.h"
#include "exec/runtime_symmetry.h"

#include <string.h>

static bool cuts_only(const division *layout, uint32_t axes)
{
    for (const cut *c = layout->cuts; c < layout->cuts + layout->cut_count; c++)
        if (!(axes >> c->along & 1))
            return false;
    return !layout->cyclic;
}

/* False if those axes are too short to spread the array. */
static bool spread_along(const array *of, uint32_t axes, int ranks, division *layout)
{
    int64_t shape[ARRAY_MAX_RANK];
    for (int axis = 0; axis < of->rank; axis++)
        shape[axis] = axes >> axis & 1 ? of->shape[axis] : 1;
    *layout = layout_plain(&(array){.rank = of->rank, .shape = shape}, ranks);
    return cuts_only(layout, axes) && layout_suits(layout, of, ranks);
}

static bool share_by_rows(const call *c, const division *home, int ranks, repack_share *share)
{
    const array *from = c->arguments[0].value->array, *to = c->results[0].value->array;
    const int outer = to->rank - share->map->inner;
    share->row_elements = hbl_elements(share->map->folds + outer, share->map->inner);
    bool spreads = true;
    if (home ? cuts_only(home, ~share->map->inner_sources) : buffer_bytes(from) <= SMALL_ARRAY_BYTES)
        share->source = home ? *home : (division){0};
    else
        spreads = spread_along(from, ~share->map->inner_sources, ranks, &share->source);
    share->result = (division){0};
    if (share->source.ranks || buffer_bytes(to) > SMALL_ARRAY_BYTES)
        spreads &= spread_along(to, (uint32_t)((UINT64_C(1) << outer) - 1), ranks, &share->result);
    return spreads;
}

repack_share repack_share_of(arena *a, const call *c, const division *home, int ranks, int64_t chunk_bytes)
{
    const array *to = c->results[0].value->array;
    const int64_t longest = min64(array_elements(to) / ranks, chunk_bytes / dtype_bytes(to->type));
    repack_share share = {.map = repack_layout_in_rows(a, c, longest)};
    if (!share_by_rows(c, home, ranks, &share)) {
        share.map = repack_layout_in_rows(a, c, 0);
        share_by_rows(c, home, ranks, &share);
    }
    return share;
}

typedef struct {
    exchange_step step;
    const post *post;
    const repack_share *share;
    const array *from;
    span box[ARRAY_MAX_RANK]; /* of the result */
    int64_t rows, rows_in_a_round, rounds;
    int64_t *table; /* for each element of a row, its offset from the row's origin in this rank's box of the source */
    double *table_factors;
    int64_t *row_starts, *asked, *demanded; /* by rank: of its rows in `order`, and the words to and from it */
} remote_repack;

/* The rows of one round. Each list has one of the post's chunks. */
typedef struct {
    const remote_repack *job;
    const void *source;
    char *result; /* from the round's first row */
    int count;
    int64_t *origins; /* in the whole source, and then in the owner's box */
    double *factors;
    int *owners, *order;
    /* Origins; a word -n stands for the n that follow the last one in a row. */
    int64_t *requests, *demands;
    char *replies, *answers;
} round_of_rows;

static void find_origins(const round_of_rows *r, int64_t first)
{
    const struct hbl_repack *map = r->job->share->map;
    const int outer = map->rank - map->inner;
    const span *box = r->job->box;
    for (int64_t done = 0, count; done < r->count; done += count) {
        int64_t row = 0;
        for (int64_t axis = outer - 1, left = first + done, stride = 1; axis >= 0; left /= box[axis--].count) {
            row += (box[axis].first + left % box[axis].count) * stride;
            stride *= map->folds[axis].extent;
        }
        count = outer ? min64(box[outer - 1].count - (first + done) % box[outer - 1].count, r->count - done) : 1;
        repack_sources(map, row, count, r->origins + done, r->factors + done);
    }
}

static void gather_row(const round_of_rows *r, void *to, int64_t row, int64_t origin, double factor)
{
    const remote_repack *j = r->job;
    const int64_t width = j->share->row_elements;
    hbl_gather(j->share->map->narrow, to, row * width, r->source, origin, factor, width, j->table, j->table_factors);
}

/* Fills the rows that need no other rank, and sorts the others by their owners. */
static void fill_own_rows(const round_of_rows *r)
{
    const remote_repack *j = r->job;
    const comm *c = j->post->comm;
    const bool has_source = array_elements(j->from) > 0;
    stretch near = {0};
    memset(j->row_starts, 0, (size_t)(c->size + 1) * sizeof *j->row_starts);
    for (int k = 0; k < r->count; k++) {
        const double factor = has_source ? r->factors[k] : 0;
        if (factor != 0 && (r->origins[k] < near.first || r->origins[k] >= near.end))
            near = layout_locate(&j->share->source, j->from, r->origins[k], c->rank);
        r->origins[k] += near.in_box - near.first;
        r->owners[k] = factor != 0 ? near.rank : c->rank;
        if (r->owners[k] == c->rank)
            gather_row(r, r->result, k, r->origins[k], factor);
        else
            j->row_starts[r->owners[k]]++;
    }
    for (int rank = 0; rank < c->size; rank++)
        j->row_starts[rank + 1] += j->row_starts[rank];
    for (int k = r->count - 1; k >= 0; k--)
        if (r->owners[k] != c->rank)
            r->order[--j->row_starts[r->owners[k]]] = k;
}

/* A rank's words start where its rows do. */
static int64_t write_requests(const round_of_rows *r, int owner)
{
    const int64_t *starts = r->job->row_starts;
    int64_t *words = r->requests + starts[owner], count = 0;
    for (int64_t k = starts[owner], last = -2; k < starts[owner + 1]; last = r->origins[r->order[k++]]) {
        const int64_t origin = r->origins[r->order[k]];
        if (origin != last + 1)
            words[count++] = origin;
        else if (words[count - 1] >= 0)
            words[count++] = -1;
        else
            words[count - 1]--;
    }
    return count;
}

static int64_t write_replies(const round_of_rows *r, int64_t words)
{
    int64_t rows = 0, origin = 0;
    for (const int64_t *word = r->demands; word < r->demands + words; word++)
        for (int64_t left = *word < 0 ? -*word : 1; left > 0; left--) {
            origin = *word < 0 ? origin + 1 : *word;
            gather_row(r, r->replies, rows++, origin, 1);
        }
    return rows;
}

static void place_answers(const round_of_rows *r, const int *rows, int64_t count)
{
    const dtype type = r->job->from->type;
    const int64_t width = r->job->share->row_elements;
    for (int64_t k = 0; k < count; k++)
        for (int64_t e = 0; e < width; e++)
            buffer_set(type, r->result, rows[k] * width + e,
                       r->factors[rows[k]] * buffer_get(type, r->answers, k * width + e));
}

static void trade_rows(const round_of_rows *r, int owner, int asker)
{
    const remote_repack *j = r->job;
    const int64_t word = sizeof *r->requests, row_bytes = j->share->row_elements * dtype_bytes(j->from->type);
    const int64_t first = j->row_starts[owner], count = j->row_starts[owner + 1] - first;
    const bool asks = count > 0, replies = j->demanded[asker] > 0;
    comm_exchange(j->post->comm, asks, &(message){owner, r->requests + first, j->asked[owner] * word}, replies,
                  &(message){asker, r->demands, j->demanded[asker] * word});
    const int64_t replied = write_replies(r, j->demanded[asker]);
    comm_exchange(j->post->comm, replies, &(message){asker, r->replies, replied * row_bytes}, asks,
                  &(message){owner, r->answers, count * row_bytes});
    place_answers(r, r->order + first, count);
}

static bool run_as_step(const exchange_step *step, void *const *arrays, hbltile_diag *diag)
{
    (void)diag;
    const remote_repack *j = (const remote_repack *)step;
    const post *p = j->post;
    comm *c = p->comm;
    round_of_rows r = {.job = j,
                       .source = arrays[1],
                       .origins = post_chunk(p, 0),
                       .factors = post_chunk(p, 1),
                       .owners = post_chunk(p, 2),
                       .order = post_chunk(p, 3),
                       .requests = post_chunk(p, 4),
                       .demands = post_chunk(p, 5),
                       .replies = post_chunk(p, 6),
                       .answers = post_chunk(p, 7)};
    for (int64_t round = 0; round < j->rounds; round++) {
        const int64_t first = min64(round * j->rows_in_a_round, j->rows);
        r.count = (int)min64(j->rows - first, j->rows_in_a_round);
        r.result = (char *)arrays[0] + first * j->share->row_elements * dtype_bytes(j->from->type);
        find_origins(&r, first);
        fill_own_rows(&r);
        if (!j->share->source.ranks)
            continue;
        for (int rank = 0; rank < c->size; rank++)
            j->asked[rank] = write_requests(&r, rank);
        comm_trade_counts(c, j->asked, j->demanded);
        for (int distance = 1; distance < c->size; distance++)
            trade_rows(&r, (c->rank + distance) % c->size, (c->rank + c->size - distance) % c->size);
    }
    return true;
}

static void make_table(arena *a, remote_repack *j)
{
    const int64_t width = j->share->row_elements;
    j->table = ARENA_NEW(a, int64_t, width);
    j->table_factors = ARENA_NEW(a, double, width);
    span own[ARRAY_MAX_RANK];
    if (!layout_box(&j->share->source, j->from, j->post->comm->rank, own))
        return;
    repack_row_table(j->share->map, j->table, j->table_factors);
    for (int64_t e = 0; e < width; e++) {
        int64_t in_box = 0;
        for (int64_t axis = j->from->rank - 1, left = j->table[e], stride = 1; axis >= 0; axis--) {
            in_box += left % j->from->shape[axis] * stride;
            left /= j->from->shape[axis];
            stride *= own[axis].count;
        }
        j->table[e] = in_box;
    }
}

const exchange_step *remote_repack_make(arena *a, const call *c, const repack_share *share, const post *p)
{
    const array *to = c->results[0].value->array;
    const int64_t width = max64(share->row_elements, 1), ranks = p->comm->size;
    remote_repack *j = ARENA_NEW(a, remote_repack, 1);
    *j = (remote_repack){.step.run = run_as_step, .post = p, .share = share, .from = c->arguments[0].value->array};
    j->rows_in_a_round = p->chunk_bytes / max64(width * dtype_bytes(to->type), sizeof(int64_t));
    layout_box(&share->result, to, 0, j->box); /* the first part is the largest */
    j->rounds = ceil_div(box_volume(to->rank, j->box) / width, j->rows_in_a_round);
    layout_box(&share->result, to, p->comm->rank, j->box);
    j->rows = box_volume(to->rank, j->box) / width;
    j->row_starts = ARENA_NEW(a, int64_t, ranks + 1);
    j->asked = ARENA_NEW(a, int64_t, ranks);
    j->demanded = ARENA_NEW(a, int64_t, ranks);
    make_table(a, j);
    return &j->step;
}
