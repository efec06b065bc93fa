/* Rewrites the scop's statements without declarations, and with each shorthand, such as `row = A + i*n` or
 * `y = p + r - 1`, replaced by what it stands for. */
#include "cfront/scop/branches.h"
#include "cfront/scop/fills.h"

typedef struct {
    scop *scop;
    const c_node **meanings; /* of each shorthand, where exactly one assignment reaches */
    int nodes, depth;        /* the latter of loops */
    hbltile_diag *diag;
} substitution;

#define REFUSE(w, node, ...) (diag_set((w)->diag, HBLTILE_UNSUPPORTED, (node)->at, __VA_ARGS__), NULL)

static const c_node *rewrite(substitution *w, const c_node *n);

static c_variable *shorthand_set_by(const scop *s, const c_node *n)
{
    const c_node *name = n->kind == C_VARIABLE ? n : c_node_assigns(n) ? n->children[0] : NULL;
    return name && name->symbol && scop_variable(s, name)->role == C_SHORTHAND ? scop_variable(s, name) : NULL;
}

static void forget_those_set_in(substitution *w, const c_node *n)
{
    if (shorthand_set_by(w->scop, n))
        w->meanings[shorthand_set_by(w->scop, n)->symbol->number] = NULL;
    for (int k = 0; k < n->count; k++)
        forget_those_set_in(w, n->children[k]);
}

static int node_count(const c_node *n)
{
    int count = 1;
    for (int k = 0; k < n->count; k++)
        count += node_count(n->children[k]);
    return count;
}

