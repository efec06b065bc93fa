#include "loopnest/c/replacement.h"

#include "base/integer.h"

#include <inttypes.h>
#include <string.h>

const char c_guard_helper[] =
    "static __inline__ __attribute__((unused)) int hbl_apart(__UINTPTR_TYPE__ hbl_a, __UINTPTR_TYPE__ hbl_a_bytes,\n"
    "                                                        __UINTPTR_TYPE__ hbl_b, __UINTPTR_TYPE__ hbl_b_bytes)\n"
    "{\n"
    "    return hbl_a + hbl_a_bytes <= hbl_b || hbl_b + hbl_b_bytes <= hbl_a;\n"
    "}\n";

typedef struct {
    const c_printer *printer;
    text out;
} guard;

static void require(guard *g, const char *condition)
{
    if (!strstr(text_string(&g->out), arena_format(g->out.arena, " %s", condition)))
        text_add(&g->out, "\n%*s&& %s", 4 * (g->printer->out->depth + 1), "", condition);
}

static void require_type(guard *g, const c_variable *v)
{
    arena *a = g->out.arena;
    const c_type *type = &v->symbol->type;
    const char *part = c_print_variable(g->printer, v);
    for (int axis = 0; axis < type->rank; axis++) {
        if (axis && type->has_row_pointers)
            require(g, arena_format(a, "!__builtin_types_compatible_p(__typeof__(%s), %s[])", part, type->element));
        else if (axis && v->rank)
            require(g, arena_format(a, "sizeof %s == sizeof(%s%s)", part, type->element,
                                    c_print_extents(g->printer, v, axis)));
        part = arena_format(a, "%s[0]", part);
    }
    require(g, arena_format(a, "__builtin_types_compatible_p(__typeof__(%s), %s)", part, type->element));
}

static int64_t row_elements(const c_variable *v)
{
    int64_t elements = 1;
    for (int axis = 1; axis < v->symbol->type.rank; axis++)
        elements *= v->extents[axis];
    return elements;
}

static const char *first_element(const c_printer *p, const c_variable *v)
{
    const char *name = c_print_variable(p, v);
    if (!v->symbol->type.rank)
        return arena_format(p->out->arena, "&%s", name);
    return v->origin ? arena_format(p->out->arena, "(%s - %" PRId64 ")", name, -v->origin) : name;
}

static const char *memory_of(const c_printer *p, const c_variable *v)
{
    const int64_t elements = v->symbol->type.rank ? v->extents[0] * row_elements(v) : 1;
    return arena_format(p->out->arena, "(__UINTPTR_TYPE__)%s, %" PRId64, first_element(p, v),
                        elements * v->symbol->type.bytes);
}

static bool is_in_span(const c_span *span, int item)
{
    return item >= span->first_item && item < span->end_item;
}

static bool is_written_in(const scop *s, const c_span *span, const c_variable *v)
{
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->variable == v && x->writes && is_in_span(span, s->statements[x->statement].item))
            return true;
    return false;
}

static bool may_overlap(const c_variable *v, const c_variable *w)
{
    const bool is_reached =
        v->symbol->type.is_pointer || w->symbol->type.is_pointer || v->symbol->owner || w->symbol->owner;
    return is_reached && !v->is_private && !w->is_private;
}

/* The table, its rows, and the bytes of each. */
static const char *rows_of(const c_printer *p, const c_variable *v)
{
    return arena_format(p->out->arena, "%s, %" PRId64 ", %" PRId64, c_print_variable(p, v), v->shape[0],
                        v->shape[1] * v->symbol->type.bytes);
}

static void require_rows_apart(guard *g, const c_span *span, const c_variable *const *used, int count)
{
    text list = {.arena = g->out.arena};
    int listed = 0;
    for (int k = 0; k < count; k++) {
        const c_variable *v = used[k];
        const int64_t bytes = (v->symbol->type.rank ? v->extents[0] * row_elements(v) : 1) * v->symbol->type.bytes;
        if (v->is_private)
            continue;
        text_add(&list, "%s{%s, %d}", listed++ ? ", " : "",
                 v->symbol->type.has_row_pointers
                     ? rows_of(g->printer, v)
                     : arena_format(list.arena, "%s, 0, %" PRId64, first_element(g->printer, v), bytes),
                 is_written_in(g->printer->scop, span, v));
    }
    require(g, arena_format(list.arena, "hbl_rows_apart(%d, __extension__(const struct hbl_rows[]){%s})", listed,
                            text_string(&list)));
}

