/* Slices and transposes. What one rank's box of the whole has in common with another's box of the selection is a box of
 * the selection, which both can work out. So of a dense array only the numbers travel. */
#include "dist/array/part.h"

#include "dist/box_move.h"
#include "dist/entries.h"
#include "exec/buffer.h"
#include "exec/strided.h"

#include <string.h>

typedef struct {
    const array_part *selection, *whole;
    const hbltile_subscript *subscripts;
} selecting;

/* In the selection's places. False if it is empty. */
static bool find_piece(const selecting *s, int selection_rank, int whole_rank, span *piece)
{
    span box[ARRAY_MAX_RANK];
    if (!layout_box(s->selection->layout, s->selection->array, selection_rank, piece) ||
        !layout_box(s->whole->layout, s->whole->array, whole_rank, box))
        return false;
    for (int axis = 0; axis < s->whole->array->rank; axis++) {
        const hbltile_subscript *x = &s->subscripts[axis];
        const span common = x->axis < 0
                                ? span_intersect(box[axis], (span){x->first, 1, 1})
                                : (piece[x->axis] = span_preimage(box[axis], x->step, x->first, piece[x->axis]));
        if (!common.count)
            return false;
    }
    return true;
}

/* Where this rank stores a piece, in one of the two arrays. */
typedef struct {
    int64_t shape[ARRAY_MAX_RANK];
    array array;
    box_view view;
} stored_piece;

static void find_stored(stored_piece *stored, const selecting *s, const span *piece, bool in_whole)
{
    const array *of = s->selection->array;
    *stored = (stored_piece){.array = {.rank = of->rank, .shape = stored->shape, .type = of->type}};
    for (int axis = 0; axis < of->rank; axis++)
        stored->shape[axis] = piece[axis].count;

    span box[ARRAY_MAX_RANK];
    part_box(in_whole ? s->whole : s->selection, box);
    if (!in_whole) {
        stored->view =
            box_view_of(&(box_move){.type = of->type, .rank = of->rank, .piece = piece}, box, s->selection->data);
        return;
    }

    stored->view.start = s->whole->data;
    for (int64_t axis = s->whole->array->rank - 1, stride = dtype_bytes(of->type); axis >= 0;
         stride *= box[axis--].count) {
        const hbltile_subscript *x = &s->subscripts[axis];
        const span along = x->axis < 0 ? span_whole(1) : piece[x->axis];
        stored->view.start += (x->first + x->step * along.first - box[axis].first) / box[axis].step * stride;
        if (along.count > 1)
            stored->view.strides[x->axis] = x->step * along.step / box[axis].step * stride;
    }
}

/* The piece itself if it is dense, else room for a dense copy. */
static void *dense_form(arena *a, const stored_piece *p)
{
    return strided_is_dense(&p->array, p->view.strides) ? p->view.start : ARENA_NEW(a, char, buffer_bytes(&p->array));
}

static void pack(const stored_piece *p, void *dense, int threads)
{
    if (!strided_is_dense(&p->array, p->view.strides))
        strided_gather(&p->array, dense, p->view.start, p->view.strides, threads);
    else if (dense != p->view.start)
        buffer_copy(&p->array, dense, p->view.start, threads);
}

/* Sends to the rank so far ahead, and receives from the one as far behind. */
static void trade_pieces(const selecting *s, int distance, bool assigns)
{
    const post *p = s->whole->post;
    const int own = p->comm->rank, to = (own + distance) % p->comm->size;
    const int from = (own + p->comm->size - distance) % p->comm->size;
    span leaving[ARRAY_MAX_RANK], coming[ARRAY_MAX_RANK];
    const bool sends = assigns ? find_piece(s, own, to, leaving) : find_piece(s, to, own, leaving);
    const bool receives = assigns ? find_piece(s, from, own, coming) : find_piece(s, own, from, coming);

    arena scratch = {0};
    stored_piece source, target;
    message in = {.peer = from}, out = {.peer = to};
    if (receives) {
        find_stored(&target, s, coming, assigns);
        in = (message){from, dense_form(&scratch, &target), buffer_bytes(&target.array)};
    }
    if (sends) {
        find_stored(&source, s, leaving, !assigns);
        out = (message){to, distance ? dense_form(&scratch, &source) : in.data, buffer_bytes(&source.array)};
        pack(&source, out.data, p->threads);
    }
    if (distance)
        comm_exchange(p->comm, sends, &out, receives, &in);
    if (receives && in.data != target.view.start)
        strided_scatter(&target.array, target.view.start, target.view.strides, in.data, p->threads);
    arena_free(&scratch);
}

static void move_elements(const selecting *s, bool assigns)
{
    const bool all_have_it = !(assigns ? s->selection : s->whole)->layout->ranks;
    for (int distance = 0; distance < (all_have_it ? 1 : s->whole->post->comm->size); distance++)
        trade_pieces(s, distance, assigns);
}

