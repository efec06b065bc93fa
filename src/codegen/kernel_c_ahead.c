/* Looking ahead: before a cache block runs, the lines that the next one needs are listed in a queue, and the steps of
 * the sum prefetch them at an even pace. So memory works while the vector units do, whatever the operands' strides. */
#include "codegen/kernel_c_writer.h"

#include <string.h>

static const char *offset_so_far(const kernel_writer *w, const char *outer, bundle_kind kind, int form)
{
    return FORMAT(w, "%s + %s[%s_entry].f%d", outer, bundle_names[kind], bundle_names[kind], form);
}

static void open_entries(const kernel_writer *w, bundle_kind kind)
{
    const char *b = bundle_names[kind];
    text_open(w->out, "for (int64_t %s_entry = 0; %s_entry < %s_tiles * %d; %s_entry++)", b, b, b,
              w->plan->bundles[kind].entries, b);
}

/* Opens a loop over every point of a bundle's block, and gives the offset there. */
static const char *open_points(const kernel_writer *w, const char *outer, bundle_kind kind, int form)
{
    const char *b = bundle_names[kind];
    int64_t stride = kernel_stride(w->plan, kind, form);
    open_entries(w, kind);
    text_open(w->out, "for (int64_t %s_point = 0; %s_point < %s; %s_point++)", b, b,
              stride && w->plan->bundles[kind].chunk > 1 ? FORMAT(w, "%s[%s_entry].count", b, b) : "1", b);
    return FORMAT(w, "%s + %s_point * %s", offset_so_far(w, outer, kind, form), b, kernel_c_stride(w, kind, form));
}

static void write_listing(const kernel_writer *w, int operand)
{
    const kernel_plan *k = w->plan;
    const kernel_operand *o = &w->shape->operands[operand];
    int form = o->offset.form, depth = w->out->depth, bytes = dtype_bytes(operand ? o->type : w->target);
    dense_loop dense = kernel_dense_loop(k, operand);
    text_add(w->out, "HBL_APART uint64_t *%s_list%d(uint64_t *restrict next, const uint64_t *end, const void *x",
             w->name, operand);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        text_add(w->out, ", const %s_%s *restrict %s, int64_t %s_tiles", w->name, bundle_names[b], bundle_names[b],
                 bundle_names[b]);
    text_open(w->out, ")");
    kernel_c_declare_strides(w, "batch");
    const char *offset = kernel_c_constant(w, o->offset, NULL);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        if (b != dense.bundle && b != dense.within && kernel_c_tabulates(k, b, form))
            offset = open_points(w, offset, b, form);
    const char *name = bundle_names[dense.bundle], *reach = "0";
    if (dense.innermost) {
        open_entries(w, dense.bundle);
        offset = offset_so_far(w, offset, dense.bundle, form);
        reach = FORMAT(w, "%s[%s_entry].count * %" PRId64 " - %" PRId64, name, name, dense.stride * bytes,
                       dense.within == BUNDLE_COUNT ? dense.stride * bytes : 1);
    } else {
        offset = open_points(w, offset, dense.bundle, form);
    }
    int64_t covered = dense.stride * (dense.innermost ? k->bundles[dense.bundle].chunk : 1);
    if (covered * bytes < KERNEL_LINE) { /* several entries share a line, and one of them lists it */
        text_line(w->out, "if ((uint64_t)%s[%s_entry].f%d %% %d >= %" PRId64 ")", name, name, form, KERNEL_LINE / bytes,
                  covered);
        text_line(w->out, "    continue;");
    }
    text_line(w->out, "const uintptr_t first = (uintptr_t)x + (uintptr_t)(%s) * %d;", offset, bytes);
    text_line(w->out, "next = hbl_list(next, end, first, %s);", reach);
    text_line(w->out, "if (next == end)");
    text_line(w->out, "    return next;");
    while (w->out->depth > depth + 1)
        text_close(w->out);
    text_line(w->out, "return next;");
    text_close(w->out);
    text_add(w->out, "\n");
}

