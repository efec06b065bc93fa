/* Brings every loop to the form `for (i = start; condition; i += step)`, and every other statement to one assignment.
 * A loop that has no such index gets a counter of its passes, and what it steps becomes a shorthand. */
#include "cfront/read/jumps.h"
#include "cfront/simplify/exits.h"
#include "cfront/simplify/fills.h"
#include "cfront/simplify/structures.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/walk.h"

#include <string.h>

typedef struct {
    scop *scop;
    bool *is_irregular; /* of each variable: something assigns it other than the header of a loop whose index it is */
    hbltile_diag *diag;
} simplifier;

/* The start and the step of a loop, as lists, and which of their members are its index's. */
typedef struct {
    c_node *starts, *steps;
    int start, step;
    const c_symbol *index; /* or NULL */
} header;

static void add_parts(arena *a, c_node *list, const c_node *n)
{
    if (n->kind != C_BLOCK && n->kind != C_DECLARATIONS && !c_is(n, C_BINARY, ",")) {
        c_node_append(a, list, n);
        return;
    }
    for (int k = 0; k < n->count; k++)
        add_parts(a, list, n->children[k]);
}

/* Whether the member of the list, which assigns the index, may as well come last. */
static bool may_come_last(const c_node *list, int own, const c_symbol *index)
{
    for (int k = own + 1; k < list->count; k++) {
        const c_symbol *other = c_node_assigned(list->children[k]);
        if (c_node_mentions(list->children[k], index) || (other && c_node_mentions(list->children[own], other)))
            return false;
    }
    return true;
}

static header header_of(arena *a, const c_node *n)
{
    header h = {c_node_block(a, n), c_node_block(a, n), .index = NULL};
    add_parts(a, h.starts, n->children[0]);
    add_parts(a, h.steps, n->children[2]);
    if (c_node_has_assignment(n->children[1]))
        return h;

    for (h.step = 0; h.step < h.steps->count; h.step++)
        for (h.start = 0; h.start < h.starts->count; h.start++) {
            const c_node *start = h.starts->children[h.start];
            const c_symbol *index = c_node_assigned(start);
            if (index && index == c_node_assigned(h.steps->children[h.step]) &&
                (start->kind == C_VARIABLE || c_is(start, C_BINARY, "=")) && index->type.kind == C_TYPE_INTEGER &&
                !index->type.rank && index->type.bytes >= 4 && c_node_mentions(n->children[1], index) &&
                may_come_last(h.starts, h.start, index) && may_come_last(h.steps, h.step, index)) {
                h.index = index;
                return h;
            }
        }
    return h;
}

static void find_irregular(const simplifier *w, const c_node *n)
{
    const header h = n->kind == C_FOR ? header_of(w->scop->arena, n) : (header){0};
    if (c_node_assigned(n))
        w->is_irregular[c_node_assigned(n)->number] = true;
    for (int k = h.index ? 3 : 0; k < n->count; k++)
        find_irregular(w, n->children[k]);
    for (int k = 0; h.index && k < h.starts->count; k++)
        if (k != h.start)
            find_irregular(w, h.starts->children[k]);
    for (int k = 0; h.index && k < h.steps->count; k++)
        if (k != h.step)
            find_irregular(w, h.steps->children[k]);
}

/* The `++` and `--` inside an expression, as statements before it and after it. */
typedef struct {
    const c_node *whole;
    c_node *before, *after;
} increments;

static const c_node *without_increments(arena *a, const c_node *n, const increments *found)
{
    const c_symbol *moved = n->kind == C_UNARY ? c_node_assigned(n) : NULL;
    if (moved && c_mention_count(found->whole, moved) == 1) {
        c_node_append(a, n->is_postfix ? found->after : found->before, n);
        c_node *name = c_node_copy(a, n->children[0]);
        name->is_unsigned |= n->is_unsigned;
        return name;
    }

    const bool may_skip = n->kind == C_CONDITIONAL || c_is(n, C_BINARY, "&&") || c_is(n, C_BINARY, "||");
    c_node *copy = c_node_copy(a, n);
    for (int k = 0; k < (may_skip ? 1 : n->count); k++)
        copy->children[k] = without_increments(a, n->children[k], found);
    return copy;
}

static const c_node *simplified(const simplifier *w, const c_node *n, bool is_in_loop);

static bool add_simplified(const simplifier *w, c_node *block, const c_node *list, int but, bool is_in_loop)
{
    for (int k = 0; k < list->count; k++) {
        const c_node *own =
            k == but ? c_node_block(w->scop->arena, list) : simplified(w, list->children[k], is_in_loop);
        if (!own)
            return false;
        c_node_append(w->scop->arena, block, own);
    }
    return true;
}

