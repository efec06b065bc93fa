#include "cfront/replacement.h"

#include "cfront/generic/expressions.h"
#include "cfront/loops/print_tiles.h"
#include "cfront/translate/footprint.h"

#include <inttypes.h>
#include <string.h>

void c_declare_inner(const c_printer *p, int first_item, int end_item)
{
    const scop *s = p->scop;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->is_inner && c_items_mention(s, first_item, end_item, v))
            text_line(p->out, "%s %s%s __attribute__((__unused__))%s;", v->symbol->type.element, v->name,
                      c_print_extents(p, v, 0), v->symbol->type.rank ? "" : " = 0");
}

static bool has_array(const value *const *values, int count, const array *of)
{
    for (int k = 0; k < count; k++)
        if (values[k]->array == of)
            return true;
    return false;
}

/* What goes around a call. */
typedef struct {
    text failures;    /* conditions that stop it, each followed by || */
    text after, last; /* if it succeeds, and either way */
} surroundings;

/* Scalars go through copies, so that the compiler may keep them in registers. */
static const char *argument(const c_printer *p, const c_piece *piece, c_argument given, surroundings *around)
{
    const c_variable *own = given.variable;
    const bool is_output = given.is_written;
    if (!own) {
        text_line(p->out, "float hbl_nans;");
        return "&hbl_nans";
    }
    const char *name = c_print_variable(p, own), *type = c_print_kernel_type(own, given.type);
    if (own->symbol->type.has_row_pointers) {
        text_line(p->out, "%s *hbl_own_%s = (%s *)hbl_gather(%s);", type, own->name, type, c_rows_of(p, own));
        text_add(&around->failures, "!hbl_own_%s || ", own->name);
        if (is_output)
            text_line(&around->after, "hbl_scatter(%s, hbl_own_%s);", c_rows_of(p, own), own->name);
        text_line(&around->last, "__builtin_free(hbl_own_%s);", own->name);
        return arena_format(p->out->arena, "(void *)hbl_own_%s", own->name);
    }
    if (own->symbol->type.rank)
        return arena_format(p->out->arena, "(void *)(__UINTPTR_TYPE__)%s", c_first_element(p, own));
    if (!is_output)
        return c_print_scalar_operand(p, own, given.type);

    text_line(p->out, "%s hbl_own_%s = %s;", type, own->name, given.is_read ? name : "0");
    if (c_stores_conditionally(p->scop, piece->has, own)) {
        text_line(p->out, "const %s hbl_was_%s = hbl_own_%s;", type, own->name, own->name);
        text_line(&around->after, "if (HBL_DIFFER(hbl_own_%s, hbl_was_%s))", own->name, own->name);
        text_add(&around->after, "    ");
    }
    text_line(&around->after, "%s = hbl_own_%s;", name, own->name);
    return arena_format(p->out->arena, "(void *)&hbl_own_%s", own->name);
}

static void write_loops(const c_printer *p, const c_piece *piece, const c_loop *inside)
{
    if (inside)
        c_print_statements(p, inside->node->children[3], piece->has);
    for (int k = piece->first_item; !inside && k < piece->end_item; k++)
        c_print_statements(p, p->scop->items[k].node, piece->has);
}

static c_argument argument_of(const c_piece *piece, const value *v, bool is_read, bool is_written)
{
    const storage_table *table = &piece->echo->table;
    const c_variable *own = NULL;
    for (int k = 0; k < table->count; k++)
        own = strcmp(table->items[k]->array.name, v->array->name) == 0 ? table->items[k]->variable : own;
    return (c_argument){own, v->array->type, is_read, is_written};
}

static const char *tuned_call(const c_printer *p, const c_piece *piece, const c_file_plan *plan, surroundings *around)
{
    const program *called = piece->program.program;
    const c_routine *routine = plan->routines;
    while (routine->program != called)
        routine++;
    const value **inputs = ARENA_NEW(p->out->arena, const value *, called->input_count);
    for (int i = 0; i < called->input_count; i++)
        inputs[i] = called->inputs[i].value;

    text arguments = {.arena = p->out->arena};
    for (int o = 0; o < called->output_count; o++) {
        const bool is_read = has_array(inputs, called->input_count, called->outputs[o]->array);
        text_add(&arguments, "%s%s", o ? ", " : "",
                 argument(p, piece, argument_of(piece, called->outputs[o], is_read, true), around));
    }
    for (int i = 0; i < called->input_count; i++)
        if (!has_array(called->outputs, called->output_count, inputs[i]->array))
            text_add(&arguments, ", %s", argument(p, piece, argument_of(piece, inputs[i], true, false), around));
    return arena_format(p->out->arena, "%s(%s)", routine->name, text_string(&arguments));
}

static const char *generic_call(const c_printer *p, const c_piece *piece, surroundings *around)
{
    text arrays = {.arena = p->out->arena};
    for (int k = 0; k < piece->call->argument_count; k++)
        text_add(&arrays, "%s, ", argument(p, piece, piece->call->arguments[k], around));
    return c_generic_call_text(p, piece->call->routine.name, text_string(&arrays));
}

