/* The loops around the register tile, for a nest with limits. A span of a bundle's tiles has a *reach*: the least and
 * greatest value that it adds to each limit's form. Given the other bundles' reaches, a loop leaves out the tiles at
 * either end that cannot meet the limits, and threads cut a bundle where they get equal shares of those that can.
 * A tile tests its own points, so all this only saves time. */
#include "codegen/kernel_c_writer.h"

#include <string.h>

/* Where part `index` of `parts` lies, if the slices of so many tiles have these weights. No part is empty. */
static const char cut_helper[] =
    "enum { HBL_SLICES = 64 };\n"
    "HBL_APART hbl_span hbl_cut(const double *weight, int64_t slices, int64_t tiles, int parts, int index)\n"
    "{\n"
    "    double total = 0, before = 0;\n"
    "    for (int64_t s = 0; s < slices; s++)\n"
    "        total += weight[s];\n"
    "    hbl_span part = {0, 0};\n"
    "    for (int64_t p = 1, s = 0; p <= index + 1; p++) {\n"
    "        const double wanted = total * (double)p / parts;\n"
    "        for (; s < slices - 1 && before + weight[s] < wanted; s++)\n"
    "            before += weight[s];\n"
    "        const int64_t first = s * tiles / slices, length = (s + 1) * tiles / slices - first;\n"
    "        const int64_t cut = first + (int64_t)((wanted - before) / weight[s] * (double)length + 0.5);\n"
    "        part.begin = part.end;\n"
    "        part.end = p == parts ? tiles : hbl_min(hbl_max(cut, part.begin + 1), tiles - (parts - p));\n"
    "    }\n"
    "    return part;\n"
    "}\n\n";

static const char *reach_arguments(const kernel_writer *w)
{
    return FORMAT(w, "batch_reach, row_reach, column_reach, sum_reach%s", w->box_argument);
}

static int64_t coefficient_of(const kernel_writer *w, const bundle *b, int limit, int place)
{
    return w->shape->forms[w->shape->limits.items[limit].form].coefficient[b->loops[place]];
}

/* Once the first and last entry differ in a loop, the loops inside it may take any value. */
static void write_reach(const kernel_writer *w, bundle_kind kind)
{
    const bundle *b = &w->plan->bundles[kind];
    text_open(w->out, "HBL_INLINE %s_reach %s_reach_%s(int64_t begin, int64_t end%s)", w->name, w->name,
              bundle_names[kind], w->box_parameter);
    text_line(w->out, "%s_reach r = {{0}, {0}};", w->name);
    for (int c = 0; kind == BUNDLE_BATCH && c < w->shape->limits.count; c++)
        text_line(w->out, "r.least[%d] = r.greatest[%d] = 0%s;", c, c,
                  kernel_c_origin(w, w->shape->limits.items[c].form));
    text_line(w->out, "uint64_t first __attribute__((unused)) = begin * %d;", b->entries);
    text_line(w->out, "uint64_t last __attribute__((unused)) = hbl_min(end * %d, %s) - 1;", b->entries,
              kernel_c_entries(w, kind, 0));
    for (int place = 0; place < b->loop_count; place++) {
        const char *within = kernel_c_entries(w, kind, place + 1);
        const int64_t chunk = place == b->loop_count - 1 ? b->chunk : 1;
        text_line(w->out, "const int64_t low%d __attribute__((unused)) = first / %s * %" PRId64 ";", place, within,
                  chunk);
        text_line(w->out,
                  "const int64_t high%d __attribute__((unused)) = hbl_min((last / %s + 1) * %" PRId64 ", %s) - 1;",
                  place, within, chunk, kernel_c_extent(w, kind, place));
        for (int c = 0; c < w->shape->limits.count; c++) {
            int64_t step = coefficient_of(w, b, c, place);
            if (step)
                text_line(w->out, "r.least[%d] += %s%d * %" PRId64 ", r.greatest[%d] += %s%d * %" PRId64 ";", c,
                          step > 0 ? "low" : "high", place, step, c, step > 0 ? "high" : "low", place, step);
        }
        if (place < b->loop_count - 1)
            text_line(w->out,
                      "first = low%d == high%d ? first %% %s : 0, last = low%d == high%d ? last %% %s : %s - 1;", place,
                      place, within, place, place, within, within);
    }
    text_line(w->out, "return r;");
    text_close(w->out);
}

/* A limit's least or greatest value over the reaches of all bundles but one, which may be BUNDLE_COUNT. The box's
 * origin counts in any case. */
static const char *total_reach(const kernel_writer *w, int limit, const char *end, bundle_kind without)
{
    const char *sum = "0";
    if (without == BUNDLE_BATCH)
        sum = FORMAT(w, "0%s", kernel_c_origin(w, w->shape->limits.items[limit].form));
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        if (b != without && kernel_c_tabulates(w->plan, b, w->shape->limits.items[limit].form))
            sum = FORMAT(w, "%s + %s_reach.%s[%d]", sum, bundle_names[b], end, limit);
    return sum;
}

