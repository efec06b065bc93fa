#include "exec/device/writer.h"

#include "base/integer.h"

#include <inttypes.h>

/* Four times the blocks that a core can hold, so that the last of them leave few cores idle. */
enum { BLOCKS_OF_A_CORE = 32, MOST_BLOCKS = 1 << 16 };

static void add_pointer(routine_writer *w, const char *name)
{
    text_add(&w->parameters, "%sHBL_GLOBAL void *%s HBL_OFFSET(%s)", w->parameters.length ? ", " : "", name, name);
    text_add(&w->starts, "%sHBL_START(%s);", w->starts.length ? " " : "", name);
}

void writer_add_array(routine_writer *w, const char *name, int place)
{
    add_pointer(w, name);
    *ARENA_PUSH(w->arena, w->routine.arrays, w->routine.array_count) = place;
}

void writer_add_workspace(routine_writer *w, int64_t bytes)
{
    add_pointer(w, "workspace");
    w->routine.workspace_bytes = bytes;
}

void writer_add_number(routine_writer *w, const char *name)
{
    text_add(&w->parameters, ", int64_t %s", name);
}

int writer_threads(const gpu *g)
{
    return (int)min64(g->block_threads, GPU_USUAL_THREADS);
}

int64_t writer_blocks(const gpu *g, int64_t items)
{
    return max64(min64(ceil_div(items, writer_threads(g)), min64(g->cores * BLOCKS_OF_A_CORE, MOST_BLOCKS)), 1);
}

void writer_open_kernel(routine_writer *w, const char *suffix, int64_t blocks)
{
    const int threads = writer_threads(w->gpu);
    *ARENA_PUSH(w->arena, w->routine.launches, w->routine.launch_count) =
        (routine_launch){suffix, blocks, .threads = threads};
    text_add(w->out, "\n");
    text_open(w->out, "HBL_KERNEL(%d, 1) %s%s(%s)", threads, w->name, suffix, text_string(&w->parameters));
    text_line(w->out, "%s", text_string(&w->starts));
}

/* A GPU has no instruction that divides integers, and takes several times as long over wide ones. */
static const char *counter_type(int64_t count)
{
    return count <= INT32_MAX ? "uint32_t" : "uint64_t";
}

void writer_open_loop(routine_writer *w, int64_t count)
{
    const routine_launch *launch = &w->routine.launches[w->routine.launch_count - 1];
    text_open(w->out, "for (%s e = HBL_BLOCK * %d + HBL_THREAD; e < %" PRId64 "; e += %" PRId64 ")",
              counter_type(count), launch->threads, count, launch->blocks * launch->threads);
}

void writer_open_each(routine_writer *w, const char *suffix, int64_t count)
{
    writer_open_kernel(w, suffix, writer_blocks(w->gpu, count));
    writer_open_loop(w, count);
}

void writer_close_each(routine_writer *w)
{
    text_close(w->out);
    text_close(w->out);
}

void writer_coordinates(routine_writer *w, const char *item, int count, const int64_t *extents)
{
    int64_t inner = 1;
    for (int l = count - 1; l >= 0; inner *= extents[l--])
        text_line(w->out, "const int64_t i%d = %s / %" PRId64 " %% %" PRId64 ";", l, item, inner, extents[l]);
}

const char *writer_elements(routine_writer *w, const char *type, const char *name)
{
    return arena_format(w->out->arena, "((HBL_GLOBAL %s *)%s)", type, name);
}

const char *writer_word(int bytes)
{
    return bytes == 8 ? "uint64_t" : bytes == 4 ? "uint32_t" : bytes == 2 ? "uint16_t" : "uint8_t";
}

uint64_t writer_bits(dtype type, double number)
{
    union {
        double f64;
        float f32;
        uint64_t u64;
        uint32_t u32;
        uint16_t u16;
        uint8_t u8;
    } element = {0};
    dtype_set(type, &element, 0, number);
    const int bytes = dtype_bytes(type);
    return bytes == 8 ? element.u64 : bytes == 4 ? element.u32 : bytes == 2 ? element.u16 : element.u8;
}
