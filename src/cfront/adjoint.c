/* A scop as a program that ends in its derivatives. */
#include "cfront/file.h"
#include "cfront/scop/regions.h"
#include "cfront/simplify/walk.h"
#include "cfront/translate/pieces.h"

#include <string.h>

typedef struct {
    int count;
    const c_variable **items;
    const char *missing; /* a name that the scop has no real variable for */
} variable_list;

static variable_list variables_named(const scop *s, const char *names, bool must_be_written)
{
    variable_list list = {0};
    char *rest = arena_format(s->arena, "%s", names);
    for (const char *name; (name = strtok_r(rest, ", ", &rest));) {
        const c_access *x = s->accesses;
        while (x < s->accesses + s->access_count &&
               (x->variable->is_inner || strcmp(x->variable->symbol->name, name) != 0 ||
                (must_be_written && !x->writes) || x->variable->symbol->type.kind != C_TYPE_REAL))
            x++;
        bool is_new = x < s->accesses + s->access_count;
        list.missing = is_new || list.missing ? list.missing : name;
        for (int k = 0; k < list.count; k++)
            is_new = is_new && list.items[k] != x->variable;
        if (is_new)
            *ARENA_PUSH(s->arena, list.items, list.count) = x->variable;
    }
    list.missing = list.count || list.missing ? list.missing : "";
    return list;
}

static bool writes_any(const scop *s, const char *names)
{
    return variables_named(s, names, true).count > 0;
}

/* With several, the derivative of one would be mistaken for the function's. */
static const scop *choose_scop(const scop_list *list, const char *of, hbltile_diag *diag)
{
    const scop *chosen = NULL;
    for (const found_scop *found = list->scops; found < list->scops + list->count; found++) {
        if (!writes_any(&found->scop, of))
            continue;
        if (chosen) {
            diag_set(diag, HBLTILE_UNSUPPORTED, found->scop.items[0].written->at,
                     "--of %.100s: these loops write it, and so do those from line %d on, but what lies between is no "
                     "part of either; choose with --function or `#pragma scop`",
                     of, chosen->items[0].written->at.line);
            return NULL;
        }
        chosen = &found->scop;
    }
    return chosen ? chosen : &list->scops->scop;
}

/* A gradient has the shape that its array is declared with, even if the loops stop short of the last row. */
static void take_declared_shapes(const scop *s)
{
    for (c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        int64_t rows = v->symbol->type.extents[0];
        if (!v->rank || v->origin ||
            (!rows && !(v->symbol->extents[0] && c_index_constant(s, v->symbol->extents[0], &rows))) ||
            rows <= v->extents[0])
            continue;
        v->is_ragged |= v->rank != v->symbol->type.rank;
        v->extents[0] = rows;
        v->shape[0] = v->is_ragged ? v->shape[0] : rows;
    }
}

/* An indirect subscript does not tell how long its array is. */
static bool take_lengths(const scop *s, const bindings *given, hbltile_diag *diag)
{
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++) {
        c_variable *v = x->variable;
        if (!v->is_unbounded)
            continue;
        const char *name = arena_format(s->arena, "%s_length", v->symbol->name);
        int64_t length = 0;
        if (v->symbol->extents[0])
            c_index_constant(s, v->symbol->extents[0], &length);
        for (const size_binding *b = given->sizes; b < given->sizes + given->size_count; b++)
            length = b->integral && strcmp(b->name, name) == 0 ? b->integer : length;
        if (length < v->extents[0] - 1 || length <= 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, x->node->at,
                             "the data decide how much of '%s' is used: give its whole length, as in %s=1000",
                             v->symbol->spelling, name);
        v->extents[0] = v->shape[0] = length;
        v->is_unbounded = false;
    }
    return true;
}

