/* One dense loop is cut into tiles of accumulators, which stay in registers over a group's points. In the C, `i2` is
 * loop 2, `x3` the buffer of reference 3, `e3` its entry, `t4` operation 4, and `p` and `q` points of the two lists. */
#include "exec/sparse/code.h"

#include "base/integer.h"
#include "codegen/plain_c.h"
#include "codegen/plain_order.h"
#include "exec/sparse/relation.h"

#include <inttypes.h>

#define QUOTED(...) #__VA_ARGS__
#define EXPANDED_AND_QUOTED(...) QUOTED(__VA_ARGS__)
#define FORMAT(w, ...) arena_format((w)->out->arena, __VA_ARGS__)

enum {
    TILE_VECTORS = 8,
    MAX_PIECES = TILE_VECTORS + 4,
    SCALAR_TILE = 64,
    MAX_VECTOR_OPERATIONS = 48, /* each piece repeats them */
    POINTS_AHEAD = 8,
    LINE_BYTES = 64,
    MAX_LINES_AHEAD = 4,
    CACHED_BYTES = 1 << 19
};

typedef struct {
    text *helpers, *out;
    const sparse_form *form;
    const nest *nest;
    const char *scalar, *identity;
    int along;    /* the loop that is cut into tiles, or -1 */
    int lanes;    /* of a whole vector; 0 if the tiles are arrays of scalars */
    bool flushes; /* it sums in f32, so the accumulators are emptied into doubles now and then */
} writer;

/* A tile as vectors: whole ones, and then one of each narrower width that the rest needs. */
typedef struct {
    int count, start[MAX_PIECES], lanes[MAX_PIECES];
} pieces;

static pieces pieces_of(const writer *w, int64_t length)
{
    pieces p = {0};
    for (int lanes = w->lanes, at = 0; lanes; lanes /= 2)
        for (; at + lanes <= length; at += lanes, p.count++) {
            p.start[p.count] = at;
            p.lanes[p.count] = lanes;
        }
    return p;
}

static const char *form_text(const writer *w, const affine *f)
{
    text sum = {.arena = w->out->arena};
    text_add(&sum, "%" PRId64, f->constant);
    FOR_EACH_LOOP (l, affine_loops(f))
        text_add(&sum, " + %" PRId64 " * i%u", f->coefficient[l], l);
    return text_string(&sum);
}

static const array *array_of(const writer *w, int r)
{
    return w->nest->references[r].value->array;
}

static const char *presence_text(const writer *w, const support *s)
{
    if (s->kind == SUPPORT_ENTRIES)
        return w->form->operands[s->reference].kind == OPERAND_OPTIONAL ? FORMAT(w, "e%d != UINT32_MAX", s->reference)
                                                                        : "1";
    return FORMAT(w, "(%s %s %s)", presence_text(w, s->parts[0]), s->kind == SUPPORT_BOTH ? "&&" : "||",
                  presence_text(w, s->parts[1]));
}

static const char *inside_text(const writer *w, int r)
{
    text condition = {.arena = w->out->arena};
    FOR_EACH_LOOP (axis, array_all_axes(array_of(w, r)) & ~array_of(w, r)->sparse_axes)
        if (plain_may_leave(w->nest, &w->nest->references[r], (int)axis))
            text_add(&condition, "%s(uint64_t)(%s) < %" PRId64, condition.length ? " && " : "",
                     form_text(w, &w->nest->references[r].subscripts[axis]), array_of(w, r)->shape[axis]);
    return condition.length ? text_string(&condition) : NULL;
}

static const char *read_text(const writer *w, int r, int lanes)
{
    const sparse_operand *o = &w->form->operands[r];
    const char *at = form_text(w, &o->offset), *inside = inside_text(w, r);
    if (o->kind != OPERAND_DENSE)
        at = FORMAT(w, "e%d * %" PRId64 " + %s", r, o->width, at);
    const char *read = FORMAT(w, "x%d[%s]", r, at);
    if (lanes > 1 && o->offset.coefficient[w->along] == 1) {
        read = FORMAT(w, "*(const v%d *)&%s", lanes, read);
    } else if (lanes > 1) {
        text each = {.arena = w->out->arena};
        for (int lane = 0; lane < lanes; lane++)
            text_add(&each, "x%d[%s + %" PRId64 "], ", r, at, lane * o->offset.coefficient[w->along]);
        read = FORMAT(w, "(v%d){%s}", lanes, text_string(&each));
    }
    if (o->kind == OPERAND_OPTIONAL)
        read = FORMAT(w, "(e%d != UINT32_MAX ? %s : (v%d){0})", r, read, lanes);
    const char *pad = plain_c_number(w->out->arena, arithmetic_pad(array_of(w, r)));
    return inside ? FORMAT(w, "%s ? %s : %s", inside, read, pad) : read;
}