static bool has_unique_names(const c_function *f, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (!has_unique_names(f, n->children[k]))
            return false;
    for (int k = 0; n->symbol && k < f->symbol_count; k++)
        if (f->symbols[k] != n->symbol && strcmp(f->symbols[k]->spelling, n->symbol->spelling) == 0)
            return false;
    return true;
}

/* For `p < end` where `end = x + n` comes before the scop: that `p` has n elements to go is a guess, which is tested.
 */
static const c_node *with_known_end(scop *s, const c_node *loop, const c_node *test)
{
    if (!c_node_compares(test) || test->children[0]->kind != C_NAME || test->children[1]->kind != C_NAME)
        return test;
    const c_node *moving = test->children[0], *end = test->children[1], *declared = end->symbol->declaration;
    const c_node *sum = declared && declared->count ? declared->children[0] : test;
    if (end->type.rank != 1 || !c_is(sum, C_BINARY, "+") || sum->children[0]->kind != C_NAME ||
        !c_node_has_only_integers(sum->children[1]) || c_node_has_assignment(sum) || scop_variable(s, end)->is_inner ||
        c_scop_sets_any(s, end) || c_scop_sets_any(s, sum->children[1]) || !has_unique_names(s->function, sum))
        return test;

    c_node *base = c_node_copy(s->arena, c_node_sets(loop->children[0], moving->symbol) ? sum->children[0] : moving);
    if (scop_variable(s, base)->is_inner)
        return test;
    base->is_at_entry = true;
    const c_node *guess = c_node_make(s->arena, sum, C_BINARY, "+", base, sum->children[1], NULL);
    scop_assume(s, c_node_test(s->arena, "==", end, guess), true);
    return c_node_test(s->arena, test->text, moving, guess);
}

/* `for (…; test; …) { if (done) break; rest }` as `for (…; test && !done; …) rest` */
static const c_node *without_leading_break(arena *a, const c_node *n)
{
    const c_node *body = n->children[3], *first = body->kind == C_BLOCK && body->count ? body->children[0] : body;
    if (n->is_postfix || first->kind != C_IF || first->count != 2 || c_node_has_assignment(n->children[1]) ||
        c_node_has_assignment(first->children[0]) || c_without_spare_blocks(a, first->children[1])->kind != C_BREAK)
        return n;
    c_node *made = c_node_copy(a, n), *rest = c_node_block(a, body);
    for (int k = 1; body != first && k < body->count; k++)
        c_node_append(a, rest, body->children[k]);
    made->children[1] = c_node_test(a, "&&", n->children[1], c_node_test(a, "!", first->children[0], NULL));
    made->children[3] = rest;
    return without_leading_break(a, made);
}

static bool sets_to_number(const c_node *n)
{
    return (n->kind == C_VARIABLE || c_is(n, C_BINARY, "=")) && c_node_assigned(n) &&
           n->children[n->count - 1]->kind == C_NUMBER;
}

/* `sum = 0; for (…) { rest; sum = 0; }` as `sum = 0; { for (…) { sum = 0; rest } sum = 0; }`, where no value passes
 * from one pass to the next. The loop is the block's statement `own`. */
static const c_node *with_reset_first(const scop *s, const c_node *block, int own)
{
    arena *a = s->arena;
    const c_node *n = block->children[own], *body = n->kind == C_FOR ? n->children[3] : NULL;
    if (!body || body->kind != C_BLOCK || !body->count)
        return n;
    const c_node *reset = body->children[body->count - 1];
    if (reset->kind != C_BINARY || !sets_to_number(reset) || c_may_break(body) || c_without_continue(a, body) != body)
        return n;
    const c_symbol *sum = c_node_assigned(reset);
    const c_node *start = NULL;
    for (int k = own - 1; k >= 0 && !start; k--)
        start = c_node_sets(block->children[k], sum) ? block->children[k] : NULL;
    start = start && start->kind == C_DECLARATIONS && start->count == 1 ? start->children[0] : start;
    if (!start || !sets_to_number(start) || !c_node_equal(start->children[start->count - 1], reset->children[1]) ||
        !s->variables[sum->number].is_private || c_mention_count(n, sum) != c_mention_count(body, sum))
        return n;

    c_node *loop = c_node_copy(a, n), *turned = c_node_block(a, body), *whole = c_node_block(a, n);
    for (int k = 0; k < body->count; k++)
        c_node_append(a, turned, k ? body->children[k - 1] : reset);
    loop->children[3] = turned;
    c_node_append(a, whole, loop);
    c_node_append(a, whole, reset);
    return whole;
}

