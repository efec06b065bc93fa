/* Gathers and scatters on a device, with the layouts and the meaning of runtime_picking.h.
 *
 * A scatter whose points may meet sorts them by cell, and then one thread combines each element's terms in the order of
 * their points. So it needs no atomics, and every run gives the same bits. */
#include "exec/device/writer.h"

#include "base/half.h"
#include "base/integer.h"
#include "exec/picking.h"
#include "exec/runtime_picking.h"

#include <inttypes.h>

enum { FLAG_BYTES = 16, SHORTEST_CHUNK = 64 };

typedef struct {
    routine_writer *writer;
    arena *arena;
    text *out;
    const call *call;
    const struct hbl_picking *layout;
    const char *flag;
    /* Of a scatter that sorts. A key has the cell above `shift` bits, and the point below. */
    int shift;
    int64_t chunk; /* of sorted keys, which is combined beforehand if all are of one cell */
    const char *total, *keys, *partials;
} pick_writer;

static int bits_for(int64_t count)
{
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

static bool sorts(const struct hbl_picking *p)
{
    return p->move != HBL_GATHER && p->move != HBL_PLACE;
}

bool writer_can_pick(arena *a, const call *c)
{
    const struct hbl_picking *p = picking_layout(a, c);
    return !sorts(p) || bits_for(p->points) + bits_for(p->cells + 1) <= 63;
}

static const char *offset_text(const pick_writer *w, const int64_t *strides)
{
    text sum = {.arena = w->arena};
    for (int l = 0; l < w->layout->rank; l++)
        text_add(&sum, "%si%d * %" PRId64, l ? " + " : "", l, strides[l]);
    return text_string(&sum);
}

static const char *integer_type(int64_t bytes)
{
    return writer_word((int)bytes) + 1; /* without the u */
}

/* Declares `cell` and `is_inside` for a point. */
static void write_cell(const pick_writer *w, const char *point, bool tests)
{
    const struct hbl_picking *p = w->layout;
    writer_coordinates(w->writer, point, p->rank, p->numbers);
    const int64_t *own = p->numbers + p->rank;
    text_line(w->out, "uint64_t cell = %s; int is_inside = 1;", offset_text(w, own));

    own += p->rank;
    for (int k = 0; k < p->positions; k++, own += 4 + p->rank) {
        text_line(w->out, "const int64_t at%d = ((HBL_GLOBAL %s *)position%d)[%s];", k, integer_type(own[0]), k,
                  offset_text(w, own + 4));
        text_line(w->out, "cell += (uint64_t)at%d * %" PRId64 ";", k, own[3]);
        text_open(w->out, "if (at%d < 0 || at%d >= %" PRId64 ")", k, k, own[2]);
        text_line(w->out, "is_inside = 0;");
        if (tests && own[1])
            text_line(w->out, "%s%s = 1;", p->skips ? arena_format(w->arena, "if (at%d != INT64_MIN) ", k) : "",
                      w->flag);
        text_close(w->out);
    }
}

/* A scatter that fails leaves its array as it was. */
static void open_unless_failed(const pick_writer *w, const char *suffix, int64_t count)
{
    writer_open_each(w->writer, suffix, count);
    if (w->writer->routine.tests_positions)
        text_line(w->out, "if (%s) break;", w->flag);
}

static void write_moves(const pick_writer *w)
{
    const struct hbl_picking *p = w->layout;
    const bool gathers = p->move == HBL_GATHER;
    if (!gathers && w->writer->routine.tests_positions) {
        writer_open_each(w->writer, "_test", p->points);
        write_cell(w, "e", true);
        text_line(w->out, "(void)cell; (void)is_inside;");
        writer_close_each(w->writer);
    }

    if (gathers)
        writer_open_each(w->writer, "", p->points * p->cell);
    else
        open_unless_failed(w, "", p->points * p->cell);
    write_cell(w, arena_format(w->arena, "e / %" PRId64, p->cell), gathers);
    const char *word = writer_word(p->element_bytes), *part = writer_elements(w->writer, word, "part");
    const char *whole = arena_format(w->arena, "%s[cell * %" PRId64 " + e %% %" PRId64 "]",
                                     writer_elements(w->writer, word, "whole"), p->cell, p->cell);
    if (gathers)
        text_line(w->out, "%s[e] = is_inside ? %s : (%s)%#" PRIx64 "UL;", part, whole, word,
                  writer_bits((dtype)p->type, w->call->picking->pad));
    else
        text_line(w->out, "if (is_inside) %s = %s[e];", whole, part);
    writer_close_each(w->writer);
}

/* A point that is dropped gets the cell after the last. */
static void write_keys(const pick_writer *w)
{
    writer_open_each(w->writer, "_keys", w->layout->points);
    write_cell(w, "e", true);
    text_line(w->out, "%s[e] = (int64_t)((is_inside ? cell : %" PRId64 "UL) << %d | e);", w->keys, w->layout->cells,
              w->shift);
    writer_close_each(w->writer);
}

/* A merge sort between two lists. In each round a key finds its place by a search of the neighbouring run. */
static void write_sort(const pick_writer *w)
{
    const int64_t points = w->layout->points;
    writer_open_each(w->writer, "_merge", points);
    text_line(w->out, "HBL_GLOBAL const int64_t *const from = %s + turn %% 2 * %" PRId64 ";", w->keys, points);
    text_line(w->out, "const int64_t key = from[e], run = (int64_t)e >> turn, other = (run ^ 1) << turn;");
    text_line(w->out, "int64_t low = other, high = HBL_MIN(other + ((int64_t)1 << turn), %" PRId64 ");", points);
    text_open(w->out, "while (low < high)");
    text_line(w->out, "const int64_t middle = low + (high - low) / 2;");
    text_line(w->out, "if (from[middle] < key) low = middle + 1; else high = middle;");
    text_close(w->out);
    text_line(w->out, "%s[(1 - turn %% 2) * %" PRId64 " + e - ((run & 1) << turn) + (low - other)] = key;", w->keys,
              points);
    writer_close_each(w->writer);

    device_routine *r = &w->writer->routine;
    for (int round = 1; round < w->shift; round++) {
        routine_launch next = r->launches[r->launch_count - 1];
        next.round = round;
        *ARENA_PUSH(w->writer->arena, r->launches, r->launch_count) = next;
    }
}

static bool is_integer(const pick_writer *w)
{
    return w->layout->type >= HBL_I32;
}

static const char *stored_type(const pick_writer *w)
{
    const struct hbl_picking *p = w->layout;
    if (is_integer(w))
        return integer_type(p->element_bytes);
    return p->type == HBL_F64 ? "double" : p->type == HBL_F32 ? "float" : "uint16_t";
}

static const char *term(const pick_writer *w, const char *name, const char *at)
{
    const enum hbl_stored type = w->layout->type;
    return arena_format(w->arena, "%s(%s[%s])",
                        type == HBL_F16    ? "hbl_from_f16"
                        : type == HBL_BF16 ? "hbl_from_bf16"
                                           : "",
                        writer_elements(w->writer, stored_type(w), name), at);
}

static void write_identity(const pick_writer *w)
{
    static const char *const reals[] = {
        [HBL_ADD] = "-0.0f", [HBL_MOST] = "-HBL_INFINITY", [HBL_LEAST] = "HBL_INFINITY", [HBL_MULTIPLY] = "1"};
    static const char *const integers[] = {
        [HBL_ADD] = "0", [HBL_MOST] = "INT64_MIN", [HBL_LEAST] = "INT64_MAX", [HBL_MULTIPLY] = "1"};
    text_line(w->out, "%s total = %s, term;", w->total, (is_integer(w) ? integers : reals)[w->layout->move]);
}

static void write_combination(const pick_writer *w, const char *value)
{
    const enum hbl_move move = w->layout->move;
    text_line(w->out, "term = %s;", value);
    if (move == HBL_MOST || move == HBL_LEAST)
        text_line(w->out, "total = %stotal %c term ? total : term;", is_integer(w) ? "" : "total != total || ",
                  move == HBL_MOST ? '>' : '<');
    else if (is_integer(w))
        text_line(w->out, "total = (int64_t)((uint64_t)total %c (uint64_t)term);", move == HBL_ADD ? '+' : '*');
    else
        text_line(w->out, "total %c= term;", move == HBL_ADD ? '+' : '*');
}

/* The term of the k-th key. */
static void write_term(const pick_writer *w)
{
    write_combination(w, term(w, "part",
                              arena_format(w->arena, "(sorted[k] & %" PRId64 "L) * %" PRId64 " + lane",
                                           (INT64_C(1) << w->shift) - 1, w->layout->cell)));
}

/* Declares the element's `lane` in its cell, the first key `k` of the thread, and that key's `cell`. */
static void write_first_key(const pick_writer *w, int64_t spacing)
{
    const struct hbl_picking *p = w->layout;
    text_line(w->out, "HBL_GLOBAL const int64_t *const sorted = %s + %" PRId64 ";", w->keys, w->shift % 2 * p->points);
    text_line(w->out, "int64_t k = (int64_t)(e / %" PRId64 ") * %" PRId64 ";", p->cell, spacing);
    text_line(w->out, "const int64_t lane = e %% %" PRId64 ", cell = sorted[k] >> %d;", p->cell, w->shift);
}

static void write_partials(const pick_writer *w)
{
    writer_open_each(w->writer, "_chunks", w->layout->points / w->chunk * w->layout->cell);
    write_first_key(w, w->chunk);
    text_line(w->out, "const int64_t end = k + %" PRId64 ";", w->chunk);
    text_line(w->out, "if (sorted[end - 1] >> %d != cell) continue;", w->shift);
    write_identity(w);
    text_open(w->out, "for (; k < end; k++)");
    write_term(w);
    text_close(w->out);
    text_line(w->out, "%s[e] = total;", w->partials);
    writer_close_each(w->writer);
}

static void write_store(const pick_writer *w, const char *at)
{
    const enum hbl_stored type = w->layout->type;
    const char *whole = writer_elements(w->writer, stored_type(w), "whole");
    if (type != HBL_F16 && type != HBL_BF16) {
        text_line(w->out, "%s[%s] = (%s)(total%s);", whole, at, stored_type(w), type == HBL_BOOL ? " != 0" : "");
        return;
    }
    /* A float that is rounded to odd rounds to the same half as the total does. */
    text_line(w->out, "const float nearest = (float)total;");
    text_line(w->out, "uint32_t bits = HBL_BITS_OF(nearest);");
    text_line(w->out,
              "if (nearest < total || nearest > total) bits = (bits - ((nearest > total) == (total > 0))) | 1;");
    text_line(w->out, "%s[%s] = hbl_to_%s(HBL_FLOAT_OF(bits));", whole, at, dtype_name((dtype)type));
}

static void write_totals(const pick_writer *w)
{
    const struct hbl_picking *p = w->layout;
    const char *at = arena_format(w->arena, "cell * %" PRId64 " + lane", p->cell);
    open_unless_failed(w, "", p->points * p->cell);
    write_first_key(w, 1);
    text_line(w->out, "if (cell == %" PRId64 " || (k > 0 && sorted[k - 1] >> %d == cell)) continue;", p->cells,
              w->shift);
    write_identity(w);
    if (!p->clears)
        write_combination(w, term(w, "whole", at));

    text_open(w->out, "for (; k < %" PRId64 " && sorted[k] >> %d == cell; k++)", p->points, w->shift);
    if (p->points >= w->chunk) {
        text_open(w->out, "if (k %% %" PRId64 " == 0 && k <= %" PRId64 " && sorted[k + %" PRId64 "] >> %d == cell)",
                  w->chunk, p->points - w->chunk, w->chunk - 1, w->shift);
        write_combination(
            w, arena_format(w->arena, "%s[k / %" PRId64 " * %" PRId64 " + lane]", w->partials, w->chunk, p->cell));
        text_line(w->out, "k += %" PRId64 ";", w->chunk - 1);
        text_line(w->out, "continue;");
        text_close(w->out);
    }
    write_term(w);
    text_close(w->out);
    write_store(w, at);
    writer_close_each(w->writer);
}

/* The workspace has the flag, the two lists of keys, and the chunks' totals. With chunks of about the square root of
 * the points, no thread takes more than a few times that many steps, even if all points meet in one cell. */
static void write_sorted_scatter(pick_writer *w)
{
    const struct hbl_picking *p = w->layout;
    w->shift = bits_for(p->points);
    w->chunk = max64(INT64_C(1) << w->shift / 2, SHORTEST_CHUNK);
    w->total = is_integer(w) ? "int64_t" : w->writer->gpu->f64_lanes ? "double" : "float";
    const int64_t words = (int64_t)(FLAG_BYTES / sizeof(int64_t)), before_partials = words + 2 * p->points;
    w->keys = arena_format(w->arena, "((HBL_GLOBAL int64_t *)workspace + %" PRId64 ")", words);
    w->partials = arena_format(w->arena, "((HBL_GLOBAL %s *)((HBL_GLOBAL int64_t *)workspace + %" PRId64 "))", w->total,
                               before_partials);
    writer_add_workspace(w->writer, (before_partials + p->points / w->chunk * p->cell) * (int64_t)sizeof(int64_t));
    writer_add_number(w->writer, "turn");
    w->writer->routine.takes_round = true;

    write_keys(w);
    if (w->shift)
        write_sort(w);
    if (p->points >= w->chunk)
        write_partials(w);
    write_totals(w);
}

void writer_pick(routine_writer *writer, const call *c)
{
    arena *a = writer->out->arena;
    const struct hbl_picking *p = picking_layout(a, c);
    if (!p->points || !p->cell)
        return;
    pick_writer w = {writer, a, writer->out, c, p, .flag = "*(HBL_GLOBAL int32_t *)workspace"};
    const bool gathers = p->move == HBL_GATHER;
    writer_add_array(writer, "whole", gathers ? 1 : 0);
    writer_add_array(writer, "part", gathers ? 0 : 2);
    for (int k = 0; k < p->positions; k++) {
        writer_add_array(writer, arena_format(a, "position%d", k), (gathers ? 2 : 3) + k);
        writer->routine.tests_positions |= !(c->picking->unchecked >> k & 1);
    }

    if (sorts(p)) {
        write_sorted_scatter(&w);
        return;
    }
    if (writer->routine.tests_positions)
        writer_add_workspace(writer, FLAG_BYTES);
    write_moves(&w);
}