static const char *reduced_text(const writer *w, const char *x, const char *y)
{
    const reduction reduce = w->nest->reduce;
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return FORMAT(w, "%s %c %s", x, reduce == REDUCE_SUM ? '+' : '*', y);
    return FORMAT(w, "%s %c %s || isnan(%s) ? %s : %s", x, reduce == REDUCE_MAX ? '>' : '<', y, x, x, y);
}

/* Reduces the body into `total`, at so many neighbouring points along the tiles. */
static void write_body(const writer *w, const char *total, int lanes)
{
    const nest_support *s = &w->form->support;
    for (int c = 0; c < w->nest->constraint_count; c++)
        if (affine_loops(&w->nest->constraints[c]) & ~w->form->listed)
            text_line(w->out, "if (%s >= 0)", form_text(w, &w->nest->constraints[c]));
    text_open(w->out, "if (1)");
    for (int k = 0; k < s->tape.count; k++) {
        const operation *op = &s->tape.operations[k];
        const int own = lanes > 1 && op->loops & LOOP_BIT(w->along) ? lanes : 1;
        const char *computed = op->kind == EXPR_READ ? read_text(w, op->reference, own)
                                                     : plain_c_operation(w->helpers, w->nest, &s->tape, k);
        const char *unmasked = plain_c_unmasked(w->out->arena, w->nest, &s->tape, &w->form->padded[k]);
        if (unmasked)
            computed = FORMAT(w, "%s ? %s : 0", unmasked, computed);
        if (s->guards[k])
            computed = FORMAT(w, "%s ? (v%d)(%s) : (v%d){0}", presence_text(w, s->guards[k]), own, computed, own);
        text_line(w->out, "const v%d t%d = %s;", own, k, computed);
    }
    text_line(w->out, "%s = %s;", total, reduced_text(w, total, FORMAT(w, "t%d", s->tape.count - 1)));
    text_close(w->out);
}

static int open_loops(const writer *w, loop_set loops)
{
    FOR_EACH_LOOP (l, loops)
        text_open(w->out, "for (int64_t i%u = 0; i%u < %" PRId64 "; i%u++)", l, l, w->nest->loops[l].extent, l);
    return __builtin_popcount(loops);
}

static void close_loops(const writer *w, int count)
{
    while (count-- > 0)
        text_close(w->out);
}

static void write_point(const writer *w, bool inner)
{
    const sparse_form *f = w->form;
    const char point = inner ? 'q' : 'p';
    FOR_EACH_LOOP (l, inner ? f->listed & ~f->outer->loops : f->inner ? f->outer->loops : f->listed)
        text_line(w->out, "const int64_t i%u = c%u[%c];", l, l, point);
    for (int r = 1; r < w->nest->reference_count; r++)
        if (f->operands[r].kind == OPERAND_LISTED && f->operands[r].inner == inner)
            text_line(w->out, "const int64_t e%d = %c;", r, point);
        else if (f->operands[r].kind > OPERAND_LISTED && f->operands[r].inner == inner)
            text_line(w->out, "const int64_t e%d = n%d ? n%d[%c] : %c;", r, r, r, point, point);
}

