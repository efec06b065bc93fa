/* Packing: one block of an operand is copied to a panel for each register tile, in which the points of the tile are
 * adjacent and the steps of the sum follow one another. That absorbs the operand's strides, type and padding. */
#include "codegen/kernel_c_writer.h"

typedef struct {
    const kernel_writer *w;
    const kernel_operand *operand;
    bundle_kind side;
    const bundle *bundle;
    int width;            /* points in a register tile */
    const char *constant; /* of the operand's offset */
} packer;

/* A form's value at a point of tile `t` and step `k` of the run `sum`. Past the block's last entry, that entry stands
 * in. */
static const char *value_at(const packer *p, int form, int point)
{
    const kernel_writer *w = p->w;
    const char *side = bundle_names[p->side];
    text sum = {.arena = w->arena};
    int64_t steps[BUNDLE_COUNT] = {0};
    steps[p->side] = point % p->bundle->chunk;
    text_add(&sum, "%s", kernel_c_constant(w, (form_term){.form = form}, steps));
    if (kernel_c_tabulates(w->plan, BUNDLE_BATCH, form))
        text_add(&sum, " + batch->f%d", form);
    if (kernel_c_tabulates(w->plan, p->side, form))
        text_add(&sum, " + %s[%d].f%d", side, (int)(point / p->bundle->chunk), form);
    if (kernel_c_tabulates(w->plan, BUNDLE_SUM, form))
        text_add(&sum, " + run.f%d + k * %s", form, kernel_c_stride(w, BUNDLE_SUM, form));
    return text_string(&sum);
}

/* Loads a vector that starts at a point and lies along a bundle; `span` is its lanes that exist. */
static const char *load(const packer *p, int point, bundle_kind along, const char *span)
{
    const kernel_writer *w = p->w;
    const kernel_operand *o = p->operand;
    for (int g = 0; g < o->guards.count; g++) {
        const condition *guard = &o->guards.items[g];
        span =
            kernel_c_clip(w, span, value_at(p, guard->form, point), kernel_stride(w->plan, along, guard->form), guard);
    }
    return FORMAT(w, "%s(x + (%s + %s), %s, %s, %s)", kernel_c_load(w, o->type), value_at(p, o->offset.form, point),
                  p->constant, kernel_c_stride(w, along, o->offset.form), span, kernel_c_number(w, o->pad));
}

/* How many points exist from this one to the end of its chunk. */
static const char *points_left(const packer *p, int point)
{
    const bundle *b = p->bundle;
    if (kernel_inner_is_multiple(p->w->plan, p->side, b->chunk))
        return FORMAT(p->w, "%" PRId64, b->chunk - point % b->chunk);
    return FORMAT(p->w, "%s[%d].count - %d", bundle_names[p->side], (int)(point / b->chunk), (int)(point % b->chunk));
}

static void open_tiles(const packer *p)
{
    const kernel_writer *w = p->w;
    text_open(w->out, "for (int64_t t = 0; t < tiles; t++)");
    text_line(w->out, "const %s_%s *const %s = table + t * %d;", w->name, bundle_names[p->side], bundle_names[p->side],
              p->bundle->entries);
}

static void open_runs(const packer *p)
{
    text_open(p->w->out, "for (int64_t r = 0; r < runs; r++)");
    text_line(p->w->out, "const %s_sum run = sum[r];", p->w->name);
}

static void declare_destination(const packer *p)
{
    const kernel_writer *w = p->w;
    text_line(w->out, "%s *const to = panel + t * %" PRId64 " + (r * %" PRId64 " + k) * %d;", w->scalar,
              kernel_panel_stride(w->plan, p->side), w->plan->bundles[BUNDLE_SUM].chunk, p->width);
}

static void copy_scalar(const packer *p, int point)
{
    const kernel_writer *w = p->w;
    const kernel_operand *o = p->operand;
    const char *inside = "1";
    for (int g = 0; g < o->guards.count; g++)
        inside = FORMAT(w, "%s && %s", inside,
                        kernel_c_holds(w, value_at(p, o->guards.items[g].form, point), &o->guards.items[g]));
    text_line(w->out, "to[%d] = %s ? x[%s + %s] : %s;", point, inside, value_at(p, o->offset.form, point), p->constant,
              kernel_c_number(w, o->pad));
}

/* Reads along the side. A vector that overshoots the tile's width lands on the next step, which is written later. */
static void write_copy(const packer *p)
{
    const kernel_writer *w = p->w;
    int lanes = w->plan->lanes;
    open_runs(p);
    text_open(w->out, "for (int64_t k = 0; k < run.count; k++)");
    open_tiles(p);
    declare_destination(p);
    for (int point = 0; point < p->width; point += p->bundle->chunk == 1 ? 1 : lanes) {
        if (p->bundle->chunk == 1)
            copy_scalar(p, point);
        else
            text_line(w->out, "*(%s_unaligned *)(to + %d) = %s;", w->vector, point,
                      load(p, point, p->side, FORMAT(w, "hbl_first(hbl_min(%s, %d))", points_left(p, point), lanes)));
    }
    for (int depth = 0; depth < 3; depth++)
        text_close(w->out);
}