/* Marks the pointers that the code sets to an address in a marked array. Gives whether there is a new one. */
static bool mark_pointers_into(const c_node *n, bool *is_marked)
{
    const c_symbol *set = c_node_assigned(n);
    const c_node *value = set && set->type.is_pointer ? n->children[n->count - 1] : NULL;
    const c_node *array = value && value->type.rank ? c_array_of(value) : NULL;
    bool grew = array && is_marked[array->symbol->number] && !is_marked[set->number];
    if (grew)
        is_marked[set->number] = true;
    for (int k = 0; k < n->count; k++)
        grew |= mark_pointers_into(n->children[k], is_marked);
    return grew;
}

/* After `p = x + 3` before the loops, p is an array of its own, and what passes through it would be lost to x. */
static bool have_one_name(const scop *s, variable_list list, hbltile_diag *diag)
{
    for (int k = 0; k < list.count; k++) {
        bool *is_marked = ARENA_NEW(s->arena, bool, s->function->symbol_count);
        is_marked[list.items[k]->symbol->number] = true;
        while (mark_pointers_into(s->function->body, is_marked))
            continue;
        for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++)
            if (x->variable != list.items[k] && is_marked[x->variable->symbol->number])
                return C_UNSUPPORTED(diag, x->node,
                                     "there is no adjoint, since '%s' may point into '%s'; set it inside the loops",
                                     x->variable->symbol->spelling, list.items[k]->symbol->spelling);
    }
    return true;
}

static const program *adjoint_of(const scop *s, const bindings *given, const char *of, const char *by,
                                 hbltile_diag *diag)
{
    const variable_list results = variables_named(s, of, true), arguments = variables_named(s, by, false);
    if (results.missing || arguments.missing) {
        diag_set(diag, HBLTILE_INVALID, s->items[0].written->at,
                 "%s: these loops %s no float or double variable '%.100s'", results.missing ? "--of" : "--wrt",
                 results.missing ? "write" : "use", results.missing ? results.missing : arguments.missing);
        return NULL;
    }
    if (!have_one_name(s, results, diag) || !have_one_name(s, arguments, diag) || !take_lengths(s, given, diag))
        return NULL;
    take_declared_shapes(s);
    item_order *orders = c_orders_of(s);
    hbltile_diag unsaid;
    echo *e = c_echo_whole(s, orders, &unsaid);
    c_orders_release(s, orders);
    echoed made = {0};
    if (unsaid.status)
        diag_set(diag, HBLTILE_UNSUPPORTED, (position){unsaid.line, unsaid.column},
                 "there is no adjoint, since this statement did not become part of a program: %s", unsaid.message);
    else
        c_echo_finish_adjoint(e, results.count, results.items, arguments.count, arguments.items, &made, diag);
    return made.program;
}

static const program *with_scope_noted(const scop *s, const program *p)
{
    program *noted = ARENA_COPY(s->arena, p, 1);
    noted->warnings = ARENA_NEW(s->arena, hbltile_diag, p->warning_count + 1);
    for (int k = 0; k < p->warning_count; k++)
        noted->warnings[k] = p->warnings[k];
    diag_set(&noted->warnings[noted->warning_count++], HBLTILE_UNSUPPORTED, s->items[0].written->at,
             "the adjoint is that of the statements from here to the one at line %d, and not of the file's other loops",
             s->items[s->item_count - 1].written->at.line);
    return noted;
}

const program *c_file_adjoint(arena *a, const c_input *input, const bindings *given, const char *of, const char *by,
                              hbltile_diag *diag)
{
    c_tree tree;
    if (!c_tree_read(a, input, &tree, diag))
        return NULL;
    if (tree.is_survey) {
        diag_set(diag, HBLTILE_INVALID, NOWHERE, "an adjoint is that of one function; name it with --function");
        return NULL;
    }
    scop_list list;
    const scop *s = c_find_scops(a, &tree, given, true, &list, diag) ? choose_scop(&list, of, diag) : NULL;
    const program *adjoint = s ? adjoint_of(s, given, of, by, diag) : NULL;
    if (adjoint && list.count + list.note_count > 1)
        adjoint = with_scope_noted(s, adjoint);
    adjoint = c_scops_are_sound(&list, diag) ? adjoint : NULL;
    c_release_scops(&list);
    return adjoint;
}
