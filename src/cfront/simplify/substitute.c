/* Rewrites the scop's statements without declarations, and with each shorthand, such as `row = A + i*n` or
 * `y = p + r - 1`, replaced by what it stands for. One that gains the same in each pass of a loop, as in `*p++`, stands
 * for its first value plus the passes so far times that gain. */
#include "cfront/read/jumps.h"
#include "cfront/scop/accesses.h"
#include "cfront/simplify/passes.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/views.h"
#include "cfront/simplify/walk.h"

#include <string.h>

typedef struct {
    scop *scop;
    const c_node **meanings; /* of each shorthand, or NULL where that is not known */
    bool *is_running;        /* of each index: its loop is around the place at hand */
    int nodes, unknown_count;
    hbltile_diag *diag;
} substitution;

static const c_node *rewrite(substitution *w, const c_node *n);

static bool is_shorthand(const c_variable *v)
{
    return v->role == C_SHORTHAND || v->is_stepped;
}

static c_variable *shorthand_set_by(const scop *s, const c_node *n)
{
    const c_symbol *symbol = n->kind == C_VARIABLE ? n->symbol : c_node_assigned(n);
    return symbol && is_shorthand(&s->variables[symbol->number]) ? &s->variables[symbol->number] : NULL;
}

static void forget_those_set_in(substitution *w, const c_node *n)
{
    if (shorthand_set_by(w->scop, n))
        w->meanings[shorthand_set_by(w->scop, n)->symbol->number] = NULL;
    for (int k = 0; k < n->count; k++)
        forget_those_set_in(w, n->children[k]);
}

static const c_node **saved_meanings(const substitution *w)
{
    return ARENA_COPY(w->scop->arena, w->meanings, w->scop->most_symbols);
}

/* An integer can still be data, and the subscripts that have it indirect. */
static const c_node *give_up(substitution *w, const c_node *at, const c_variable *v, const char *reason)
{
    scop_take_as_data(w->scop, v);
    return C_REFUSE(w->diag, at, "'%s' decides a subscript or a limit, but %s", v->symbol->spelling, reason);
}

