/* Decides the tests that stay the same throughout a scop. */
#include "cfront/scop/scop.h"

#include <string.h>

typedef struct {
    scop *scop;
    const bindings *given;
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

static double value_of_setting(const settler *w, const c_node *name)
{
    const c_symbol *symbol = name->symbol;
    const size_binding *given = given_value(w, symbol);
    if (!given && !symbol->type.is_pointer && !symbol->has_hint && !w->given->default_extent)
        c_missing_add(w->scop->arena, &w->scop->missing, name->at, symbol);
    return given ? given->number : symbol->type.is_pointer || !symbol->has_hint ? 1 : symbol->hint;
}

static const c_node *outcome(arena *a, const c_node *test, bool holds)
{
    return c_node_number(a, &(c_node){.at = test->at, .type = c_int_type}, holds);
}

static const c_node *settled_test(const settler *w, const c_node *n, bool governs_loops)
{
    double sides[2] = {0, 0};
    if (is_setting(w, n, governs_loops)) {
        sides[0] = value_of_setting(w, n);
        scop_assume(w->scop, n, sides[0] != 0);
        return outcome(w->scop->arena, n, sides[0] != 0);
    }
    for (int k = 0; k < 2 && c_node_compares(n); k++) {
        const c_node *name = n->children[k];
        if (!is_setting(w, name, governs_loops) || !is_constant(n->children[!k], &sides[!k]) ||
            (name->type.is_pointer && (sides[!k] != 0 || !strchr("=!", *n->text))))
            continue;
        sides[k] = value_of_setting(w, name);
        const int relation = sides[0] < sides[1] ? '<' : sides[0] > sides[1] ? '>' : '=';
        const bool holds = *n->text == '!' ? relation != '=' : strchr(n->text, relation) != NULL;
        scop_assume(w->scop, name->type.is_pointer ? name : n, name->type.is_pointer || holds);
        return outcome(w->scop->arena, n, holds);
    }
    if (!c_is(n, C_UNARY, "!") && !c_is(n, C_BINARY, "&&") && !c_is(n, C_BINARY, "||"))
        return n;
    const c_node *first = settled_test(w, n->children[0], governs_loops);
    const c_node *second = n->count > 1 ? settled_test(w, n->children[1], governs_loops) : NULL;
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
    c_node *copy = c_node_copy(w->scop->arena, n);
    for (int k = 0; k < n->count; k++) {
        const c_node *child = settled(w, n->children[k]);
        const bool is_test = k == 0 && (n->kind == C_IF || n->kind == C_CONDITIONAL);
        copy->children[k] = is_test ? settled_test(w, child, c_node_has_loop(n)) : child;
    }
    if (n->kind == C_CONDITIONAL && copy->children[0]->kind == C_NUMBER && n->type.kind == C_TYPE_REAL && !n->type.rank)
        return c_node_converted(w->scop->arena, copy->children[copy->children[0]->real != 0 ? 1 : 2], &n->type);
    return n->kind == C_IF ? nested(w->scop->arena, copy) : copy;
}

void scop_settle_branches(scop *s, const bindings *given)
{
    for (int k = 0; k < s->item_count; k++)
        s->items[k].node = settled(&(settler){s, given}, s->items[k].node);
}
