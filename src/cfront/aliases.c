/* A forward analysis of which pairs of variables may reach the same memory. It follows pairs, and not the arrays that
 * each may point to, so that two buffers stay apart however often they are swapped. */
#include "cfront/aliases.h"

#include <string.h>

enum { WORD_BITS = 64 };

/* A relation has a row of bits for each symbol. */
typedef struct {
    const scop *scop;
    int count, row_words;
    uint64_t *now, *at_jumps, *at_scop;
    bool jumps_grew;
} survey;

static uint64_t *word_of(const survey *v, uint64_t *relation, int x, int y)
{
    return &relation[((size_t)x * (size_t)v->row_words) + (size_t)(y / WORD_BITS)];
}

static void set_pair(const survey *v, int x, int y, bool holds)
{
    for (int side = 0; side < 2; side++) {
        const int column = side ? x : y;
        uint64_t *word = word_of(v, v->now, side ? y : x, column);
        const uint64_t bit = UINT64_C(1) << (column % WORD_BITS);
        *word = holds ? *word | bit : *word & ~bit;
    }
}

static int64_t words_of(const survey *v)
{
    return (int64_t)v->count * v->row_words;
}

/* Whether that added a pair. */
static bool join(const survey *v, uint64_t *into, const uint64_t *from)
{
    uint64_t added = 0;
    for (int64_t k = 0; k < words_of(v); k++) {
        added |= from[k] & ~into[k];
        into[k] |= from[k];
    }
    return added;
}

static bool may_hold_address(const c_type *type)
{
    for (int k = 0; type->record && k < type->record->count; k++)
        if (may_hold_address(&type->record->members[k].type))
            return true;
    return type->rank || (type->kind == C_TYPE_OTHER && !type->record);
}

/* The variable through which the expression reaches memory, or NULL. */
static const c_symbol *root_of(const c_node *n)
{
    while (n && !n->symbol)
        n = n->count ? n->children[0] : NULL;
    return n ? n->symbol : NULL;
}

/* A member may reach whatever its structure does. */
static bool are_paired(const survey *v, uint64_t *relation, const c_symbol *first, const c_symbol *second)
{
    for (const c_symbol *x = first; x; x = root_of(x->owner))
        for (const c_symbol *y = second; y; y = root_of(y->owner))
            if (*word_of(v, relation, x->number, y->number) >> (y->number % WORD_BITS) & 1)
                return true;
    return false;
}

static void mark_with_pairs(const survey *v, const c_symbol *symbol, bool *marks)
{
    for (int k = 0; symbol && k < v->count; k++)
        marks[k] |= k == symbol->number || are_paired(v, v->now, symbol, v->scop->function->symbols[k]);
}

/* A call may give back any address that it is handed. */
static void mark_sources(const survey *v, const c_node *n, bool is_addressed, bool *marks)
{
    const bool is_number = !is_addressed && !may_hold_address(&n->type);
    if (n->kind == C_NAME && !is_number)
        mark_with_pairs(v, n->symbol, marks);
    if (is_number && (n->kind == C_SUBSCRIPT || n->kind == C_MEMBER || c_is(n, C_UNARY, "*")))
        return;
    for (int k = n->kind == C_CONDITIONAL; k < n->count; k++)
        mark_sources(v, n->children[k], c_is(n, C_UNARY, "&"), marks);
}

static bool sets_address(const c_node *n)
{
    if (n->kind == C_VARIABLE)
        return n->count && may_hold_address(&n->symbol->type);
    return c_is(n, C_BINARY, "=") && may_hold_address(&n->children[0]->type);
}

static bool sets_any_address(const c_node *n)
{
    bool sets = sets_address(n);
    for (int k = 0; !sets && k < n->count; k++)
        sets = sets_any_address(n->children[k]);
    return sets;
}