static const char *reach_parameters(const kernel_writer *w)
{
    return FORMAT(w, "%s_reach batch_reach, %s_reach row_reach, %s_reach column_reach, %s_reach sum_reach%s", w->name,
                  w->name, w->name, w->name, w->box_parameter);
}

/* Narrows `values`, of the bundle's outermost loop, by one limit. */
static void write_clip(const kernel_writer *w, bundle_kind kind, int limit)
{
    const bundle *b = &w->plan->bundles[kind];
    const condition *c = &w->shape->limits.items[limit];
    int64_t step = b->loop_count ? coefficient_of(w, b, limit, 0) : 0;
    const char *least = "0", *greatest = "0"; /* that the inner loops add */
    for (int place = 1; step && place < b->loop_count; place++) {
        const int64_t coefficient = coefficient_of(w, b, limit, place);
        const char **end = coefficient < 0 ? &least : &greatest;
        if (coefficient)
            *end =
                FORMAT(w, "%s + %" PRId64 " * (%s - INT64_C(1))", *end, coefficient, kernel_c_extent(w, kind, place));
    }
    bundle_kind without = step ? kind : BUNDLE_COUNT;
    const char *span = "values";
    if (c->low != -NO_LIMIT)
        span = kernel_c_clip(w, span, FORMAT(w, "%s + %s", total_reach(w, limit, "greatest", without), greatest), step,
                             &(condition){c->form, c->low, NO_LIMIT, 0});
    if (c->high != NO_LIMIT)
        span = kernel_c_clip(w, span, FORMAT(w, "%s + %s", total_reach(w, limit, "least", without), least), step,
                             &(condition){c->form, -NO_LIMIT, c->high, 0});
    bool spares_fresh = w->shape->clears || (affine_loops(&w->shape->forms[c->form]) & w->shape->whole_sum_loops);
    text_line(w->out, "%svalues = %s;", spares_fresh ? "if (!fresh) " : "", span);
}

/* With `fresh`, it keeps the tiles whose elements must be written even if they get no points. */
static void write_live(const kernel_writer *w, bundle_kind kind)
{
    const bundle *b = &w->plan->bundles[kind];
    text_open(w->out, "HBL_INLINE hbl_span %s_live_%s(int64_t begin, int64_t end, int fresh, %s)", w->name,
              bundle_names[kind], reach_parameters(w));
    text_line(w->out, "hbl_span values = hbl_first(%s);", kernel_c_extent(w, kind, 0));
    for (int c = 0; c < w->shape->limits.count; c++)
        write_clip(w, kind, c);
    text_line(w->out, "if (values.begin >= values.end)");
    text_line(w->out, "    return (hbl_span){begin, begin};");
    const char *times = kernel_c_entries(w, kind, 1);
    const int64_t over = b->entries * (b->loop_count == 1 ? b->chunk : 1);
    text_line(w->out,
              "return (hbl_span){hbl_max(begin, values.begin * %s / %" PRId64
              "), hbl_min(end, (values.end * %s - 1) / %" PRId64 " + 1)};",
              times, over, times, over);
    text_close(w->out);
}

/* A slice's weight is the share of it that meets each limit, as if the form were spread evenly over its reach. */
static void write_part_of(const kernel_writer *w, bundle_kind kind)
{
    const char *b = bundle_names[kind];
    text_open(w->out, "HBL_APART hbl_span %s_part_of_%s(int parts, int index, %s)", w->name, b, reach_parameters(w));
    text_line(w->out, "const int64_t tiles = %s, slices = hbl_min(tiles, HBL_SLICES);", kernel_c_tile_count(w, kind));
    text_line(w->out, "if (parts == 1)");
    text_line(w->out, "    return hbl_first(tiles);");
    text_line(w->out, "double weight[HBL_SLICES];");
    text_open(w->out, "for (int64_t s = 0; s < slices; s++)");
    text_line(w->out, "const int64_t begin = s * tiles / slices, end = (s + 1) * tiles / slices;");
    text_line(w->out, "%s_reach = %s_reach_%s(begin, end%s);", b, w->name, b, w->box_argument);
    text_line(w->out, "double share = 1;");
    for (int c = 0; c < w->shape->limits.count; c++) {
        const condition *limit = &w->shape->limits.items[c];
        const char *least = total_reach(w, c, "least", BUNDLE_COUNT);
        const char *greatest = total_reach(w, c, "greatest", BUNDLE_COUNT);
        text_line(w->out,
                  "share *= (double)hbl_max(hbl_min(%s, %" PRId64 ") - hbl_max(%s, %" PRId64
                  ") + 1, 0) / (double)(%s - (%s) + 1);",
                  greatest, limit->high, least, limit->low, greatest, least);
    }
    const bundle *sum = &w->plan->bundles[BUNDLE_SUM];
    const double steps_of_a_store = 16;
    text_line(w->out, "weight[s] = (double)(end - begin) * (share + %a);",
              w->shape->clears ? steps_of_a_store / (double)sum->inner / (double)sum->outer : 1e-9);
    text_close(w->out);
    text_line(w->out, "return hbl_cut(weight, slices, tiles, parts, index);");
    text_close(w->out);
}

