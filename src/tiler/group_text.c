#include "tiler/schedule_text.h"

#include "lang/print.h"

#include <inttypes.h>
#include <string.h>

static void write_loop(text *t, const schedule *node, const schedule_loop *l)
{
    const loop *index = &node->indices[schedule_loop_index(l)];
    const char *by = l->step > 1 ? arena_format(t->arena, " by %" PRId64, l->step) : "";
    text_line(t, "%sfor %s in [0, %" PRId64 ")%s", l->role == ROLE_THREADED ? "parallel " : "", index->name,
              index->extent, by);
    t->depth++;
}

static void write_buffer(text *t, const schedule *node, const schedule_buffer *b)
{
    text notes = {.arena = t->arena};
    for (int index = 0; b->windows && index < node->index_count; index++) {
        const schedule_window *w = &b->windows[index];
        const int64_t halo = w->before + w->after + 1 - w->scale;
        if (halo > 0)
            text_add(&notes, ", a halo of %" PRId64 " along %s", halo, node->indices[index].name);
        if (w->loop != b->array->rank - 1 && b->array->strides[w->loop] == 1 &&
            b->array->strides[b->array->rank - 1] != 1)
            text_add(&notes, ", %s innermost", node->indices[index].name);
    }
    text_line(t, "# a tile of %s: %" PRId64 " bytes%s%s%s", b->array->name, b->bytes, b->windows ? " of " : "",
              b->windows ? dtype_name(b->array->type) : "", text_string(&notes));
}

/* A leaf without a kernel has loops of its own, in the statement's indices. */
static void write_statement(text *t, const schedule *leaf)
{
    const nest *n = leaf->statement;
    text order = {.arena = t->arena};
    for (int l = 0; !leaf->kernel && !leaf->lags && l < leaf->loop_count; l++)
        text_add(&order, "%s%s%s", l ? "" : "for ", print_affine(t->arena, &leaf->loops[l].along, n),
                 l + 1 < leaf->loop_count ? ", " : ": ");

    text names = {.arena = t->arena};
    for (int index = 0; !leaf->kernel && leaf->windows && index < leaf->index_count; index++) {
        const char *own = n->loops[leaf->windows[index].loop].name;
        if (strcmp(own, leaf->indices[index].name) != 0)
            text_add(&names, "%s its %s goes with %s", names.length ? "," : "  #", own, leaf->indices[index].name);
    }

    const char *epilogue = "";
    if (n->epilogue)
        epilogue = arena_format(t->arena, ", then = %s", print_expr(t->arena, n->epilogue, n));
    text_line(t, "%s%s%s%s", text_string(&order), print_nest(t->arena, n), epilogue, text_string(&names));
}

/* A loop that takes all of its index at once is left out. */
static void write_time_loops(text *t, const schedule *tile)
{
    text_line(t, "for passes by %" PRId64, tile->passes);
    t->depth++;
    for (int index = 0; index < tile->index_count; index++) {
        const schedule_skew *s = &tile->skews[index];
        if (tile->loops[index].step >= s->end - s->first)
            continue;
        const char *skew = s->forward ? arena_format(t->arena, " + %" PRId64 "*pass", s->forward) : "";
        text_line(t, "for %s%s by %" PRId64, tile->indices[index].name, skew, tile->loops[index].step);
        t->depth++;
    }
    text_line(t, "for each pass");
    t->depth++;
}

void schedule_group_text(text *t, const schedule *node)
{
    const int depth = t->depth;
    if (node->passes)
        write_time_loops(t, node);
    for (int l = 0; l < node->leaf_depth && !node->passes; l++)
        write_loop(t, node, &node->loops[l]);
    for (int b = 0; b < node->buffer_count; b++)
        write_buffer(t, node, &node->buffers[b]);

    for (int c = 0; c < node->child_count; c++)
        schedule_group_text(t, &node->children[c]);
    if (!node->child_count)
        write_statement(t, node);
    t->depth = depth;
}