/* The rows of large dense operands that a later point needs. Lists have zeros after their ends. */
static void write_prefetches(const writer *w)
{
    const sparse_form *f = w->form;
    for (int r = 1; w->along >= 0 && r < w->nest->reference_count; r++) {
        const affine *offset = &f->operands[r].offset;
        const int size = dtype_bytes(array_of(w, r)->type);
        if (f->operands[r].kind != OPERAND_DENSE || offset->coefficient[w->along] != 1 || array_of(w, r)->padded ||
            !(affine_loops(offset) & f->listed) || array_elements(array_of(w, r)) < CACHED_BYTES / size)
            continue;
        text row = {.arena = w->out->arena};
        FOR_EACH_LOOP (l, affine_loops(offset) & f->listed)
            text_add(&row, " + INT64_C(%" PRId64 ") * c%u[p + %d]", offset->coefficient[l], l, POINTS_AHEAD);
        for (int line = 0; line < min64(ceil_div(w->nest->loops[w->along].extent * size, LINE_BYTES), MAX_LINES_AHEAD);
             line++)
            text_line(w->out, "__builtin_prefetch(x%d%s + %d);", r, text_string(&row), line * LINE_BYTES / size);
    }
}

static void write_accumulators(const writer *w, int64_t length, const char *tag)
{
    const pieces p = pieces_of(w, length);
    for (int k = 0; k < p.count; k++)
        text_line(w->out, "v%d %s%d = {0};", p.lanes[k], tag, k);
    if (w->flushes && length)
        text_line(w->out, "double %s_totals[%" PRId64 "]; int64_t %s_steps = 0;", tag, length, tag);
    if (w->lanes || !length)
        return;
    text_line(w->out, "v1 %s[%" PRId64 "];", tag, length);
    text_line(w->out, "for (int lane = 0; lane < %" PRId64 "; lane++) %s[lane] = %s;", length, tag, w->identity);
}

/* Adds the accumulators to their totals. Then they start again from 0, or after the last step hold the totals. */
static void write_flush(const writer *w, int64_t length, const char *tag, bool is_last)
{
    if (!w->flushes || !length)
        return;
    if (is_last)
        text_open(w->out, "if (__builtin_expect(%s_steps >= %d, 0))", tag, ARITHMETIC_CHAIN);
    else
        text_open(w->out, "if (__builtin_expect(++%s_steps %% %d == 0, 0))", tag, ARITHMETIC_CHAIN);
    if (!is_last)
        text_line(w->out, "if (%s_steps == %d) __builtin_memset(%s_totals, 0, sizeof %s_totals);", tag,
                  ARITHMETIC_CHAIN, tag, tag);

    const pieces p = pieces_of(w, length);
    for (int k = 0; k < (w->lanes ? p.count : 1); k++) {
        const int lanes = w->lanes ? p.lanes[k] : 1;
        const char *own = w->lanes ? FORMAT(w, "%s%d", tag, k) : FORMAT(w, "%s[lane]", tag);
        text_open(w->out, w->lanes ? "if (1)" : "for (int lane = 0; lane < %" PRId64 "; lane++)", length);
        text_line(w->out, "w%d *const total = (void *)&%s_totals[%s];", lanes, tag,
                  w->lanes ? FORMAT(w, "%d", p.start[k]) : "lane");
        text_line(w->out, lanes > 1 ? "*total += __builtin_convertvector(%s, w%d);" : "*total += %s;", own, lanes);
        if (!is_last)
            text_line(w->out, "%s = (v%d){0};", own, lanes);
        else
            text_line(w->out, lanes > 1 ? "%s = __builtin_convertvector(*total, v%d);" : "%s = *total;", own, lanes);
        text_close(w->out);
    }
    text_close(w->out);
}

/* The tile starts at `tile`. */
static void write_tile(const writer *w, int64_t length, const char *tag)
{
    const pieces p = pieces_of(w, length);
    for (int k = 0; k < p.count; k++) {
        text_open(w->out, "if (1)");
        if (w->along >= 0)
            text_line(w->out, "const int64_t i%d = tile + %d;", w->along, p.start[k]);
        write_body(w, FORMAT(w, "%s%d", tag, k), p.lanes[k]);
        text_close(w->out);
    }
    if (w->lanes)
        return;
    text_line(w->out, "#pragma omp simd");
    text_open(w->out, "for (int lane = 0; lane < %" PRId64 "; lane++)", length);
    if (w->along >= 0)
        text_line(w->out, "const int64_t i%d = tile + lane;", w->along);
    write_body(w, FORMAT(w, "%s[lane]", tag), 1);
    text_close(w->out);
}

/* Row-major over the written loops. */
static affine spill_offset(const writer *w)
{
    affine f = {0};
    int64_t stride = w->form->group_elements;
    FOR_EACH_LOOP (l, w->form->written)
        f.coefficient[l] = stride /= max64(w->nest->loops[l].extent, 1);
    return f;
}