static bool threads_share_box(const kernel_writer *w)
{
    return !kernel_c_has_box(w) || w->shape->tiling->generic;
}

void kernel_c_domain_functions(const kernel_writer *w)
{
    if (!strstr(text_string(w->helpers), "hbl_cut("))
        text_add(w->helpers, "%s", cut_helper);
    text_line(w->out, "typedef struct { int64_t least[%d], greatest[%d]; } %s_reach;", w->shape->limits.count,
              w->shape->limits.count, w->name);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        write_reach(w, kind);
        write_live(w, kind);
        if (threads_share_box(w))
            write_part_of(w, kind);
        text_add(w->out, "\n");
    }
}

/* The sum is cut last, so that all its parts agree on their part of the output. */
void kernel_c_domain_part(const kernel_writer *w)
{
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        text_line(w->out, "%s_reach %s_reach = %s_reach_%s(0, %s%s);", w->name, bundle_names[kind], w->name,
                  bundle_names[kind], kernel_c_tile_count(w, kind), w->box_argument);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const char *b = bundle_names[kind], *index = "part";
        if (!threads_share_box(w)) {
            text_line(w->out, "const hbl_span %s_part = hbl_first(%s);", b, kernel_c_tile_count(w, kind));
            continue;
        }
        for (int inner = BUNDLE_COUNT - 1; inner > (int)kind; inner--)
            index = FORMAT(w, "%s / parts[%d]", index, inner);
        text_line(w->out, "const hbl_span %s_part = %s_part_of_%s(parts[%d], %s %% parts[%d], %s);", b, w->name, b,
                  kind, index, kind, reach_arguments(w));
        text_line(w->out, "%s_reach = %s_reach_%s(%s_part.begin, %s_part.end%s);", b, w->name, b, b, b,
                  w->box_argument);
    }
    text_line(w->out, "const int may_be_fresh = overwrites;");
}

void kernel_c_narrow_blocks(const kernel_writer *w, bundle_kind kind)
{
    const char *b = bundle_names[kind];
    text_line(w->out, "hbl_span %s_live = %s_live_%s(%s_part.begin, %s_part.end, %s, %s);", b, w->name, b, b, b,
              kind == BUNDLE_SUM ? "0" : "may_be_fresh", reach_arguments(w));
    if (kind == BUNDLE_SUM) {
        text_line(w->out, "if (may_be_fresh && sum_live.begin >= sum_live.end)");
        text_line(w->out, "    sum_live = (hbl_span){sum_part.begin, sum_part.begin + 1};");
    }
    text_line(w->out, "const int64_t %s_begin = %s_live.begin, %s_end = %s_live.end;", b, b, b, b);
}

static void declare_reach(const kernel_writer *w, bundle_kind kind, const char *first, const char *count)
{
    const char *b = bundle_names[kind];
    text_line(w->out, "const %s_reach %s_reach = %s_reach_%s(%s, %s + %s%s);", w->name, b, w->name, b, first, first,
              count, w->box_argument);
}

void kernel_c_enter_block(const kernel_writer *w, bundle_kind kind)
{
    declare_reach(w, kind, FORMAT(w, "%s_block", bundle_names[kind]), FORMAT(w, "%s_tiles", bundle_names[kind]));
    if (kind == BUNDLE_SUM)
        text_line(w->out, "const int may_be_fresh __attribute__((unused)) = overwrites && sum_block == sum_begin;");
}

static const char *live_tiles(const kernel_writer *w, bundle_kind side, const char *fresh)
{
    const char *b = bundle_names[side];
    return FORMAT(w, "%s_live_%s(%s_block, %s_block + %s_tiles, %s, %s)", w->name, b, b, b, b, fresh,
                  reach_arguments(w));
}

void kernel_c_pack_live_tiles(const kernel_writer *w, int operand)
{
    bundle_kind side = kernel_packs(w->plan, operand);
    const char *b = bundle_names[side];
    text_line(w->out, "const hbl_span packed%d = %s;", operand, live_tiles(w, side, "0"));
    text_line(w->out, "if (packed%d.begin < packed%d.end)", operand, operand);
    const char *first = FORMAT(w, "(packed%d.begin - %s_block)", operand, b);
    text_line(w->out,
              "    %s_pack%d(panel%d + %s * %" PRId64
              ", x%d, batch, %s + %s * %d, packed%d.end - packed%d.begin, sum, sum_tiles);",
              w->name, operand, operand, first, kernel_panel_stride(w->plan, side), w->shape->operands[operand].buffer,
              b, first, w->plan->bundles[side].entries, operand, operand);
}

void kernel_c_open_live_tiles(const kernel_writer *w, bundle_kind side, bool is_outer)
{
    const char *b = bundle_names[side];
    text_line(w->out, "const hbl_span %ss = %s;", b, live_tiles(w, side, "fresh"));
    text_open(w->out, "for (int64_t %s_tile = %ss.begin - %s_block; %s_tile < %ss.end - %s_block; %s_tile++)", b, b, b,
              b, b, b, b);
    if (is_outer)
        declare_reach(w, side, FORMAT(w, "%s_block + %s_tile", b, b), "1");
}