/* A meaning must not go stale: a loop changes its iterator only between passes, and nothing changes a size. */
static bool reads_data(const scop *s, const c_node *n)
{
    if (n->kind == C_NAME)
        return scop_variable(s, n)->role == C_DATA && !n->type.rank;
    if (c_is(n, C_UNARY, "&") && n->children[0]->kind == C_SUBSCRIPT)
        n = n->children[0];
    else if (!n->type.rank && (n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*")))
        return true;
    for (int k = 0; k < n->count; k++)
        if (reads_data(s, n->children[k]))
            return true;
    return n->kind == C_CALL || n->kind == C_OTHER || c_node_assigns(n);
}

static const c_node *nothing(const substitution *w, const c_node *at)
{
    return c_node_make(w->scop->arena, at, C_BLOCK, "", NULL, NULL, NULL);
}

static const c_node *define(substitution *w, const c_node *n, const c_variable *shorthand)
{
    const c_symbol *symbol = shorthand->symbol;
    if (n->kind == C_VARIABLE && !n->count)
        return nothing(w, n);
    if (n->kind != C_VARIABLE && !c_is(n, C_BINARY, "="))
        return REFUSE(w, n, "'%s' is stepped by hand; compute it from the loops' indices", symbol->spelling);
    if (symbol->type.is_pointer && !shorthand->is_inner && shorthand->is_needed)
        return REFUSE(w, n, "the pointer '%s' changes, and may be used after the loops", symbol->spelling);
    const c_node *meaning = rewrite(w, n->children[n->count - 1]);
    if (!meaning)
        return NULL;
    if (reads_data(w->scop, meaning))
        return REFUSE(w, n, "'%s' decides a subscript or a limit, but depends on data", symbol->spelling);
    c_node *cast = c_node_make(w->scop->arena, meaning, C_CAST, "", meaning, NULL, NULL);
    cast->type = symbol->type;
    cast->is_unsigned = symbol->type.is_unsigned;
    w->meanings[symbol->number] = cast;
    return nothing(w, n);
}

static const c_node *meaning_of(substitution *w, const c_node *name)
{
    const c_node *meaning = w->meanings[name->symbol->number];
    if (!meaning)
        return REFUSE(w, name,
                      "'%s' decides a subscript or a limit, but its value here comes from another pass or branch",
                      name->symbol->spelling);
    w->nodes += node_count(meaning);
    if (w->nodes > C_MAX_NODES)
        return REFUSE(w, name, "written out, the subscripts are too long");
    c_node *here = ARENA_COPY(w->scop->arena, meaning, 1);
    here->is_unsigned |= name->is_unsigned;
    return here;
}

static const c_node *declare(substitution *w, const c_node *n)
{
    arena *a = w->scop->arena;
    if (!n->symbol->is_automatic && scop_variable(w->scop, n)->is_inner)
        return REFUSE(w, n, "declare the static variable '%s' outside the loops", n->symbol->spelling);
    if (!n->count || !n->symbol->is_automatic)
        return nothing(w, n);
    const c_node *initial = rewrite(w, n->children[0]);
    c_node *name = c_node_make(a, n, C_NAME, "", NULL, NULL, NULL);
    name->symbol = n->symbol;
    return initial ? c_node_make(a, n, C_BINARY, "=", name, initial, NULL) : NULL;
}

static bool is_statement_of(const c_node *parent, int k)
{
    return parent->kind == C_BLOCK || parent->kind == C_DECLARATIONS || (parent->kind == C_IF && k > 0) ||
           (parent->kind == C_FOR && k == 3);
}

/* The statement `a = b = e` as `b = e; a = b`. */
static const c_node *unchained(arena *a, const c_node *n)
{
    const c_node *inner = n->kind == C_BINARY && c_node_assigns(n) ? n->children[1] : NULL;
    if (!inner || inner->kind != C_BINARY || !c_node_assigns(inner))
        return n;
    return c_node_make(a, n, C_BLOCK, "", inner,
                       c_node_make(a, n, C_BINARY, n->text, n->children[0], inner->children[0], NULL), NULL);
}

static bool only_continues(const c_node *n)
{
    return n->kind == C_CONTINUE || (n->kind == C_BLOCK && n->count == 1 && only_continues(n->children[0]));
}

/* A loop's body `…; if (test) continue; rest` as `…; if (!test) { rest }`. */
static const c_node *without_continue(arena *a, const c_node *body)
{
    for (int k = 0; body->kind == C_BLOCK && k < body->count; k++) {
        const c_node *n = body->children[k];
        if (n->kind != C_IF || n->count != 2 || !only_continues(n->children[1]))
            continue;
        c_node *head = ARENA_COPY(a, body, 1), *rest = ARENA_COPY(a, body, 1);
        rest->children += k + 1;
        rest->count -= k + 1;
        c_node *test = c_node_make(a, n->children[0], C_UNARY, "!", n->children[0], NULL, NULL);
        test->type = (c_type){.kind = C_TYPE_INTEGER, .element = "int", .bytes = sizeof(int)};
        head->children = ARENA_COPY(a, body->children, head->count = k + 1);
        head->children[k] = c_node_make(a, n, C_IF, "", test, without_continue(a, rest), NULL);
        return head;
    }
    return body;
}

static const c_node *rewrite(substitution *w, const c_node *n)
{
    if (n->kind == C_VARIABLE)
        return declare(w, n);
    if (n->kind == C_NAME && scop_variable(w->scop, n)->role == C_SHORTHAND)
        return meaning_of(w, n);
    for (const c_node *owner = n->kind == C_NAME ? n->symbol->owner : NULL; owner; owner = owner->symbol->owner)
        if (scop_variable(w->scop, owner)->is_written || scop_variable(w->scop, owner)->is_inner)
            return REFUSE(w, n, "'%s' is a member of '%s', which the loops declare or change", n->symbol->spelling,
                          owner->symbol->spelling);
    if (n->kind == C_OTHER)
        return REFUSE(w, n, "%s is not supported", n->text);
    if (n->kind == C_CONTINUE)
        return REFUSE(w, n, "`continue` is supported only as `if (test) continue;` in a loop's own block");
    c_node *copy = ARENA_COPY(w->scop->arena, n, 1);
    copy->children = ARENA_COPY(w->scop->arena, n->children, n->count);
    copy->kind = n->kind == C_DECLARATIONS ? C_BLOCK : n->kind;
    if (n->kind == C_FOR)
        forget_those_set_in(w, n);
    w->depth += n->kind == C_FOR;
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        child = is_statement_of(n, k) ? c_as_selection(w->scop, unchained(w->scop->arena, child)) : child;
        child = w->depth && is_statement_of(n, k) ? c_fill_as_loop(w->scop, child) : child;
        child = n->kind == C_FOR && k == 3 ? without_continue(w->scop->arena, child) : child;
        const c_variable *shorthand = shorthand_set_by(w->scop, child);
        if (shorthand && !is_statement_of(n, k))
            return REFUSE(w, child, "'%s' decides a subscript or a limit, so set it in a statement of its own",
                          shorthand->symbol->spelling);
        copy->children[k] = shorthand ? define(w, child, shorthand) : rewrite(w, child);
        if (!copy->children[k])
            return NULL;
        if (n->kind == C_FOR || n->kind == C_IF)
            forget_those_set_in(w, child);
    }
    w->depth -= n->kind == C_FOR;
    return copy;
}

bool scop_substitute(scop *s, hbltile_diag *diag)
{
    substitution w = {s, ARENA_NEW(s->arena, const c_node *, s->function->symbol_count), 0, 0, diag};
    for (c_item *item = s->items; item < s->items + s->item_count; item++) {
        if (!(item->node = rewrite(&w, unchained(s->arena, item->written))))
            return false;
        forget_those_set_in(&w, item->written);
    }
    return true;
}
