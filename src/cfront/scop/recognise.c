/* Brings a statement to the form `target = value`, and tells whether that is a reduction. */
#include "cfront/scop/accesses.h"

#include <string.h>

typedef struct {
    scop *scop;
    c_statement *statement;
    int own_count;
    const c_node **own; /* the reads of the target that the reduction accounts for */
} recogniser;

/* The one statement of a block whose others are empty; NULL if it has none, and the block if it has several. */
static const c_node *only_statement(const c_node *n)
{
    if (n->kind != C_BLOCK)
        return n;
    const c_node *found = NULL;
    for (int k = 0; k < n->count; k++) {
        const c_node *inner = only_statement(n->children[k]);
        if (inner && found)
            return n;
        found = inner ? inner : found;
    }
    return found;
}

/* NULL if the statement does more than assign one target, which is found if it is NULL. */
static const c_node *value_of(arena *a, const c_node *n, const c_node **target)
{
    n = only_statement(n);
    if (!n)
        return *target;
    if (n->kind == C_IF && !c_node_has_assignment(n->children[0])) {
        const c_node *then = value_of(a, n->children[1], target);
        const c_node *otherwise = n->count > 2 ? value_of(a, n->children[2], target) : *target;
        return then && otherwise ? c_node_make(a, *target, C_CONDITIONAL, "", n->children[0], then, otherwise) : NULL;
    }
    if (!c_node_assigns(n) || c_node_has_assignment(n->children[0]) ||
        (n->count > 1 && c_node_has_assignment(n->children[1])) || (*target && !c_node_equal(*target, n->children[0])))
        return NULL;
    *target = *target ? *target : n->children[0];
    return c_node_stored(a, n);
}

static bool take_target(recogniser *r, const c_node *n)
{
    if (!c_node_equal(n, r->statement->target))
        return false;
    *ARENA_PUSH(r->scop->arena, r->own, r->own_count) = n;
    return true;
}

/* What the value adds to the target; NULL if it is no such sum. */
static const c_node *addend(recogniser *r, const c_node *n)
{
    arena *a = r->scop->arena;
    if (take_target(r, n))
        return c_node_number(a, n, 0);
    if (n->kind == C_CONDITIONAL) {
        const int before = r->own_count;
        const c_node *then = addend(r, n->children[1]), *otherwise = then ? addend(r, n->children[2]) : NULL;
        r->own_count = otherwise ? r->own_count : before;
        return otherwise
                   ? c_node_make(a, c_node_wider(then, otherwise), C_CONDITIONAL, "", n->children[0], then, otherwise)
                   : NULL;
    }
    const bool adds = c_is(n, C_BINARY, "+");
    for (int k = 0; k < (adds ? 2 : c_is(n, C_BINARY, "-")); k++) {
        const c_node *other = n->children[!k];
        if (take_target(r, n->children[k]))
            return adds ? other : c_node_make(a, n, C_UNARY, "-", other, NULL, NULL);
        const c_node *inner = addend(r, n->children[k]);
        r->statement->is_regrouped |= inner != NULL;
        if (inner)
            return c_node_make(a, n, C_BINARY, n->text, inner, other, NULL);
    }
    return NULL;
}

/* The operand beside the target. */
static const c_node *other_operand(recogniser *r, const c_node *n)
{
    return take_target(r, n->children[0]) ? n->children[1] : take_target(r, n->children[1]) ? n->children[0] : NULL;
}

/* `x > m ? x : m` and its kin. Those that keep the target when x is NaN become a call of fmax or fmin, on x alone. */
static const c_node *extreme(recogniser *r, const c_node *n)
{
    const c_node *test = n->children[0];
    if (test->kind != C_BINARY || !strchr("<>", *test->text) || test->text[1] == *test->text)
        return NULL;
    const bool in_order =
        c_node_equal(test->children[0], n->children[1]) && c_node_equal(test->children[1], n->children[2]);
    if (!in_order &&
        !(c_node_equal(test->children[0], n->children[2]) && c_node_equal(test->children[1], n->children[1])))
        return NULL;
    const bool keeps = take_target(r, n->children[2]), is_real = n->type.kind == C_TYPE_REAL;
    if (!keeps && !take_target(r, n->children[1]))
        return NULL;
    other_operand(r, test);
    const bool is_max = (*test->text == '>') == in_order;
    r->statement->reduce = is_max ? REDUCE_MAX : REDUCE_MIN;
    r->statement->nan_rule = keeps || !is_real ? C_KEEPS_NAN : C_REPLACES_ANY_NAN;
    const c_node *x = n->children[keeps ? 1 : 2];
    return keeps && is_real ? c_node_make(r->scop->arena, n, C_CALL, is_max ? "fmax" : "fmin", x, NULL, NULL) : x;
}

static const c_node *term_of(recogniser *r, const c_node *n)
{
    c_statement *st = r->statement;
    const char *function = n->kind == C_CALL && n->count == 2 ? c_pure_function(r->scop->arena, n) : "";
    const c_node *term = n->kind == C_CONDITIONAL ? extreme(r, n) : NULL;
    if (term)
        return term;
    if (strcmp(function, "fmax") == 0 || strcmp(function, "fmin") == 0) {
        st->reduce = function[2] == 'a' ? REDUCE_MAX : REDUCE_MIN;
        st->nan_rule = C_REPLACES_NAN_START;
        term = other_operand(r, n);
        return term ? c_node_make(r->scop->arena, n, C_CALL, function, term, NULL, NULL) : NULL;
    }
    st->reduce = c_is(n, C_BINARY, "*") ? REDUCE_PRODUCT : REDUCE_SUM;
    return st->reduce == REDUCE_PRODUCT ? other_operand(r, n) : addend(r, n);
}

/* Whether converting to the target's type after each term gives what converting once does. A sum may wrap around. */
static bool reduces_integers(const c_statement *st)
{
    const c_type *total = &st->target->type, *term = &st->term->type;
    if (term->kind != C_TYPE_INTEGER || strcmp(total->element, "_Bool") == 0)
        return false;
    const bool holds_terms = !total->is_unsigned && total->bytes >= term->bytes + term->is_unsigned;
    return st->reduce == REDUCE_SUM ||
           (holds_terms && (st->reduce != REDUCE_PRODUCT || total->bytes >= c_int_type.bytes));
}

void scop_recognise(scop *s, c_statement *st)
{
    st->value = value_of(s->arena, st->node, &st->target);
    st->target = st->value ? st->target : NULL;
    if (!st->value)
        return;
    recogniser r = {s, st, 0, NULL};
    st->term = term_of(&r, st->value);
    st->term = st->term && (st->target->type.kind == C_TYPE_REAL || reduces_integers(st)) ? st->term : NULL;
    for (c_access *x = s->accesses + st->first_access;
         st->term && x < s->accesses + st->first_access + st->access_count; x++) {
        x->accumulates = x->writes;
        for (int k = 0; k < r.own_count; k++)
            x->accumulates |= x->node == r.own[k];
    }
}