/* Kernels make an access whatever the data say, where the loops may never follow a null pointer. */
static bool may_be_null(const scop *s, const c_span *span, const c_variable *v)
{
    bool is_accessed = false;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (x->variable != v || !is_in_span(span, s->statements[x->statement].item))
            continue;
        if (x->is_certain && isl_map_is_empty(x->map) == isl_bool_false)
            return false;
        is_accessed = true;
    }
    return is_accessed && v->symbol->type.is_pointer;
}

static bool is_tested_in(const scop *s, const c_span *span, const c_variable *v)
{
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (is_in_span(span, x->item) && !v->symbol->type.rank && c_node_mentions(x->test, v->symbol))
            return true;
    return false;
}

/* Through an integer, since compilers warn of a test of an array's address. */
static void require_not_null(guard *g, const c_variable *v)
{
    require(g, arena_format(g->out.arena, "(__UINTPTR_TYPE__)%s > 0", c_print_variable(g->printer, v)));
}

static void require_assumptions(guard *g, const c_span *span)
{
    const scop *s = g->printer->scop;
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (is_in_span(span, x->item) && x->test->type.is_pointer)
            require_not_null(g, scop_variable(s, x->test));
        else if (is_in_span(span, x->item))
            require(g, arena_format(s->arena, "(%s%s)", x->holds ? "!!" : "!", c_print_operand(g->printer, x->test)));
}

static void require_enumerators(guard *g, const c_node *n)
{
    if (n->enumerator)
        require(g, arena_format(g->out.arena, "(%s) == (%" PRId64 ")", n->enumerator, n->integer));
    for (int k = 0; k < n->count; k++)
        require_enumerators(g, n->children[k]);
}

static void require_constants(guard *g, const c_span *span, const c_tree *tree, int begin, int end)
{
    for (const c_constant *c = tree->constants; c != tree->constants + tree->constant_count; c++)
        if (c->used_at >= begin && c->used_at < end && c->defined_at < begin)
            require(g, arena_format(g->out.arena, "(%s) == (%s)", c->name, c->definition));
    for (int k = span->first_item; k < span->end_item; k++)
        require_enumerators(g, g->printer->scop->items[k].written);
}

const char *c_guard(const c_printer *p, const c_span *span, const c_tree *tree, int begin, int end)
{
    const scop *s = p->scop;
    guard g = {p, {.arena = s->arena}};
    const c_variable **used = NULL;
    int count = 0;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (!v->is_inner && v->role != C_ITERATOR && (c_items_mention(s, span->first_item, span->end_item, v) || is_tested_in(s, span, v)))
            *ARENA_PUSH(s->arena, used, count) = v;
    require_assumptions(&g, span);
    for (int k = 0; k < count; k++)
        if (used[k]->role == C_SIZE)
            require(&g, arena_format(s->arena, "%s == %" PRId64, c_print_variable(p, used[k]), used[k]->size));
    require_constants(&g, span, tree, begin, end);
    bool has_rows = false;
    for (int k = 0; k < count; k++) {
        has_rows |= used[k]->symbol->type.has_row_pointers;
        if (may_be_null(s, span, used[k]))
            require_not_null(&g, used[k]);
        if (used[k]->role == C_DATA)
            require_type(&g, used[k]);
    }
    if (has_rows)
        require_rows_apart(&g, span, used, count);
    for (int k = 0; k < count && !has_rows; k++) {
        for (int other = 0; other < k; other++)
            if (may_overlap(used[k], used[other]) &&
                (is_written_in(s, span, used[k]) || is_written_in(s, span, used[other])))
                require(&g,
                        arena_format(s->arena, "hbl_apart(%s, %s)", memory_of(p, used[other]), memory_of(p, used[k])));
    }
    return g.out.length ? strstr(text_string(&g.out), "&& ") + strlen("&& ") : "1";
}