static void note_reads(scop *s, c_reliance note, const c_node *n, bool is_read)
{
    if (n->kind == C_NAME && scop_variable(s, n)->role == C_DATA && (is_read || !n->type.rank)) {
        note.data = scop_variable(s, n);
        for (int k = 0; k < s->reliance_count; k++)
            if (s->reliances[k].shorthand == note.shorthand && s->reliances[k].data == note.data)
                return;
        *ARENA_PUSH(s->arena, s->reliances, s->reliance_count) = note;
    }
    if (c_is(n, C_UNARY, "&") && n->children[0]->kind == C_SUBSCRIPT)
        n = n->children[0];
    else
        is_read |= !n->type.rank && (n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*"));
    for (int k = 0; k < n->count; k++)
        note_reads(s, note, n->children[k], is_read);
}

/* The next loop with that index would take it for its own. */
static bool has_idle_index(const substitution *w, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (has_idle_index(w, n->children[k]))
            return true;
    return n->kind == C_NAME && scop_variable(w->scop, n)->role == C_ITERATOR && !w->is_running[n->symbol->number];
}

static void set_meaning(substitution *w, const c_node *at, const c_variable *v, const c_node *meaning)
{
    meaning = meaning && has_idle_index(w, meaning) ? NULL : meaning;
    if (meaning)
        note_reads(w->scop, (c_reliance){at, v, NULL}, meaning, false);
    w->meanings[v->symbol->number] = meaning;
}

static const c_node *define(substitution *w, const c_node *n, const c_variable *v)
{
    arena *a = w->scop->arena;
    const c_symbol *symbol = v->symbol;
    if (!n->count) {
        w->meanings[symbol->number] = NULL;
        return c_node_block(a, n);
    }
    if (!symbol->is_automatic && !(v->is_inner && symbol->owner))
        return give_up(w, n, v, "the loops change it, and it is not a local variable");
    const c_node *value = c_node_stored(a, n);
    if (c_node_has_assignment(value))
        return give_up(w, n, v, "it is not set in a statement of its own");
    if (!(value = rewrite(w, value)))
        return NULL;

    c_node *cast = c_node_make(a, value, C_CAST, "", value, NULL, NULL);
    cast->type = symbol->type;
    cast->is_unsigned = symbol->type.is_unsigned && symbol->type.bytes >= 4 && !symbol->type.rank;
    set_meaning(w, n, v, cast);
    return c_node_block(a, n);
}

static const c_node *meaning_of(substitution *w, const c_node *name)
{
    const c_node *meaning = w->meanings[name->symbol->number];
    if (!meaning)
        return give_up(w, name, scop_variable(w->scop, name), "it does not gain the same in every pass");
    w->nodes += c_node_size(meaning);
    if (w->nodes > C_MAX_NODES)
        return C_REFUSE(w->diag, name, "written out, the subscripts are too long");
    c_node *here = ARENA_COPY(w->scop->arena, meaning, 1);
    here->is_unsigned |= name->is_unsigned;
    return here;
}

static const c_node *declare(substitution *w, const c_node *n)
{
    arena *a = w->scop->arena;
    if (!n->symbol->is_automatic && scop_variable(w->scop, n)->is_inner)
        return C_REFUSE(w->diag, n, "declare the static variable '%s' outside the loops", n->symbol->spelling);
    for (int axis = 0; axis < n->symbol->type.rank; axis++) /* a shorthand in an extent must be known here too */
        if (n->symbol->extents[axis] && !rewrite(w, n->symbol->extents[axis]))
            return NULL;
    if (!n->count || !n->symbol->is_automatic)
        return c_node_block(a, n);
    const c_node *initial = rewrite(w, n->children[0]);
    return initial ? c_node_assignment(a, c_node_name(a, n, n->symbol), initial) : NULL;
}

static const c_node *rewrite_statement(substitution *w, const c_node *n)
{
    const c_variable *v = shorthand_set_by(w->scop, n);
    return v ? define(w, n, v) : rewrite(w, n);
}

/* After it, an integer that the branches leave differently means `test ? one : other`. */
static const c_node *rewrite_if(substitution *w, const c_node *n)
{
    scop *s = w->scop;
    const c_node *test = rewrite(w, n->children[0]), **before = saved_meanings(w);
    const c_node *then = test ? rewrite_statement(w, n->children[1]) : NULL, **after_then = w->meanings;
    w->meanings = before;
    const c_node *otherwise = then && n->count > 2 ? rewrite_statement(w, n->children[2]) : NULL;
    if (!then || (n->count > 2 && !otherwise))
        return NULL;

    for (int k = 0; k < s->function->symbol_count; k++) {
        const c_node *one = after_then[k], *other = w->meanings[k];
        if (one == other)
            continue;
        const bool joins = one && other && !one->type.rank && !c_node_has_assignment(test);
        set_meaning(w, n, &s->variables[k],
                    joins ? c_node_make(s->arena, one, C_CONDITIONAL, "", test, one, other) : NULL);
    }
    const c_node *made = c_without_spare_blocks(s->arena, c_node_make(s->arena, n, C_IF, "", test, then, otherwise));
    bool is_idle = !c_node_has_assignment(test);
    for (int k = 1; k < made->count; k++)
        is_idle = is_idle && made->children[k]->kind == C_BLOCK && !made->children[k]->count;
    return is_idle ? made->children[1] : made;
}

static bool is_invariant(const c_node *n, const c_symbol *index, const c_node *const *unknowns, int count)
{
    for (int k = 0; k < n->count; k++)
        if (!is_invariant(n->children[k], index, unknowns, count))
            return false;
    for (int k = 0; n->kind == C_OTHER && k < count; k++)
        if (unknowns[k] && c_node_equal(unknowns[k], n))
            return false;
    return n->symbol != index;
}

static bool steps(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (steps(n->children[k], symbol))
            return true;
    return c_node_assigned(n) == symbol && n->kind != C_VARIABLE &&
           (!c_is(n, C_BINARY, "=") || c_node_mentions(n->children[1], symbol));
}

/* For each shorthand, what every pass adds to it, or NULL. A trial pass finds that, from values that are unknown. */
static const c_node **gains_of(substitution *w, const c_node *loop)
{
    scop *s = w->scop;
    const int count = s->function->symbol_count;
    const c_node **before = w->meanings, **unknowns = ARENA_NEW(s->arena, const c_node *, s->most_symbols);
    const c_node **gains = ARENA_NEW(s->arena, const c_node *, s->most_symbols), *body = loop->children[3];
    w->meanings = saved_meanings(w);
    forget_those_set_in(w, body);
    bool any = false;
    for (int k = 0; k < count; k++) {
        if (!before[k] || w->meanings[k] || !steps(body, s->variables[k].symbol))
            continue;
        const char *text = arena_format(s->arena, "unknown %d", w->unknown_count++);
        w->meanings[k] = unknowns[k] = c_node_make(s->arena, before[k], C_OTHER, text, NULL, NULL, NULL);
        any = true;
    }

    const int assumptions = s->assumption_count;
    const bool is_read = !any || rewrite_statement(w, body);
    s->assumption_count = assumptions;
    for (int k = 0; is_read && k < count; k++) {
        const c_sum sum = unknowns[k] && w->meanings[k] ? c_as_sum(s->arena, w->meanings[k]) : (c_sum){0};
        if (sum.root && c_node_equal(sum.root, unknowns[k]) &&
            is_invariant(sum.offset, c_node_iterator(loop), unknowns, count))
            gains[k] = sum.offset;
    }
    w->meanings = before;
    return is_read ? gains : NULL;
}

static void advance(substitution *w, const c_node *loop, const c_node *const *first, const c_node *const *gains,
                    const c_node *passes)
{
    scop *s = w->scop;
    forget_those_set_in(w, loop->children[3]);
    for (int k = 0; passes && k < s->function->symbol_count; k++)
        if (gains[k])
            set_meaning(w, loop, &s->variables[k],
                        c_moved_by(s->arena, first[k], c_node_long(s->arena, "*", passes, gains[k])));
}

static const c_node *rewrite_loop(substitution *w, const c_node *n)
{
    scop *s = w->scop;
    arena *a = s->arena;
    c_node *made = c_node_copy(a, n);
    if (!(made->children[0] = rewrite(w, n->children[0])))
        return NULL;
    bool *is_running = &w->is_running[c_node_iterator(n)->number];
    *is_running = true;
    const c_node **first = saved_meanings(w), **gains = gains_of(w, n);
    forget_those_set_in(w, n);
    if (!gains || !(made->children[2] = rewrite(w, n->children[2])))
        return NULL;

    bool has_gains = false;
    for (int k = 0; k < s->function->symbol_count; k++)
        has_gains |= gains[k] != NULL;
    advance(w, n, first, gains, has_gains ? c_passes_so_far(s, made) : NULL);
    if (!(made->children[1] = rewrite(w, n->children[1])) ||
        !(made->children[3] = rewrite_statement(w, n->children[3])))
        return NULL;
    *is_running = false;
    advance(w, n, first, gains, has_gains && !c_may_break(n->children[3]) ? c_pass_count(s, made) : NULL);

    const c_node *index = made->children[0]->children[0];
    if (n->is_postfix)
        made->children[1] =
            c_node_test(a, "||", c_node_test(a, "==", index, c_node_number(a, index, 0)), made->children[1]);
    made->is_postfix = false;
    return made;
}

/* Two addresses in one array compare, and differ, as their offsets do. */
static const c_node *between_pointers(arena *a, const c_node *n)
{
    const c_sum left = c_as_sum(a, n->children[0]), right = c_as_sum(a, n->children[1]);
    if (!c_node_equal(left.root, right.root))
        return n;
    return c_node_compares(n) ? c_node_test(a, n->text, left.offset, right.offset)
                              : c_node_long(a, "-", left.offset, right.offset);
}

/* `p->x` for a shorthand p, as `(*p).x`; else NULL. */
static const c_node *through_shorthand(const scop *s, const c_node *n)
{
    const c_node *owner = n->kind == C_NAME && n->symbol->field ? n->symbol->owner : NULL, *whole = NULL;
    if (owner && is_shorthand(scop_variable(s, owner))) {
        c_node *pointed = c_node_make(s->arena, n, C_UNARY, "*", owner, NULL, NULL);
        pointed->type = c_type_of_element(&owner->type);
        whole = pointed;
    } else if (owner && !owner->type.rank) {
        whole = through_shorthand(s, owner);
    }
    if (!whole)
        return NULL;
    c_node *member = c_node_make(s->arena, n, C_MEMBER, n->symbol->field->name, whole, NULL, NULL);
    member->field = n->symbol->field;
    return member;
}

static const c_node *rewrite_name(substitution *w, const c_node *n)
{
    const c_variable *v = scop_variable(w->scop, n);
    if (is_shorthand(v) && !(n->is_at_entry && v->is_stepped))
        return n->is_at_entry ? give_up(w, n, v, "its first value is unknown") : meaning_of(w, n);
    const c_node *member = through_shorthand(w->scop, n);
    if (member)
        return rewrite(w, member);

    for (const c_node *owner = n->symbol->owner; owner; owner = owner->symbol->owner) {
        const c_variable *whole = scop_variable(w->scop, owner);
        if (whole->is_written || whole->is_stepped || (whole->is_inner && !v->is_inner))
            return C_REFUSE(w->diag, n, "'%s' is a member of '%s', which the loops declare or change",
                            n->symbol->spelling, owner->symbol->spelling);
    }
    return n;
}

static const c_node *rewrite(substitution *w, const c_node *n)
{
    scop *s = w->scop;
    if (++w->nodes > C_MAX_NODES)
        return C_REFUSE(w->diag, n, "written out, the loops are too long");
    if (n->kind == C_VARIABLE)
        return declare(w, n);
    if (n->kind == C_NAME)
        return rewrite_name(w, n);
    if (n->kind == C_FOR || n->kind == C_IF)
        return (n->kind == C_FOR ? rewrite_loop : rewrite_if)(w, n);
    if (n->kind != C_UNREACHED && !c_is_supported(s->arena, n, w->diag))
        return NULL;
    if (shorthand_set_by(s, n))
        return give_up(w, n, shorthand_set_by(s, n), "it is not set in a statement of its own");

    for (int k = 0; n->kind != C_BLOCK && k < n->count; k++)
        if (n->children[k]->kind == C_BLOCK || n->children[k]->kind == C_IF)
            return C_REFUSE(w->diag, n, "a statement inside an expression is not supported");
    c_node *copy = c_node_copy(s->arena, n);
    for (int k = 0; k < n->count; k++)
        if (!(copy->children[k] = (n->kind == C_BLOCK ? rewrite_statement : rewrite)(w, n->children[k])))
            return NULL;
    if (n->kind == C_MEMBER && n->type.kind != C_TYPE_OTHER)
        return c_member_as_element(s, copy, w->diag);
    const bool relates = c_node_compares(n) || c_is(n, C_BINARY, "-");
    return relates && copy->children[0]->type.rank && copy->children[1]->type.rank ? between_pointers(s->arena, copy)
                                                                                   : copy;
}

static bool add_last_values(substitution *w, c_item *item)
{
    scop *s = w->scop;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        const bool is_read_again = v->is_stepped && (s->repeats || s->function->has_goto);
        if (!is_shorthand(v) || v->is_inner || !(v->is_needed || is_read_again) || !c_node_sets(item->node, v->symbol))
            continue;
        const c_node *value = w->meanings[v->symbol->number];
        if (!value)
            return give_up(w, item->written, v, "it may be used after the loops, with a value that has no closed form");

        const c_node *array = v->symbol->type.rank ? c_array_of(value) : NULL;
        if (v->symbol->type.rank && (!array || scop_variable(s, array)->is_inner))
            return give_up(w, item->written, v, "it may be used after the loops");
        if (array) { /* the pointer hands it on */
            scop_variable(s, array)->is_live = true;
            scop_variable(s, array)->is_private = false;
        }
        *ARENA_PUSH(s->arena, item->last_values, item->last_value_count) =
            c_node_assignment(s->arena, c_node_name(s->arena, item->written, v->symbol), value);
    }
    return true;
}

bool scop_substitute(scop *s, hbltile_diag *diag)
{
    substitution w = {
        s,   ARENA_NEW(s->arena, const c_node *, s->most_symbols), ARENA_NEW(s->arena, bool, s->most_symbols), 0, 0,
        diag};
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        /* The other items might run as they are written, and move it first. */
        if (v->is_stepped && s->item_count > 1)
            return C_UNSUPPORTED(diag, s->items[0].written, "'%s' is stepped on from one loop to the next",
                                 v->symbol->spelling);
        if (v->is_stepped)
            w.meanings[v->symbol->number] = c_node_name(s->arena, s->items[0].written, v->symbol);
    }

    for (c_item *item = s->items; item < s->items + s->item_count; item++) {
        const c_node *made = rewrite_statement(&w, item->node);
        if (!made || !add_last_values(&w, item))
            return false;
        forget_those_set_in(&w, item->node);
        item->node = c_without_spare_blocks(s->arena, made);
    }
    return true;
}
