/* What the rest of its function may do with the scop's variables. */
#include "cfront/scop/scop.h"

#include <string.h>

/* The variables that have surely been set since the scop last ran. */
typedef struct set_list {
    const c_symbol *symbol;
    const struct set_list *earlier;
} set_list;

typedef struct {
    scop *scop;
    int items_passed;
} survey;

typedef struct {
    const set_list *set;
    bool in_loop_around;
    bool is_indexed; /* only an element's value is taken from it */
    bool is_addressed;
} context;

static bool holds_scop(const scop *s, const c_node *n)
{
    return n->begin <= s->items[0].written->begin && s->items[s->item_count - 1].written->end <= n->end;
}

static bool calls_library(const c_node *n, const char *name)
{
    return c_is(n, C_CALL, name) && !n->is_user_defined;
}

static bool has_own_memory(const c_symbol *symbol)
{
    if (!symbol->is_automatic || !symbol->type.is_pointer)
        return symbol->is_automatic;
    const c_node *start = symbol->declaration && symbol->declaration->count ? symbol->declaration->children[0] : NULL;
    start = start && start->kind == C_CAST ? start->children[0] : start;
    return start && !symbol->type.has_row_pointers &&
           (calls_library(start, "malloc") || calls_library(start, "calloc") || calls_library(start, "aligned_alloc"));
}

/* Whether the node has an array as this child, but neither reads it nor hands it on. */
static bool leaves_unread(const c_node *n, int k)
{
    const c_node *child = n->children[k];
    if (child->kind != C_NAME || !child->type.rank || child->symbol->owner || !has_own_memory(child->symbol))
        return false;
    return calls_library(n, "free") || c_is(n, C_UNARY, "!") || c_node_compares(n);
}

static void visit(survey *v, const c_node *n, context c);

static void visit_name(survey *v, const c_node *n, context c)
{
    c_variable *used = scop_variable(v->scop, n);
    const set_list *setter = c.set;
    while (setter && setter->symbol != n->symbol)
        setter = setter->earlier;
    const bool may_follow = v->items_passed || c.in_loop_around || v->scop->function->has_goto;
    used->is_needed |= c.is_addressed || (may_follow && !setter);
    used->is_private &= !c.is_addressed && (c.is_indexed || !n->symbol->type.rank);
    if (n->symbol->owner)
        visit(v, n->symbol->owner, (context){c.set, c.in_loop_around, false, false});
}

/* A label may be jumped to, past the assignments before it. */
static void visit_block(survey *v, const c_node *n, context c)
{
    const set_list *at_start = c.set;
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        const int passed = v->items_passed;
        c.set = child->kind == C_OTHER || holds_scop(v->scop, child) ? at_start : c.set;
        visit(v, child, c);
        if (v->items_passed != passed)
            c.set = NULL;
        else if (c_is(child, C_BINARY, "=") && c_node_assigned(child) && !v->scop->function->has_goto)
            c.set = ARENA_COPY(v->scop->arena, (&(set_list){c_node_assigned(child), c.set}), 1);
    }
}

static void visit_children(survey *v, const c_node *n, context c)
{
    const set_list iterating = {holds_scop(v->scop, n) ? NULL : c_node_iterator(n), c.set};
    const set_list assigning = {c_is(n, C_BINARY, "=") ? c_node_assigned(n) : NULL, c.set};
    for (int k = 0; k < n->count; k++) {
        context inside = {.in_loop_around = c.in_loop_around || (n->is_loop && holds_scop(v->scop, n)),
                          .is_addressed =
                              c_is(n, C_UNARY, "&") || (n->kind == C_MEMBER && (c.is_addressed || n->type.rank))};
        inside.set = k ? &iterating : &assigning;
        inside.is_indexed = n->kind == C_SUBSCRIPT && (c.is_indexed || (!n->type.rank && !c.is_addressed));
        if (!leaves_unread(n, k))
            visit(v, n->children[k], inside);
    }
}

static void visit(survey *v, const c_node *n, context c)
{
    scop *s = v->scop;
    for (int k = 0; k < s->item_count; k++)
        if (n == s->items[k].written) {
            v->items_passed++;
            s->repeats |= c.in_loop_around;
            return;
        }
    if (c_node_assigned(n) && c.in_loop_around)
        s->variables[c_node_assigned(n)->number].varies_around = true;
    for (int axis = 0; n->kind == C_VARIABLE && axis < n->symbol->type.rank; axis++)
        if (n->symbol->extents[axis])
            visit(v, n->symbol->extents[axis], c);
    if (n->kind == C_NAME)
        visit_name(v, n, c);
    else
        (n->kind == C_BLOCK ? visit_block : visit_children)(v, n, c);
}

void scop_find_liveness(scop *s)
{
    c_variable *const end = s->variables + s->function->symbol_count;
    for (c_variable *x = s->variables; x < end; x++) {
        x->is_private = has_own_memory(x->symbol);
        x->is_needed = !x->symbol->is_automatic;
    }
    visit(&(survey){s, 0}, s->function->body, (context){0});
    for (c_variable *x = s->variables; x < end; x++)
        x->is_live = x->is_needed || !x->is_private;
}