/* Four at a time: what overshoots is overwritten, or falls in the queue's slack. */
static const char list_helper[] =
    "HBL_INLINE uint64_t *hbl_list(uint64_t *next, const uint64_t *end, uint64_t first, int64_t reach)\n"
    "{\n"
    "    typedef uint64_t four __attribute__((vector_size(32), aligned(8), may_alias));\n"
    "    const int64_t count = hbl_min((first % 64 + reach) / 64 + 1, end - next);\n"
    "    four lines = first + (four){0, 64, 128, 192};\n"
    "    int64_t listed = 0;\n"
    "    do\n"
    "        *(four *)(next + listed) = lines, lines += 256;\n"
    "    while ((listed += 4) < count);\n"
    "    return next + count;\n"
    "}\n\n";

void kernel_c_listings(const kernel_writer *w)
{
    if (w->plan->looks_ahead && !strstr(text_string(w->helpers), "hbl_list("))
        text_add(w->helpers, "%s", list_helper);
    for (int operand = 0; operand < w->shape->operand_count; operand++)
        if (kernel_fetches_ahead(w->plan, operand))
            write_listing(w, operand);
}

/* The block loops' next values, as on an odometer. After the last block comes the first, which does no harm. */
static void declare_next_block(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    text_line(w->out, "int carry = 1;");
    for (int depth = BUNDLE_COUNT - 1; depth >= 0; depth--) {
        const char *b = bundle_names[k->order[depth]];
        int64_t block = k->bundles[k->order[depth]].block;
        text_line(w->out, "int64_t %s_next = %s_block + carry * %" PRId64 ";", b, b, block);
        text_line(w->out, "carry = %s_next >= %s_end;", b, b);
        text_line(w->out, "%s_next = carry ? %s_begin : %s_next;", b, b, b);
        text_line(w->out, "const int64_t %s_next_tiles = hbl_min(%s_end - %s_next, %" PRId64 ");", b, b, b, block);
        text_line(w->out, "if (%s_next != %s_block)", b, b);
        text_line(w->out, "    %s_tabulate_%s(%s_spare, %s_next, %s_next_tiles%s);", w->name, b, b, b, b,
                  w->box_argument);
    }
}

void kernel_c_fill_queue(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    text tables = {.arena = w->arena};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const char *b = bundle_names[kind];
        text_add(&tables, ", %s_next != %s_block ? %s_spare : %s, %s_next_tiles", b, b, b, b, b);
    }
    declare_next_block(w);
    text_line(w->out, "uint64_t *queued = queue;");
    for (int operand = w->shape->operand_count - 1; operand >= 0; operand--)
        if (kernel_fetches_ahead(k, operand))
            text_line(w->out, "queued = %s_list%d(queued, queue + %" PRId64 ", %s%s);", w->name, operand,
                      kernel_queue_lines(k), operand ? FORMAT(w, "x%d", w->shape->operands[operand].buffer) : "out",
                      text_string(&tables));
    text_line(w->out, "for (int spare = 0; spare < %d; spare++)", KERNEL_QUEUE_SLACK);
    text_line(w->out, "    queued[spare] = (uintptr_t)queue;");
    text_line(w->out, "const int64_t tile_steps = sum_tiles * %" PRId64 ";", kernel_run_steps(k));
    text_line(w->out, "const uint64_t pace = ((queued - queue) << 16) / (row_tiles * column_tiles * tile_steps);");
    text_line(w->out, "uint64_t cursor = 0;");
}

void kernel_c_prefetch(const kernel_writer *w, int steps)
{
    if (!w->plan->looks_ahead)
        return;
    for (int line = 0; line < kernel_prefetches(w->plan, steps); line++)
        text_line(w->out, "__builtin_prefetch((const void *)(uintptr_t)(queue + (cursor >> 16))[%d], 0, 2);", line);
    text_line(w->out, "cursor += %d * pace;", steps);
}