static void write_put(const writer *w, const char *base, const affine *offset, const char *total, int lanes)
{
    const char *at = form_text(w, offset);
    const int64_t stride = lanes > 1 ? offset->coefficient[w->along] : 1;
    for (int lane = 0; lane < (stride == 1 ? 1 : lanes); lane++) {
        const bool whole = lanes > 1 && stride == 1;
        const char *place = whole ? FORMAT(w, "*(v%d *)&%s[%s]", lanes, base, at)
                                  : FORMAT(w, "%s[%s + %" PRId64 "]", base, at, lane * stride);
        const char *own = stride == 1 ? total : FORMAT(w, "%s[%d]", total, lane);
        text_line(w->out, "if (fresh) %s = %s; else %s = %s;", place, own, place, reduced_text(w, place, own));
    }
}

static void write_store(const writer *w, const char *total, int lanes)
{
    const affine in_spill = spill_offset(w);
    if (!w->form->injective) {
        text_open(w->out, "if (spill)");
        write_put(w, "spill", &in_spill, total, lanes);
        text_close(w->out);
    }
    text_open(w->out, w->form->injective ? "if (1)" : "else");
    write_put(w, "out", &w->form->operands[0].offset, total, lanes);
    text_close(w->out);
}

static int open_points(const writer *w)
{
    text_open(w->out, w->form->injective ? "for (int64_t p = g, once = 1; once; once = 0)"
                                         : "for (int64_t p = from; p < to; p++)");
    write_point(w, false);
    write_prefetches(w);
    return 1 + open_loops(w, w->form->summed & ~(w->along < 0 ? 0 : LOOP_BIT(w->along)));
}

static void open_tiles(const writer *w, int64_t first, int64_t end, int64_t length)
{
    text_open(w->out, "for (int64_t tile = %" PRId64 "; tile < %" PRId64 "; tile += %" PRId64 ")", first, end, length);
}

static void write_written_tiles(const writer *w, int64_t first, int64_t end, int64_t length)
{
    if (first == end)
        return;
    open_tiles(w, first, end, length);
    write_accumulators(w, length, "a");
    const int depth = open_points(w);
    write_tile(w, length, "a");
    write_flush(w, length, "a", false);
    close_loops(w, depth);
    write_flush(w, length, "a", true);
    const pieces p = pieces_of(w, length);
    for (int k = 0; k < (w->lanes ? p.count : 1); k++) {
        text_open(w->out, w->lanes ? "if (1)" : "for (int lane = 0; lane < %" PRId64 "; lane++)", length);
        text_line(w->out, "const int64_t i%d = tile + %s;", w->along, w->lanes ? FORMAT(w, "%d", p.start[k]) : "lane");
        write_store(w, w->lanes ? FORMAT(w, "a%d", k) : "a[lane]", w->lanes ? p.lanes[k] : 1);
        text_close(w->out);
    }
    text_close(w->out);
}

/* Into `s1`, by halving. */
static void write_totals(const writer *w, const int64_t lengths[2])
{
    if (!w->lanes) {
        text_line(w->out, "v1 s1 = %s;", w->identity);
        for (int k = 0; k < 2; k++)
            if (lengths[k])
                text_line(w->out, "for (int lane = 0; lane < %" PRId64 "; lane++) s1 = %s;", lengths[k],
                          reduced_text(w, "s1", k ? "b[lane]" : "a[lane]"));
        return;
    }
    bool started = false;
    for (int lanes = w->lanes; lanes; lanes /= 2) {
        text terms = {.arena = w->out->arena};
        if (started) {
            text_line(w->out, "const union { v%d whole; v%d half[2]; } h%d = {s%d};", 2 * lanes, lanes, lanes,
                      2 * lanes);
            text_add(&terms, " + h%d.half[0] + h%d.half[1]", lanes, lanes);
        }
        for (int k = 0; k < 2; k++) {
            const pieces p = pieces_of(w, lengths[k]);
            for (int piece = 0; piece < p.count; piece++)
                if (p.lanes[piece] == lanes)
                    text_add(&terms, " + %c%d", "ab"[k], piece);
        }
        started = terms.length;
        if (started)
            text_line(w->out, "const v%d s%d =%s;", lanes, lanes, text_string(&terms));
    }
}