/*   starts; before; for (pass = 0; condition; pass++) { after; body; steps; before; } after; */
static const c_node *simplified_loop(const simplifier *w, const c_node *n)
{
    arena *a = w->scop->arena;
    header h = header_of(a, n);
    if (!h.index || w->is_irregular[h.index->number])
        h = (header){h.starts, h.steps, -1, -1, NULL};
    const increments moves = {n->children[1], c_node_block(a, n), c_node_block(a, n)};
    const c_node *test = with_known_end(w->scop, n, without_increments(a, n->children[1], &moves));
    const c_node *plain = c_without_continue(a, n->children[3]);
    const c_node *pass = h.index ? n : scop_add_local(w->scop, n, "pass", &c_long_type, C_UNUSED);
    if (!plain || !pass || ((n->is_postfix || c_may_break(plain)) && moves.after->count))
        return C_REFUSE(w->diag, n, "the control of this loop is too intricate");

    c_node *whole = c_node_block(a, n), *body = c_node_block(a, n), *made;
    const c_node *inside = simplified(w, plain, true);
    c_node_append(a, body, moves.after);
    c_node_append(a, body, inside);
    if (!inside || !add_simplified(w, whole, h.starts, h.start, true) ||
        !add_simplified(w, body, h.steps, h.step, true))
        return NULL;
    c_node_append(a, body, moves.before);

    if (h.index) {
        made = c_node_copy(a, n);
        const c_node *start = h.starts->children[h.start];
        made->children[0] = c_node_assignment(a, c_node_name(a, start, h.index), c_node_stored(a, start));
        made->children[2] = h.steps->children[h.step];
        made->children[3] = body;
    } else {
        made = c_node_counted_loop(a, pass, test, body);
        made->is_postfix = n->is_postfix;
        made->end = n->end;
    }
    if (!n->is_postfix)
        c_node_append(a, whole, moves.before);
    c_node_append(a, whole, made);
    c_node_append(a, whole, moves.after);
    return whole;
}

static const c_node *simplified(const simplifier *w, const c_node *n, bool is_in_loop)
{
    arena *a = w->scop->arena;
    is_in_loop |= n->is_inlined;
    if (n->kind == C_FOR)
        return simplified_loop(w, without_leading_break(a, n));
    if (n->kind == C_OTHER || (n->kind == C_UNARY && c_node_assigned(n)))
        return n;
    if (n->kind == C_IF) {
        c_node *copy = c_node_copy(a, n);
        for (int k = 1; k < n->count; k++) {
            const c_node *branch = simplified(w, n->children[k], is_in_loop);
            if (!branch)
                return NULL;
            copy->children[k] = is_in_loop ? c_branch_or_mark(w->scop, n->children[0], branch) : branch;
        }
        return copy;
    }

    c_node *block = c_node_block(a, n);
    if (n->kind == C_BLOCK || n->kind == C_DECLARATIONS || c_is(n, C_BINARY, ",")) {
        c_node *list = c_node_copy(a, n);
        for (int k = 0; k < n->count; k++)
            list->children[k] = with_reset_first(w->scop, n, k);
        return add_simplified(w, block, list, -1, is_in_loop) ? block : NULL;
    }
    const c_node *filled = is_in_loop ? c_fill_as_loop(w->scop, n) : n;
    if (filled != n && !c_node_has_assignment(n))
        return filled;

    const increments moves = {n, c_node_block(a, n), c_node_block(a, n)};
    c_node *own = (c_node *)without_increments(a, n, &moves);
    c_node_append(a, block, moves.before);
    const c_node *inner = own->kind == C_BINARY && c_node_assigns(own) ? own->children[1] : NULL;
    if (inner && inner->kind == C_BINARY && c_node_assigns(inner) && !c_node_has_assignment(inner->children[0])) {
        c_node_append(a, block, simplified(w, inner, is_in_loop)); /* `a = b = e` as `b = e; a = b` */
        own->children[1] = inner->children[0];
    }
    c_node_append(a, block, is_in_loop ? c_copy_by_members(w->scop, own) : own);
    c_node_append(a, block, moves.after);
    return block;
}

static void find_inner(scop *s, const c_node *n, bool is_inner)
{
    if (n->kind == C_VARIABLE)
        scop_variable(s, n)->is_inner = is_inner;
    for (int k = 0; k < n->count; k++)
        find_inner(s, n->children[k], is_inner || n->kind != C_DECLARATIONS);
}

bool scop_simplify_statements(scop *s, hbltile_diag *diag)
{
    const simplifier w = {s, ARENA_NEW(s->arena, bool, s->most_symbols), diag};
    for (c_item *item = s->items; item < s->items + s->item_count; item++) {
        item->node = s->reading == C_TO_RUN ? item->written : c_for_bound(s, item->written);
        find_inner(s, item->node, false);
        find_irregular(&w, item->node);
    }
    for (c_item *item = s->items; item < s->items + s->item_count; item++)
        if (!(item->node = simplified(&w, item->node, s->reading != C_TO_RUN)))
            return false;
    return true;
}