/* Whether the entry of the whole's box is selected. `at` gets its place in the selection. */
static bool is_selected(const selecting *s, const span *box, const coo *t, int64_t e, int64_t *at)
{
    memset(at, 0, (size_t)s->selection->array->rank * sizeof *at);
    for (int axis = 0; axis < t->order; axis++) {
        const hbltile_subscript *x = &s->subscripts[axis];
        const int64_t offset = box[axis].first + t->index[axis][e] * box[axis].step - x->first;
        if (x->axis < 0 ? offset != 0 : offset % x->step != 0)
            return false;
        if (x->axis < 0)
            continue;
        at[x->axis] = offset / x->step;
        if (at[x->axis] < 0 || at[x->axis] >= s->selection->array->shape[x->axis])
            return false;
    }
    return array_elements(s->selection->array) > 0;
}

static void select_entries(arena *a, const selecting *s)
{
    span box[ARRAY_MAX_RANK];
    part_box(s->whole, box);
    const coo own = part_entries(a, s->whole);
    coo selected = coo_new(a, s->selection->array->rank, s->selection->array->shape, own.count);
    selected.count = 0;
    for (int64_t e = 0, at[ARRAY_MAX_RANK]; e < own.count; e++) {
        if (!is_selected(s, box, &own, e, at))
            continue;
        for (int axis = 0; axis < selected.order; axis++)
            selected.index[axis][selected.count] = (int32_t)at[axis];
        selected.values[selected.count++] = own.values[e];
    }

    coo received = part_route_entries(a, s->selection, &selected);
    coo_canonicalize(&received, s->whole->post->threads);
    part_store_entries(s->selection, &received);
}

static coo entries_to_assign(arena *a, const selecting *s)
{
    span box[ARRAY_MAX_RANK];
    part_box(s->selection, box);
    coo given = part_entries(a, s->selection);
    entries_leave_box(&given, box);

    coo placed = coo_new(a, s->whole->array->rank, s->whole->array->shape, given.count);
    placed.values = given.values;
    for (int axis = 0; axis < placed.order; axis++) {
        const hbltile_subscript *x = &s->subscripts[axis];
        for (int64_t e = 0; e < given.count; e++)
            placed.index[axis][e] = (int32_t)(x->first + (x->axis < 0 ? 0 : x->step * given.index[x->axis][e]));
    }
    return part_route_entries(a, s->whole, &placed);
}

static void assign_entries(arena *a, const selecting *s)
{
    span box[ARRAY_MAX_RANK];
    part_box(s->whole, box);
    coo kept = part_entries(a, s->whole);
    const int64_t count = kept.count;
    kept.count = 0;
    for (int64_t e = 0, at[ARRAY_MAX_RANK]; e < count; e++) {
        if (is_selected(s, box, &kept, e, at))
            continue;
        for (int axis = 0; axis < kept.order; axis++)
            kept.index[axis][kept.count] = kept.index[axis][e];
        kept.values[kept.count++] = kept.values[e];
    }

    const coo received = entries_to_assign(a, s);
    coo all = entries_joined(a, &kept, &received);
    coo_canonicalize(&all, s->whole->post->threads);
    part_store_entries(s->whole, &all);
}

static void move_selection(const selecting *s, bool assigns)
{
    arena scratch = {0};
    if (s->whole->array->sparse_axes)
        (assigns ? assign_entries : select_entries)(&scratch, s);
    else
        move_elements(s, assigns);
    arena_free(&scratch);
}

void part_select(const array_part *selection, const array_part *whole, const hbltile_subscript *subscripts)
{
    move_selection(&(selecting){selection, whole, subscripts}, false);
}

void part_assign(const array_part *selection, const array_part *whole, const hbltile_subscript *subscripts)
{
    move_selection(&(selecting){selection, whole, subscripts}, true);
}

void part_fill_selection(const array *selection, const array_part *whole, const hbltile_subscript *subscripts,
                         double number)
{
    const selecting s = {&(array_part){whole->post, selection, &(division){0}, NULL}, whole, subscripts};
    span piece[ARRAY_MAX_RANK];
    if (!find_piece(&s, 0, whole->post->comm->rank, piece))
        return;

    stored_piece target;
    find_stored(&target, &s, piece, true);
    double item;
    buffer_set(selection->type, &item, 0, number);
    const box_move m = {.type = selection->type, .rank = selection->rank, .piece = piece};
    box_move_between(&m, &target.view, &(box_view){.start = (char *)&item}, 0, box_volume(m.rank, piece));
}

division part_selection_layout(const array *selection, const array_part *whole, const hbltile_subscript *subscripts)
{
    const division plain = layout_balanced(selection, whole->post->comm->size);
    division kept = *whole->layout;
    kept.cyclic = 0;
    for (cut *c = kept.cuts; c < kept.cuts + kept.cut_count; c++) {
        const hbltile_subscript *x = &subscripts[c->along];
        if (x->axis < 0 || x->step != 1 || selection->shape[x->axis] != whole->array->shape[c->along])
            return plain;
        kept.cyclic |= (whole->layout->cyclic >> c->along & 1) << x->axis;
        c->along = x->axis;
    }
    return kept.cut_count ? kept : plain;
}
