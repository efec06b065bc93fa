#include "cfront/read/inline.h"

#include <string.h>

enum { MAX_CALL_DEPTH = 8, MAX_CALLEES = 32, MAX_NODES_OF_CALL = 4000 };

typedef struct {
    const char *name;
    const c_function *function;
} callee;

typedef struct {
    arena *arena;
    c_callee_reader *read;
    void *context;
    int callee_count, nodes, most_nodes;
    callee callees[MAX_CALLEES];
} inliner;

/* One call. Outside all callees `values` is NULL, and names stand for themselves. */
typedef struct {
    inliner *inliner;
    const c_node *site;
    const c_node **values; /* of the callee's symbols */
    int depth;
} expansion;

static const c_function *callee_named(inliner *in, const char *name)
{
    for (const callee *known = in->callees; known < in->callees + in->callee_count; known++)
        if (strcmp(known->name, name) == 0)
            return known->function;
    const c_function *f = in->callee_count < MAX_CALLEES ? in->read(in->context, name) : NULL;
    if (f)
        in->callees[in->callee_count++] = (callee){name, f};
    return f;
}

static const c_node *value_of_call(expansion e, const c_node *call);

/* NULL if it has an effect, or needs more than the callee's arguments. */
static c_node *value_of(expansion e, const c_node *n)
{
    if (!n || n->kind == C_OTHER || c_node_assigns(n) || ++e.inliner->nodes > e.inliner->most_nodes)
        return NULL;
    c_node *copy = ARENA_COPY(e.inliner->arena, n, 1);
    copy->children = ARENA_COPY(e.inliner->arena, n->children, n->count);
    for (int k = 0; k < n->count; k++)
        if (!(copy->children[k] = value_of(e, n->children[k])))
            return NULL;
    const expansion outside = {e.inliner, e.site, NULL, e.depth};
    if (n->kind == C_NAME && e.values)
        copy = value_of(outside, e.values[n->symbol->number]);
    else if (n->kind == C_CALL && n->is_user_defined)
        copy = value_of(outside, value_of_call(e, copy));
    if (!copy)
        return NULL;
    copy->enumerator = e.values && n->kind == C_NUMBER ? NULL : copy->enumerator; /* the caller may not see it */
    copy->is_unsigned |= n->is_unsigned;
    copy->at = e.site->at;
    copy->begin = e.site->begin;
    copy->end = e.site->end;
    return copy;
}

static bool bind(expansion e, const c_symbol *symbol, const c_node *value)
{
    const c_type *type = &symbol->type;
    if (!value || !symbol->is_automatic || type->kind == C_TYPE_OTHER || type->rank > 1 ||
        type->rank != value->type.rank || (type->rank && strcmp(type->element, value->type.element) != 0))
        return false;
    e.values[symbol->number] = type->rank ? value : c_node_converted(e.inliner->arena, value, type);
    return true;
}

/* What the first `return` to be reached gives, as the type of `call`. */
static const c_node *returned_by(expansion e, const c_node *call, const c_node *const *statements, int count)
{
    const c_node *n = count ? statements[0] : NULL;
    if (!n)
        return NULL;
    if (n->kind == C_BLOCK)
        return returned_by(e, call, n->children, n->count);
    if (n->kind == C_DECLARATIONS) {
        for (int k = 0; k < n->count; k++) {
            const c_node *own = n->children[k];
            if (own->kind != C_VARIABLE || !own->count || !bind(e, own->symbol, value_of(e, own->children[0])))
                return NULL;
        }
        return returned_by(e, call, statements + 1, count - 1);
    }
    if (n->kind == C_IF) {
        const c_node *test = value_of(e, n->children[0]), *then = returned_by(e, call, n->children + 1, 1);
        const c_node *otherwise =
            n->count > 2 ? returned_by(e, call, n->children + 2, 1) : returned_by(e, call, statements + 1, count - 1);
        return test && then && otherwise ? c_node_make(e.inliner->arena, call, C_CONDITIONAL, "", test, then, otherwise)
                                         : NULL;
    }
    const c_node *value = c_is(n, C_OTHER, C_RETURN_TEXT) && n->count ? value_of(e, n->children[0]) : NULL;
    return value ? c_node_converted(e.inliner->arena, value, &call->type) : NULL;
}

static const c_node *value_of_call(expansion e, const c_node *call)
{
    const bool gives_number = call->type.kind != C_TYPE_OTHER && !call->type.rank;
    const c_function *f = gives_number && e.depth < MAX_CALL_DEPTH ? callee_named(e.inliner, call->text) : NULL;
    if (!f || f->parameter_count != call->count)
        return NULL;
    const expansion inside = {e.inliner, e.site, ARENA_NEW(e.inliner->arena, const c_node *, f->symbol_count),
                              e.depth + 1};
    for (int k = 0; k < call->count; k++)
        if (!bind(inside, f->symbols[k], call->children[k]))
            return NULL;
    return returned_by(inside, call, &f->body, 1);
}

static void inline_in(inliner *in, const c_node *n, bool is_in_loop)
{
    if (is_in_loop && n->kind == C_CALL && n->is_user_defined && in->nodes < 4 * C_MAX_NODES) {
        in->most_nodes = in->nodes + MAX_NODES_OF_CALL;
        const c_node *value = value_of((expansion){in, n, NULL, 0}, n);
        if (value)
            *(c_node *)n = *value;
        return;
    }
    for (int k = 0; k < n->count; k++)
        inline_in(in, n->children[k], is_in_loop || n->is_loop);
}

void c_inline_calls(arena *a, const c_function *f, c_callee_reader *read, void *context)
{
    inline_in(&(inliner){.arena = a, .read = read, .context = context}, f->body, false);
}
