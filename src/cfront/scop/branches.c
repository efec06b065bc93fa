#include "cfront/scop/branches.h"

#include <string.h>

static const c_type int_type = {.kind = C_TYPE_INTEGER, .element = "int", .bytes = sizeof(int)};

static const c_node *without_braces(const c_node *n)
{
    return n->kind == C_BLOCK && n->count == 1 ? without_braces(n->children[0]) : n;
}

/* NULL unless the statement does nothing but assign the target. */
static const c_node *selected(arena *a, const c_node *n, const c_node *target, bool may_keep)
{
    n = without_braces(n);
    if (c_is(n, C_BINARY, "="))
        return c_node_equal(n->children[0], target) && !c_node_has_assignment(n->children[1])
                   ? c_node_converted(a, n->children[1], &target->type)
                   : NULL;
    if (n->kind != C_IF || c_node_has_assignment(n->children[0]) || (n->count == 2 && !may_keep))
        return NULL;
    const c_node *then = selected(a, n->children[1], target, may_keep);
    const c_node *otherwise = n->count > 2 ? selected(a, n->children[2], target, may_keep) : target;
    return then && otherwise ? c_node_make(a, target, C_CONDITIONAL, "", n->children[0], then, otherwise) : NULL;
}

const c_node *c_as_selection(const scop *s, const c_node *n)
{
    const c_node *first = n->kind == C_IF ? without_braces(n->children[1]) : n;
    if (first == n || !c_is(first, C_BINARY, "="))
        return n;
    const c_node *target = first->children[0];
    const bool is_shorthand = target->kind == C_NAME && scop_variable(s, target)->role == C_SHORTHAND;
    const bool suits = is_shorthand || (target->type.kind == C_TYPE_REAL && !c_node_has_only_integers(n->children[0]));
    const c_node *value = suits && !target->type.rank ? selected(s->arena, n, target, is_shorthand) : NULL;
    return value ? c_node_make(s->arena, first, C_BINARY, "=", target, value, NULL) : n;
}

typedef struct {
    scop *scop;
    const bindings *given;
    int item;
    hbltile_diag *diag;
} settler;

static bool is_constant(const c_node *n, double *number)
{
    const bool negates = c_is(n, C_UNARY, "-");
    if (!negates && n->kind != C_CAST) {
        *number = n->real;
        return n->kind == C_NUMBER;
    }
    const bool is = is_constant(n->children[0], number);
    *number = negates ? -*number : *number;
    return is;
}

static const size_binding *given_value(const settler *w, const c_symbol *symbol)
{
    const size_binding *found = NULL;
    for (const size_binding *b = w->given->sizes; b < w->given->sizes + w->given->size_count; b++)
        if (!symbol->type.is_pointer && strcmp(b->name, symbol->name) == 0)
            found = b;
    return found;
}

/* A pointer, or a real that decides whether loops run or has been given a value, which the scop leaves as it is. */
static bool is_setting(const settler *w, const c_node *n, bool governs_loops)
{
    if (n->kind != C_NAME || scop_variable(w->scop, n)->is_written || scop_variable(w->scop, n)->is_inner)
        return false;
    const bool is_real = n->type.kind == C_TYPE_REAL && !n->type.rank;
    return n->type.is_pointer || (is_real && (governs_loops || given_value(w, n->symbol)));
}

static bool value_of_setting(const settler *w, const c_node *name, double *number)
{
    const c_symbol *symbol = name->symbol;
    const size_binding *given = given_value(w, symbol);
    *number = symbol->type.is_pointer || !symbol->has_hint ? 1 : symbol->hint;
    if (given)
        *number = given->number;
    return given || symbol->type.is_pointer || symbol->has_hint || w->given->default_extent ||
           DIAG_FAIL(w->diag, HBLTILE_INVALID, name->at,
                     "which loops run depends on '%s': give the value to analyse and tune for, as in %s=1",
                     symbol->spelling, symbol->name);
}