void c_declare_inner(const c_printer *p, int first_item, int end_item)
{
    const scop *s = p->scop;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->is_inner && c_items_mention(s, first_item, end_item, v))
            text_line(p->out, "%s %s%s __attribute__((unused))%s;", v->symbol->type.element, v->name,
                      c_print_extents(p, v, 0), v->symbol->type.rank ? "" : " = 0");
}

static const c_variable *variable_of(const scop *s, const value *v)
{
    const c_variable *found = s->variables;
    while (!found->name || strcmp(found->name, v->array->name) != 0)
        found++;
    return found;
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
static const char *argument(const c_printer *p, const value *v, bool is_output, bool is_input, surroundings *around)
{
    const c_variable *own = variable_of(p->scop, v);
    const char *name = c_print_variable(p, own), *type = v->array->type == DTYPE_F32 ? "float" : "double";
    if (own->symbol->type.has_row_pointers) {
        text_line(p->out, "%s *hbl_own_%s = (%s *)hbl_gather(%s);", type, own->name, type, rows_of(p, own));
        text_add(&around->failures, "!hbl_own_%s || ", own->name);
        if (is_output)
            text_line(&around->after, "hbl_scatter(%s, hbl_own_%s);", rows_of(p, own), own->name);
        text_line(&around->last, "__builtin_free(hbl_own_%s);", own->name);
        return arena_format(p->out->arena, "hbl_own_%s", own->name);
    }
    if (own->symbol->type.rank)
        return arena_format(p->out->arena, "(%svoid *)%s", is_output ? "" : "const ", first_element(p, own));
    text_line(p->out, "%s hbl_own_%s = %s;", type, own->name, is_input ? name : "0");
    if (is_output)
        text_line(&around->after, "%s = hbl_own_%s;", name, own->name);
    return arena_format(p->out->arena, "&hbl_own_%s", own->name);
}

static void write_loops(const c_printer *p, const c_piece *piece, const c_loop *inside)
{
    if (inside)
        c_print_statements(p, inside->node->children[3], piece->has);
    for (int k = piece->first_item; !inside && k < piece->end_item; k++)
        c_print_statements(p, p->scop->items[k].node, piece->has);
}

/* A routine that gets no memory has touched nothing, so the loops can run in its place. */
static void write_call(const c_printer *p, const c_piece *piece, const c_loop *inside, const c_file_plan *plan)
{
    const program *called = piece->program.program;
    const c_routine *routine = plan->routines;
    while (routine->program != called)
        routine++;
    const value **inputs = ARENA_NEW(p->out->arena, const value *, called->input_count);
    for (int i = 0; i < called->input_count; i++)
        inputs[i] = called->inputs[i].value;
    text_line(p->out, "{");
    text arguments = {.arena = p->out->arena}, lines = {.arena = p->out->arena, .depth = ++p->out->depth};
    surroundings around = {lines, lines, lines};
    around.after.depth++;
    for (int o = 0; o < called->output_count; o++)
        text_add(&arguments, "%s%s", o ? ", " : "",
                 argument(p, called->outputs[o], true,
                          has_array(inputs, called->input_count, called->outputs[o]->array), &around));
    for (int i = 0; i < called->input_count; i++)
        if (!has_array(called->outputs, called->output_count, inputs[i]->array))
            text_add(&arguments, ", %s", argument(p, inputs[i], false, true, &around));
    text_open(p->out, "if (%s%s(%s) != 0)", text_string(&around.failures), routine->name, text_string(&arguments));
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
            write_loops(&(c_printer){p->scop, p->out, p->stands_alone, piece->shared}, piece, whole->loop);
        }
    }
}

void c_write_span(const c_printer *p, const c_span *span, const c_file_plan *plan)
{
    const scop *s = p->scop;
    c_declare_inner(p, span->first_item, span->end_item);
    write_parts(p, &span->whole, plan);
    bool leaves_index = false;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        leaves_index |= v->role == C_ITERATOR && v->is_live && c_items_mention(s, span->first_item, span->end_item, v);
    for (int k = span->first_item; leaves_index && k < span->end_item; k++) /* empty, for the indices' last values */
        c_print_statements(p, s->items[k].node, NULL);
}