/* For each point of a group, the forms' values without the sum's part. Past the last point, that one stands in. */
static void declare_group(const packer *p, const char *count)
{
    const kernel_writer *w = p->w;
    const char *side = bundle_names[p->side];
    int lanes = w->plan->lanes;
    text_line(w->out, "int64_t at[%d][%d];", 1 + p->operand->guards.count, lanes);
    text_line(w->out, "#pragma GCC unroll 1");
    text_open(w->out, "for (int lane = 0; lane < %s; lane++)", count);
    text_line(w->out, "const int entry = hbl_min(first + lane, %d) / %" PRId64 ";", p->width - 1, p->bundle->chunk);
    text_line(w->out, "const int64_t point = hbl_min((first + lane) %% %" PRId64 ", %s[entry].count - 1);",
              p->bundle->chunk, side);
    for (int g = -1; g < p->operand->guards.count; g++) {
        int form = g < 0 ? p->operand->offset.form : p->operand->guards.items[g].form;
        text_line(w->out, "at[%d][lane] = point * %s%s%s;", g + 1, kernel_c_stride(w, p->side, form),
                  kernel_c_tabulates(w->plan, p->side, form) ? FORMAT(w, " + %s[entry].f%d", side, form) : "",
                  kernel_c_tabulates(w->plan, BUNDLE_BATCH, form) ? FORMAT(w, " + batch->f%d", form) : "");
    }
    text_close(w->out);
}

static const char *in_group(const packer *p, int guard, const char *lane)
{
    const kernel_writer *w = p->w;
    int form = guard < 0 ? p->operand->offset.form : p->operand->guards.items[guard].form;
    if (!kernel_c_tabulates(w->plan, BUNDLE_SUM, form))
        return FORMAT(w, "at[%d][%s]", guard + 1, lane);
    return FORMAT(w, "at[%d][%s] + (run.f%d + k * %s)", guard + 1, lane, form, kernel_c_stride(w, BUNDLE_SUM, form));
}

/* A whole square inside the array. */
static void write_whole_square(const packer *p, int points)
{
    const kernel_writer *w = p->w;
    text_line(w->out, "%s square[%d] = {", w->vector, w->plan->lanes);
    for (int lane = 0; lane < points; lane++)
        text_line(w->out, "    %s_all(x + (%s + %s)),", kernel_c_load(w, p->operand->type),
                  in_group(p, -1, FORMAT(w, "%d", lane)), p->constant);
    text_line(w->out, "};");
    text_line(w->out, "%s(square);", kernel_c_transpose(w));
    for (int step = 0; step < w->plan->lanes; step++)
        text_line(w->out, "*(%s_unaligned *)(to + %d + first) = square[%d];", w->vector, step * p->width, step);
}

static void write_any_square(const packer *p, int points)
{
    const kernel_writer *w = p->w;
    const kernel_operand *o = p->operand;
    const char *span = "hbl_first(steps)";
    for (int g = 0; g < o->guards.count; g++)
        span = kernel_c_clip(w, span, in_group(p, g, "lane"),
                             kernel_stride(w->plan, BUNDLE_SUM, o->guards.items[g].form), &o->guards.items[g]);
    text_line(w->out, "const int64_t steps = hbl_min(run.count - k, %d);", w->plan->lanes);
    text_line(w->out, "%s square[%d];", w->vector, w->plan->lanes);
    text_line(w->out, "for (int lane = 0; lane < %d; lane++)", w->plan->lanes);
    text_line(w->out, "    square[lane] = lane < %d ? %s(x + (%s + %s), 1, %s, %s) : %s_splat(0);", points,
              kernel_c_load(w, o->type), in_group(p, -1, "lane"), p->constant, span, kernel_c_number(w, o->pad),
              w->vector);
    text_line(w->out, "%s(square);", kernel_c_transpose(w));
    text_line(w->out, "for (int step = 0; step < steps; step++)");
    text_line(w->out, "    *(%s_unaligned *)(to + step * %d + first) = square[step];", w->vector, p->width);
}

/* Reads along the sum, a square at a time. The last group of points goes first, as its vectors may overshoot. */
static void write_transposing_copy(const packer *p)
{
    const kernel_writer *w = p->w;
    const bundle *sum = &w->plan->bundles[BUNDLE_SUM];
    int lanes = w->plan->lanes, points = (int)min64(lanes, p->width);
    bool guarded = p->operand->guards.count;
    open_tiles(p);
    text_line(w->out, "#pragma GCC unroll 1");
    text_open(w->out, "for (int first = %d; first >= 0; first -= %d)", (p->width - 1) / lanes * lanes, lanes);
    declare_group(p, FORMAT(w, "%d", points));
    open_runs(p);
    text_line(w->out, "int64_t k = 0;");
    if (!guarded && sum->chunk >= lanes) {
        text_open(w->out, "for (; k + %d <= run.count; k += %d)", lanes, lanes);
        declare_destination(p);
        write_whole_square(p, points);
        text_close(w->out);
    }
    if (guarded || sum->chunk % lanes || !kernel_inner_is_multiple(w->plan, BUNDLE_SUM, lanes)) {
        text_open(w->out, "for (; k < run.count; k += %d)", lanes);
        declare_destination(p);
        write_any_square(p, points);
        text_close(w->out);
    }
    for (int depth = 0; depth < 3; depth++)
        text_close(w->out);
}

void kernel_c_pack(const kernel_writer *w, int operand)
{
    const kernel_plan *k = w->plan;
    bundle_kind side = kernel_packs(k, operand);
    packer p = {w,
                &w->shape->operands[operand],
                side,
                &k->bundles[side],
                (int)bundle_tile_points(&k->bundles[side]),
                kernel_c_constant(w, w->shape->operands[operand].offset, NULL)};
    text_open(w->out,
              "HBL_APART void %s_pack%d(%s *restrict panel, const %s *restrict x, const %s_batch *restrict batch, "
              "const %s_%s *restrict table, int64_t tiles, const %s_sum *restrict sum, int64_t runs)",
              w->name, operand, w->scalar, kernel_c_type(p.operand->type), w->name, w->name, bundle_names[side],
              w->name);
    kernel_c_declare_strides(w, "batch");
    if (kernel_pack_transposes(k, operand))
        write_transposing_copy(&p);
    else
        write_copy(&p);
    text_close(w->out);
    text_add(w->out, "\n");
}
