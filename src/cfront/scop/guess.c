#include "cfront/scop/guess.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

static bool apply(const c_node *n, int64_t left, int64_t right, int64_t *value)
{
    const char sign = n->text[0], second = n->text[1];
    if (c_node_compares(n)) {
        const int relation = left < right ? '<' : left > right ? '>' : '=';
        *value = sign == '!' ? left != right : strchr(n->text, relation) != NULL;
    } else if (second && strchr("&|", sign) && second == sign) {
        *value = sign == '&' ? left && right : left || right;
    } else if (second == sign && strchr("<>", sign) && right >= 0 && right < 31) {
        *value = sign == '<' ? left * (INT64_C(1) << right) : floor_div(left, INT64_C(1) << right);
    } else if (!second && strchr("/%", sign) && right) {
        *value = sign == '/' ? left / right : left % right;
    } else if (!second && strchr("+-*&", sign)) {
        *value = sign == '+' ? left + right : sign == '-' ? left - right : sign == '*' ? left * right : left & right;
    } else {
        return false;
    }
    return true;
}

/* Without guesses, names have the values of the scop's sizes. */
static bool evaluate(const scop *s, const c_guess *guesses, const c_node *n, int64_t *value)
{
    int64_t first, second;
    if (n->type.kind != C_TYPE_INTEGER || n->type.rank)
        return false;
    if (n->kind == C_NUMBER || n->kind == C_NAME) {
        const c_variable *v = n->symbol ? scop_variable(s, n) : NULL;
        *value = !v ? n->integer : guesses ? guesses[n->symbol->number].value : v->size;
        return !v || (guesses ? guesses[n->symbol->number].is_known : v->role == C_SIZE && !v->is_inner);
    }
    if (n->kind == C_CALL || n->kind == C_OTHER || !n->count || !evaluate(s, guesses, n->children[0], &first) ||
        first > INT32_MAX || first < INT32_MIN)
        return false;

    if (n->kind == C_CONDITIONAL)
        return (guesses || evaluate(s, guesses, n->children[first ? 2 : 1], &second)) &&
               evaluate(s, guesses, n->children[first ? 1 : 2], value);
    if (n->kind == C_BINARY)
        return evaluate(s, guesses, n->children[1], &second) && second <= INT32_MAX && second >= INT32_MIN &&
               apply(n, first, second, value);
    *value = c_is(n, C_UNARY, "-") ? -first : c_is(n, C_UNARY, "!") ? !first : first;
    return n->kind == C_CAST || c_is(n, C_UNARY, "-") || c_is(n, C_UNARY, "!");
}

bool c_value_of_sizes(const scop *s, const c_node *n, int64_t *value)
{
    return evaluate(s, NULL, n, value);
}

static bool holds(const c_node *n, const c_node *part)
{
    for (int k = 0; k < n->count && n != part; k++)
        if (holds(n->children[k], part))
            return true;
    return n == part;
}

/* Runs the assignments to integers up to the scop, and gives whether it came to that. Where the data decide whether
 * code runs, `is_unsure` is set, and it only supplies the values that are lacking. */
static bool follow(const scop *s, c_guess *guesses, const c_node *n, bool is_unsure)
{
    const c_node *start = s->items[0].written;
    if (n == start)
        return true;
    const c_symbol *set = c_node_assigned(n);
    const bool may_set = c_is(n, C_UNARY, "&") && n->children[0]->symbol;
    c_guess *g = set || may_set ? &guesses[(set ? set : n->children[0]->symbol)->number] : NULL;
    int64_t test = 0;
    const bool is_decided = n->kind == C_IF && evaluate(s, guesses, n->children[0], &test);
    for (int k = 0; k < n->count; k++) {
        const bool branches = n->kind == C_IF && k,
                   is_around = (branches || n->is_loop) && holds(n->children[k], start);
        if (!is_around && ((branches && is_decided && (k == 1) != (test != 0)) || (n->is_loop && k == 2)))
            continue;
        if (follow(s, guesses, n->children[k], is_unsure || (!is_around && (n->is_loop || (branches && !is_decided)))))
            return true;
    }

    if (!g || g->is_given || (is_unsure && g->is_known && g->value))
        return false;
    const c_node *formula = set ? c_node_stored(s->arena, n) : n;
    int64_t value;
    if (evaluate(s, guesses, formula, &value) && !(is_unsure && c_node_mentions(formula, set)))
        *g = (c_guess){.is_known = true, .value = value};
    else if (!g->is_known || !g->value) /* a 0 only holds the place of what is to come */
        *g = (c_guess){.formula =
                           c_node_has_only_integers(formula) && !c_node_mentions(formula, set) ? formula : g->formula};
    return false;
}

c_guess *c_guesses_of(const scop *s, const bindings *given)
{
    c_guess *guesses = ARENA_NEW(s->arena, c_guess, s->most_symbols);
    for (int k = 0; k < s->function->symbol_count; k++) {
        const c_symbol *symbol = s->variables[k].symbol;
        if (symbol->type.kind != C_TYPE_INTEGER || symbol->type.rank)
            continue;
        if (symbol->has_hint && fabs(symbol->hint) < 0x1p53)
            guesses[k] = (c_guess){.is_known = true, .value = (int64_t)symbol->hint};
        for (const size_binding *b = given->sizes; b < given->sizes + given->size_count; b++)
            if (b->integral && strcmp(b->name, symbol->name) == 0)
                guesses[k] = (c_guess){.is_known = true, .is_given = true, .value = b->integer};
    }
    follow(s, guesses, s->function->body, false);
    return guesses;
}

static int ask_for_names(scop *s, c_guess *guesses, const c_node *n)
{
    int asked = n->kind == C_NAME && !guesses[n->symbol->number].is_known;
    if (asked)
        c_ask_for(s, guesses, n->symbol);
    for (int k = 0; k < n->count; k++)
        asked += ask_for_names(s, guesses, n->children[k]);
    return asked;
}

void c_ask_for(scop *s, c_guess *guesses, const c_symbol *symbol)
{
    c_guess *g = &guesses[symbol->number];
    if (g->is_asked)
        return;
    g->is_asked = true;
    const int before = s->missing.count;
    if (!g->formula || !ask_for_names(s, guesses, g->formula) || (!before && !s->missing.count))
        c_missing_add(s->arena, &s->missing, s->items[0].written->at, symbol);
}
