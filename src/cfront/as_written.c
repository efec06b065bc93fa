#include "cfront/as_written.h"

#include "cfront/scop/guess.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/walk.h"

#include <inttypes.h>
#include <string.h>

static bool has_only_numbers(const scop *s, const c_node *n)
{
    if (n->kind == C_VARIABLE && !n->count && n->type.kind == C_TYPE_OTHER)
        return true; /* the members of a local structure are variables of their own */
    const bool is_pointer_cast = n->kind == C_CAST && n->type.rank;
    if (n->kind == C_MEMBER || (n->symbol && (n->type.kind == C_TYPE_OTHER || !scop_variable(s, n)->name)) ||
        (is_pointer_cast && n->type.kind != C_TYPE_OTHER && !c_cast_keeps_array(n)) ||
        (n->kind == C_CAST && !is_pointer_cast && n->type.kind == C_TYPE_OTHER))
        return false;
    for (int k = 0; k < n->count; k++)
        if (!has_only_numbers(s, n->children[k]))
            return false;
    return true;
}

static const c_node *without_unreached(const scop *s, const c_node *n)
{
    c_node *copy = c_node_copy(s->arena, n);
    for (int k = 0; k < n->count; k++) {
        const c_node *child = without_unreached(s, n->children[k]);
        const bool is_cut = n->kind == C_IF && k && c_has_mark(c_branch_or_mark(s, n->children[0], child));
        copy->children[k] = is_cut ? c_node_block(s->arena, n) : child;
    }
    return copy;
}

/* With the sizes that are elements of arrays as the variables that stand for them. */
static const c_node *written_item(const scop *s, int item)
{
    const c_node *n = without_unreached(s, s->items[item].written);
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->symbol->element)
            n = c_node_replaced(s->arena, n, v->symbol->element, c_node_name(s->arena, n, v->symbol));
    return n;
}

bool c_can_stand_alone(const scop *s)
{
    for (int k = 0; k < s->item_count; k++)
        if (!has_only_numbers(s, written_item(s, k)))
            return false;
    return true;
}

static bool is_mentioned(const scop *s, const c_variable *v)
{
    bool is = v->symbol->element && v->name;
    for (int k = 0; !is && k < s->item_count; k++)
        is = c_node_mentions(s->items[k].written, v->symbol);
    return is;
}

static bool is_time_level(const c_variable *v, const c_variable *of)
{
    const c_symbol *own = v->symbol;
    return own->owner && own->owner->symbol == of->symbol && own->type.rank && !own->field && !own->layout_test;
}

static bool has_time_levels(const scop *s, const c_variable *v)
{
    for (const c_variable *level = s->variables; level < s->variables + s->function->symbol_count; level++)
        if (is_time_level(level, v))
            return true;
    return false;
}

bool c_is_read_as_written(const scop *s, const c_variable *v)
{
    return !v->is_inner && (v->role == C_SIZE || v->role == C_DATA) && v->symbol->type.kind != C_TYPE_OTHER &&
           is_mentioned(s, v) && !has_time_levels(s, v);
}

/* `double (*row)[16]`, `double **rows` or `double scratch[8]` */
static const char *declaration_of(const scop *s, const c_variable *v)
{
    const char *name = v->name;
    const c_type *type = &v->symbol->type;
    text extents = {.arena = s->arena};
    if (type->has_row_pointers)
        return arena_format(s->arena, "%s %.*s%s", type->element, type->rank, "********", name);
    for (int axis = type->is_pointer; axis < type->rank; axis++) {
        int64_t extent = v->extents[axis] ? v->extents[axis] : type->extents[axis];
        if (!extent && !(v->symbol->extents[axis] && c_value_of_sizes(s, v->symbol->extents[axis], &extent)))
            extent = 1;
        text_add(&extents, "[%" PRId64 "]", extent);
    }
    return arena_format(s->arena, type->is_pointer ? "%s (*%s)%s" : "%s %s%s", type->element, name,
                        text_string(&extents));
}

/* Each level has memory of its own, so the array becomes a table of pointers. */
static void declare_time_levels(const c_printer *p, const c_variable *v, const bool *is_declared)
{
    const scop *s = p->scop;
    bool is_first = true;
    for (const c_variable *level = s->variables; level < s->variables + s->function->symbol_count; level++) {
        if (!is_time_level(level, v) || !is_declared[level->symbol->number])
            continue;
        if (is_first)
            text_line(p->out, "__typeof__(&%s[0]) %s[%d];", level->name, v->name, C_MAX_TIME_LEVELS);
        is_first = false;
        text_line(p->out, "%s%s = %s;", v->name, strrchr(level->symbol->spelling, '['), level->name);
    }
}

/* Declarations become assignments, since all variables are declared first. */
static const c_node *printable(arena *a, const c_node *n, bool is_in_header)
{
    const c_node *nothing = c_node_long_number(a, n, 0);

    if (n->kind == C_VARIABLE && (!n->count || !n->symbol->is_automatic))
        return nothing;
    if (n->kind == C_VARIABLE) {
        const c_node *name = c_node_name(a, n, n->symbol);
        if (!c_is(n->children[0], C_OTHER, C_LIST_TEXT))
            return printable(a, c_node_assignment(a, name, n->children[0]), false);
        return c_node_make(a, n, C_CALL, "memset", name, nothing,
                           c_node_make(a, n, C_CALL, "sizeof", name, NULL, NULL));
    }
    if (is_in_header && (n->kind == C_BLOCK || n->kind == C_DECLARATIONS)) {
        for (int k = 0; k < n->count; k++)
            nothing = c_node_make(a, n, C_BINARY, ",", nothing, printable(a, n->children[k], true), NULL);
        return nothing->count && n->count == 1 ? nothing->children[1] : nothing;
    }

    c_node *copy = c_node_copy(a, n);
    copy->kind = n->kind == C_DECLARATIONS ? C_BLOCK : n->kind;
    for (int k = 0; k < n->count; k++)
        copy->children[k] = printable(a, n->children[k], n->kind == C_FOR && k < 3);
    return copy;
}

void c_print_as_written(const c_printer *p, const bool *is_declared)
{
    const scop *s = p->scop;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (has_time_levels(s, v))
            declare_time_levels(p, v, is_declared);
        else if (!is_declared[v->symbol->number] && v->name && v->symbol->type.kind != C_TYPE_OTHER &&
                 is_mentioned(s, v))
            text_line(p->out, "%s;", declaration_of(s, v));

    /* As in `end == p + n`. */
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (c_is(x->test, C_BINARY, "==") && x->test->children[0]->type.rank)
            c_print_whole(p, c_node_assignment(s->arena, x->test->children[0], x->test->children[1]));
    for (int k = 0; k < s->item_count; k++)
        c_print_whole(p, printable(s->arena, written_item(s, k), false));
}