/* A routine that gets no memory has touched nothing, so the loops can run in its place. */
static void write_call(const c_printer *p, const c_piece *piece, const c_loop *inside, const c_file_plan *plan)
{
    text_line(p->out, "{");
    const text lines = {.arena = p->out->arena, .depth = ++p->out->depth};
    surroundings around = {lines, lines, lines};
    around.after.depth++;
    const char *call = piece->call ? generic_call(p, piece, &around) : tuned_call(p, piece, plan, &around);
    text_open(p->out, "if (%s%s != 0)", text_string(&around.failures), call);
    write_loops(p, piece, inside);
    text_close(p->out);
    if (around.after.length) {
        text_open(p->out, "else");
        text_add(p->out, "%s", text_string(&around.after));
        text_close(p->out);
    }
    text_add(p->out, "%s", text_string(&around.last));
    text_close(p->out);
}

/* Gives C for whether there was memory for the buffers. */
static const char *write_with_buffers(const c_printer *p, const c_piece *piece, const c_loop *inside)
{
    text_line(p->out,
              "char *const hbl_memory = (char *)__builtin_malloc((__SIZE_TYPE__)HBL_MAX_THREADS * %" PRId64 " + 64);",
              p->shared.buffer_bytes);
    text_line(p->out, "const int hbl_has_buffers = hbl_memory != 0;");
    text_open(p->out, "if (hbl_has_buffers)");
    text_line(p->out, "char *const hbl_buffers = hbl_memory + -(__UINTPTR_TYPE__)hbl_memory %% 64;");
    write_loops(p, piece, inside);
    text_close(p->out);
    text_line(p->out, "__builtin_free(hbl_memory);");
    return "hbl_has_buffers";
}

/* Where the sizes are symbols, or the new loops need memory, the old loops stand by. */
static void write_kept(const c_printer *p, const c_piece *piece, const c_loop *inside)
{
    const bool may_fail =
        piece->suits || piece->copies.count || piece->shared.buffer_bytes || (piece->tiles && piece->tiles->pivots);
    if (may_fail) {
        text_line(p->out, "{");
        p->out->depth++;
        text_line(p->out, "int hbl_done = 0;");
        c_print_symbols(p);
        text_open(p->out, "if (%s)", piece->suits ? piece->suits : "1");
    }

    c_printer sharing = *p;
    sharing.shared = piece->shared;
    const char *success = piece->tiles ? c_print_tiles(p, piece->tiles) : "1";
    if (piece->copies.count)
        success = c_print_transposed(p, &piece->copies, p->scop->items[piece->first_item].node, piece->has);
    else if (piece->shared.buffer_bytes)
        success = write_with_buffers(&sharing, piece, inside);
    else if (!piece->tiles)
        write_loops(&sharing, piece, inside);

    if (may_fail) {
        text_line(p->out, "hbl_done = %s;", success);
        text_close(p->out);
        text_open(p->out, "if (!hbl_done)");
        write_loops(p, piece, inside);
        text_close(p->out);
        text_close(p->out);
    }
}

static void write_parts(const c_printer *p, const c_piece *whole, const c_file_plan *plan)
{
    for (const c_piece *piece = whole->parts; piece < whole->parts + whole->count; piece++) {
        if (piece->echo) {
            write_call(p, piece, whole->loop, plan);
        } else if (piece->loop) {
            text_open(p->out, "%s", c_print_header(p, piece->loop->node));
            write_parts(p, piece, plan);
            text_close(p->out);
        } else {
            write_kept(p, piece, whole->loop);
        }
    }
}

const char *c_sole_call(const c_printer *p, const c_span *span)
{
    const c_piece *piece = span->whole.parts;
    if (span->whole.count != 1 || !piece->call)
        return NULL;
    for (const c_argument *given = piece->call->arguments; given < piece->call->arguments + piece->call->argument_count;
         given++)
        if (given->variable->is_inner || (given->is_written && !given->variable->rank))
            return NULL;
    return generic_call(p, piece, NULL);
}

/* Each is a function of the values from before the loops. */
static void write_last_values(const c_printer *p, const c_item *item)
{
    for (int k = 0; k < item->last_value_count; k++)
        text_line(p->out, "__typeof__(%s) hbl_last%d_%d = %s;", c_print_operand(p, item->last_values[k]->children[0]),
                  (int)(item - p->scop->items), k, c_print_operand(p, item->last_values[k]->children[1]));
    for (int k = 0; k < item->last_value_count; k++)
        text_line(p->out, "%s = hbl_last%d_%d;", c_print_operand(p, item->last_values[k]->children[0]),
                  (int)(item - p->scop->items), k);
}

void c_write_span(const c_printer *p, const c_span *span, const c_file_plan *plan)
{
    const scop *s = p->scop;
    c_declare_inner(p, span->first_item, span->end_item);
    if (!c_sole_call(p, span))
        write_parts(p, &span->whole, plan);

    bool leaves_index = false;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        leaves_index |= v->role == C_ITERATOR && v->is_live && c_items_mention(s, span->first_item, span->end_item, v);
    for (int k = span->first_item; leaves_index && k < span->end_item; k++) /* empty, for the indices' last values */
        c_print_statements(p, s->items[k].node, NULL);
    for (int k = span->first_item; !p->stands_alone && k < span->end_item; k++)
        write_last_values(p, &s->items[k]);
}