static void write_summed_tiles(const writer *w, int64_t whole, int64_t extent, int64_t length)
{
    const int64_t lengths[2] = {whole ? length : 0, extent - whole};
    write_accumulators(w, lengths[0], "a");
    write_accumulators(w, lengths[1], "b");
    const int depth = open_points(w);
    for (int k = 0; k < 2; k++)
        if (lengths[k]) {
            open_tiles(w, k ? whole : 0, k ? extent : whole, lengths[k]);
            write_tile(w, lengths[k], k ? "b" : "a");
            write_flush(w, lengths[k], k ? "b" : "a", false);
            text_close(w->out);
        }
    close_loops(w, depth);
    for (int k = 0; k < 2; k++)
        write_flush(w, lengths[k], k ? "b" : "a", true);
    write_totals(w, lengths);
    write_store(w, "s1", 1);
}

static void write_group(const writer *w)
{
    const sparse_form *f = w->form;
    text_line(w->out, "result *restrict const out = x0 + (s.target ? s.target[g] : g * s.stride);");
    if (!f->injective)
        text_line(w->out, "const int64_t from = s.start[k], to = s.start[k + 1];");
    text_line(w->out, "const int fresh = s.fresh;");
    const loop_set tiled = w->along < 0 ? 0 : LOOP_BIT(w->along);
    const int depth = open_loops(w, f->written & ~tiled);
    const int64_t extent = tiled ? w->nest->loops[w->along].extent : 1;
    const int64_t length = w->lanes ? (int64_t)w->lanes * TILE_VECTORS : SCALAR_TILE, whole = extent / length * length;
    if (tiled & f->written) {
        write_written_tiles(w, 0, whole, length);
        write_written_tiles(w, whole, extent, extent - whole);
    } else {
        write_summed_tiles(w, whole, extent, length);
    }
    close_loops(w, depth);
}

/* In a long group, an element is its total, rounded after each term. */
static void write_pairs(const writer *w, bool is_long)
{
    text_open(w->out, "for (int64_t p = s.start[k], to = s.start[k + 1]; p < to; p++)");
    write_point(w, false);
    text_open(w->out, "for (int64_t q = s.begin[p], end = s.end[p]; q < end; q++)");
    write_point(w, true);
    text_line(w->out, "result *const out = x0 + %s;",
              array_of(w, 0)->sparse_axes
                  ? FORMAT(w, "s.slot[s.column[q]] * INT64_C(%" PRId64 ")", w->form->operands[0].width)
                  : "s.target[g] + s.column_target[q]");
    const int depth = 2 + open_loops(w, w->form->summed) + open_loops(w, w->form->written);
    const char *element = FORMAT(w, "out[%s]", form_text(w, &w->form->operands[0].offset));
    if (is_long) {
        const affine in_spill = spill_offset(w);
        text_line(w->out, "struct { %s } *total = s.spill;", EXPANDED_AND_QUOTED(SPARSE_TOTAL));
        text_line(w->out, "total += s.column[q] * INT64_C(%" PRId64 ") + %s;", w->form->group_elements,
                  form_text(w, &in_spill));
        text_line(w->out, "double sum = total->group == g + 1 ? total->sum : %s;", element);
        write_body(w, "sum", 1);
        text_line(w->out, "total->group = g + 1, %s = total->sum = sum;", element);
    } else {
        write_body(w, element, 1);
    }
    close_loops(w, depth);
}

static void write_products(const writer *w)
{
    if (array_of(w, 0)->sparse_axes)
        text_line(
            w->out,
            "for (uint32_t e = s.row_start[g], end = s.row_start[g + 1]; e < end; e++) s.slot[s.row_column[e]] = e;");
    if (w->form->longest_chain) {
        text_open(w->out, "if (s.start[k + 1] - s.start[k] > %" PRId64 ")", w->form->longest_chain);
        write_pairs(w, true);
        text_line(w->out, "continue;");
        text_close(w->out);
    }
    write_pairs(w, false);
}