/* A variable that is set as a whole loses its pairs. A store into memory only adds some, under each of its names. */
static void assign(const survey *v, const c_node *n)
{
    arena scratch = {0};
    bool *sources = ARENA_NEW(&scratch, bool, v->count), *targets = ARENA_NEW(&scratch, bool, v->count);
    const c_symbol *whole = c_node_assigned(n), *holder = root_of(whole ? whole->owner : n->children[0]);
    mark_sources(v, n->children[n->count - 1], false, sources);
    mark_with_pairs(v, holder, targets);
    if (whole && holder)
        targets[holder->number] = false; /* its other members stay as they are */

    for (int x = 0; x < v->count; x++)
        for (int y = 0; targets[x] && y < v->count; y++)
            if (sources[y] && x != y)
                set_pair(v, x, y, true);
    for (int y = 0; whole && y < v->count; y++)
        set_pair(v, whole->number, y, sources[y] && y != whole->number);
    arena_free(&scratch);
}

/* Any jump may lead to any label, and to the start or end of any loop. */
static void meet_jumps(survey *v, const c_node *n)
{
    if (n->kind == C_OTHER || n->kind == C_CONTINUE || n->kind == C_BREAK)
        v->jumps_grew |= join(v, v->at_jumps, v->now);
    if (n->kind == C_OTHER || n->is_loop)
        join(v, v->now, v->at_jumps);
}

static void visit(survey *v, const c_node *n);

/* For a node that may not run. Returns whether it added a pair. */
static bool visit_perhaps(survey *v, const c_node *n)
{
    if (!sets_any_address(n)) {
        visit(v, n);
        return false;
    }
    arena scratch = {0};
    uint64_t *after = v->now, *either = ARENA_COPY(&scratch, after, words_of(v));
    visit(v, n);
    const bool grew = join(v, either, after);
    memcpy(after, either, sizeof *after * (size_t)words_of(v));
    arena_free(&scratch);
    return grew;
}

static void visit(survey *v, const c_node *n)
{
    if (n == v->scop->items[0].written)
        join(v, v->at_scop, v->now);
    const bool runs_all = n->kind == C_BLOCK || n->kind == C_DECLARATIONS || c_is(n, C_BINARY, ",") || sets_address(n);
    meet_jumps(v, n);
    for (bool repeats = true; repeats;) {
        repeats = false;
        for (int k = 0; k < n->count; k++)
            if (runs_all)
                visit(v, n->children[k]);
            else
                repeats |= visit_perhaps(v, n->children[k]) && n->is_loop;
    }
    if (sets_address(n))
        assign(v, n);
    meet_jumps(v, n);
}

c_aliases c_aliases_of(const scop *s)
{
    const int count = s->function->symbol_count;
    bool *is_free = ARENA_NEW(s->arena, bool, count);
    c_aliases found = {.is_free = is_free};
    if (!sets_any_address(s->function->body))
        return found;

    arena scratch = {0};
    survey v = {.scop = s, .count = count, .row_words = (count / WORD_BITS) + 1, .jumps_grew = true};
    v.at_jumps = ARENA_NEW(&scratch, uint64_t, words_of(&v));
    v.at_scop = ARENA_NEW(&scratch, uint64_t, words_of(&v));
    while (v.jumps_grew) {
        v.jumps_grew = false;
        v.now = ARENA_NEW(&scratch, uint64_t, words_of(&v));
        visit(&v, s->function->body);
    }

    bool *is_used = ARENA_NEW(&scratch, bool, count), *is_written = ARENA_NEW(&scratch, bool, count);
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++) {
        is_used[x->variable->symbol->number] |= x->variable->rank > 0;
        is_written[x->variable->symbol->number] |= x->writes;
    }
    for (int x = 0; x < count; x++)
        for (int y = x + 1; is_used[x] && y < count; y++) {
            if (!is_used[y] || c_are_sibling_views(s->variables[x].symbol, s->variables[y].symbol) ||
                !are_paired(&v, v.at_scop, s->variables[x].symbol, s->variables[y].symbol))
                continue;
            is_free[x] |= is_written[x] || is_written[y];
            is_free[y] = true;
            found.first = &s->variables[x];
            found.twin = &s->variables[y];
        }
    arena_free(&scratch);
    return found;
}