static void assume(const settler *w, const c_node *test, bool holds)
{
    *ARENA_PUSH(w->scop->arena, w->scop->assumptions, w->scop->assumption_count) = (c_assumption){test, w->item, holds};
}

static const c_node *outcome(arena *a, const c_node *test, bool holds)
{
    return c_node_number(a, &(c_node){.at = test->at, .type = int_type}, holds);
}

/* NULL if a value is lacking. */
static const c_node *settled_test(const settler *w, const c_node *n, bool governs_loops)
{
    double sides[2] = {0, 0};
    if (is_setting(w, n, governs_loops)) {
        if (!value_of_setting(w, n, &sides[0]))
            return NULL;
        assume(w, n, sides[0] != 0);
        return outcome(w->scop->arena, n, sides[0] != 0);
    }
    for (int k = 0; k < 2 && c_node_compares(n); k++) {
        const c_node *name = n->children[k];
        if (!is_setting(w, name, governs_loops) || !is_constant(n->children[!k], &sides[!k]) ||
            (name->type.is_pointer && (sides[!k] != 0 || !strchr("=!", *n->text))))
            continue;
        if (!value_of_setting(w, name, &sides[k]))
            return NULL;
        const int relation = sides[0] < sides[1] ? '<' : sides[0] > sides[1] ? '>' : '=';
        const bool holds = *n->text == '!' ? relation != '=' : strchr(n->text, relation) != NULL;
        assume(w, name->type.is_pointer ? name : n, name->type.is_pointer || holds);
        return outcome(w->scop->arena, n, holds);
    }
    if (!c_is(n, C_UNARY, "!") && !c_is(n, C_BINARY, "&&") && !c_is(n, C_BINARY, "||"))
        return n;
    const c_node *first = settled_test(w, n->children[0], governs_loops);
    const c_node *second = first && n->count > 1 ? settled_test(w, n->children[1], governs_loops) : NULL;
    if (!first || (n->count > 1 && !second))
        return NULL;
    if (n->count == 1 && first->kind == C_NUMBER)
        return outcome(w->scop->arena, n, first->real == 0);
    return c_node_make(w->scop->arena, n, n->kind, n->text, first, second, NULL);
}

/* `if (a && b) …` as `if (a) if (b) …`, so that a test of indices shapes the domain though the other is of data. */
static const c_node *nested(arena *a, const c_node *n)
{
    const c_node *test = n->children[0];
    if (n->count > 2 || !c_is(test, C_BINARY, "&&") || c_node_has_only_integers(test))
        return n;
    const c_node *inner = nested(a, c_node_make(a, n, C_IF, "", test->children[1], n->children[1], NULL));
    return nested(a, c_node_make(a, n, C_IF, "", test->children[0], inner, NULL));
}

static const c_node *settled(const settler *w, const c_node *n)
{
    if (!n->count)
        return n;
    c_node *copy = ARENA_COPY(w->scop->arena, n, 1);
    copy->children = ARENA_COPY(w->scop->arena, n->children, n->count);
    for (int k = 0; k < n->count; k++) {
        const c_node *child = settled(w, n->children[k]);
        const bool is_test = k == 0 && (n->kind == C_IF || n->kind == C_CONDITIONAL);
        if (!(copy->children[k] = child && is_test ? settled_test(w, child, c_node_has_loop(n)) : child))
            return NULL;
    }
    if (n->kind == C_CONDITIONAL && copy->children[0]->kind == C_NUMBER && n->type.kind == C_TYPE_REAL && !n->type.rank)
        return c_node_converted(w->scop->arena, copy->children[copy->children[0]->real != 0 ? 1 : 2], &n->type);
    return n->kind == C_IF ? nested(w->scop->arena, copy) : copy;
}

bool scop_settle_branches(scop *s, const bindings *given, hbltile_diag *diag)
{
    for (int k = 0; k < s->item_count; k++)
        if (!(s->items[k].node = settled(&(settler){s, given, k, diag}, s->items[k].node)))
            return false;
    return true;
}