/* The dense loop along which most operands are contiguous, if it is long enough to matter. */
static int loop_to_tile(const sparse_form *f)
{
    int best = -1;
    double most = 0;
    FOR_EACH_LOOP (l, f->inner ? 0 : f->written | f->summed) {
        double score = 1;
        for (int r = 0; r < f->nest->reference_count; r++) {
            const int64_t stride = r && !f->operands[r].kind ? 0 : f->operands[r].offset.coefficient[l];
            score *= stride == 1 ? 2 : stride ? 0.5 : 1;
        }
        score *= (double)min64(f->nest->loops[l].extent, TILE_VECTORS);
        best = score > most ? (int)l : best;
        most = score > most ? score : most;
    }
    return best;
}

/* Vector types have only arithmetic. Other bodies are left to the compiler's own vectoriser. */
static bool suits_vectors(const writer *w)
{
    const tape *t = &w->form->support.tape;
    bool suits = w->nest->reduce == REDUCE_SUM && t->count <= MAX_VECTOR_OPERATIONS;
    for (int c = 0; w->along >= 0 && c < w->nest->constraint_count; c++)
        suits &= !w->nest->constraints[c].coefficient[w->along];
    for (int r = 0; r < w->nest->reference_count; r++)
        suits &= array_of(w, r)->type == nest_compute_type(w->nest) && (!r || !inside_text(w, r));
    for (const operation *op = t->operations; w->along >= 0 && op < t->operations + t->count; op++)
        suits &= !(op->loops & LOOP_BIT(w->along)) || op->kind == EXPR_READ || op->kind == EXPR_NEGATE ||
                 (op->kind >= EXPR_ADD && op->kind <= EXPR_DIVIDE) || arithmetic_is_square(t, op);
    return suits;
}

static void write_operands(const writer *w)
{
    const int size = dtype_bytes(nest_compute_type(w->nest));
    text_line(w->out, "typedef %s v1;", w->scalar);
    text_line(w->out, "typedef %s result;", plain_c_type(array_of(w, 0)->type));
    for (int lanes = 2; lanes <= w->lanes; lanes *= 2)
        text_line(w->out, "typedef %s v%d __attribute__((vector_size(%d), aligned(%d)));", w->scalar, lanes,
                  lanes * size, size);
    text_line(w->out, "typedef double w1;");
    for (int lanes = 2; w->flushes && lanes <= w->lanes; lanes *= 2)
        text_line(w->out, "typedef double w%d __attribute__((vector_size(%d), aligned(8)));", lanes, lanes * 8);
    text_line(w->out, "const struct { %s } s = *(__typeof__(s) *)workspace;", EXPANDED_AND_QUOTED(SPARSE_WALK));
    text_line(w->out, "result *restrict const x0 = arrays[0], *restrict const spill = s.spill;");
    FOR_EACH_LOOP (l, w->form->listed)
        text_line(w->out, "const uint32_t *restrict const c%u = s.coordinates[%u];", l, l);
    for (int r = 1; r < w->nest->reference_count; r++) {
        if (w->form->operands[r].kind != OPERAND_UNREAD)
            text_line(w->out, "const %s *restrict const x%d = arrays[%d];", plain_c_type(array_of(w, r)->type), r, r);
        if (w->form->operands[r].kind > OPERAND_LISTED)
            text_line(w->out, "const uint32_t *restrict const n%d = s.entries[%d];", r, r);
    }
}

void sparse_code_write(c_file *file, const sparse_form *f, int vector_bytes, const char *name)
{
    const dtype type = nest_compute_type(f->nest);
    writer w = {.helpers = &file->helpers,
                .out = &file->functions,
                .form = f,
                .nest = f->nest,
                .scalar = plain_c_type(type),
                .identity = plain_c_number(file->functions.arena, reduction_identity(f->nest->reduce)),
                .along = loop_to_tile(f),
                .flushes = type == DTYPE_F32 && f->nest->reduce == REDUCE_SUM && (!f->injective || f->summed)};
    w.lanes = !suits_vectors(&w) ? 0 : w.along < 0 ? 1 : vector_bytes / dtype_bytes(type);
    text_add(&file->helpers, "#include <math.h>\n#include <stdint.h>\n");
    text_open(w.out, "static void %s(void *const *arrays, void *workspace, const int *parts)", name);
    write_operands(&w);
    text_open(w.out, "for (int64_t k = 0, g = s.first; k < s.count; k++, g++)");
    (f->inner ? write_products : write_group)(&w);
    close_loops(&w, 2);
}
