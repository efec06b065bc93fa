/* What each variable is to the scop. */
#include "cfront/scop/guess.h"
#include "cfront/simplify/walk.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_SIZE = 100 };

typedef struct {
    bool is_used, is_iterator, is_tested;
    bool takes_data;   /* it is assigned more than arithmetic on integers */
    bool shapes_loops; /* a subscript, a limit or a condition on those depends on it */
} usage;

typedef struct {
    scop *scop;
    usage *usages;
    bool grew;
    const bindings *given;
    c_guess *guesses;
} survey;

static void survey_inside(survey *v, const c_node *n, bool shapes)
{
    if (n->symbol) {
        usage *u = &v->usages[n->symbol->number];
        const bool first = !u->is_used;
        v->grew |= shapes && !u->shapes_loops;
        u->is_used = true;
        u->shapes_loops |= shapes;
        if (n->symbol->owner)
            survey_inside(v, n->symbol->owner, false);
        /* Each member of a local structure is a local variable. */
        if (n->symbol->owner && !n->symbol->owner->type.rank && n->symbol->field->offset >= 0 &&
            scop_variable(v->scop, n->symbol->owner)->is_inner) {
            c_variable *member = scop_variable(v->scop, n);
            member->is_inner = member->is_private = true;
            member->is_live = member->is_needed = false;
        }
        for (int axis = 0; first && axis < n->symbol->type.rank; axis++)
            if (n->symbol->extents[axis] && (axis || !n->symbol->type.is_pointer))
                survey_inside(v, n->symbol->extents[axis], true);
    }
    const c_symbol *assigned = c_node_assigned(n);
    if (assigned) {
        v->scop->variables[assigned->number].is_written = true;
        v->usages[assigned->number].takes_data |= !c_node_has_only_integers(n->children[n->count - 1]);
    }
    if (c_node_iterator(n))
        v->usages[c_node_iterator(n)->number].is_iterator = true;
    const bool passes_on =
        shapes || (assigned && (assigned->type.is_pointer || v->usages[assigned->number].shapes_loops));
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        const bool decides = (n->kind == C_IF || n->kind == C_CONDITIONAL) && k == 0 && c_node_has_only_integers(child);
        for (int other = 0; decides && other < v->scop->function->symbol_count; other++)
            v->usages[other].is_tested |=
                v->scop->variables[other].varies_around && c_node_mentions(child, v->scop->variables[other].symbol);
        const bool is_offset = (n->kind == C_SUBSCRIPT || n->type.rank) && !child->type.rank;
        survey_inside(v, child, passes_on || decides || is_offset || (n->kind == C_FOR && k < 3));
    }
}

static bool is_taken(const scop *s, const char *name)
{
    return scop_variable_named(s, name) || strcmp(name, "inf") == 0;
}

/* What is declared outside chooses first, so that it keeps its name. */
static void name_variables(scop *s)
{
    for (int round = 0; round < 2; round++)
        for (c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
            if (v->role == C_UNUSED || v->name || (round == 0 && (v->is_inner || v->symbol->owner)))
                continue;
            const char *plain = v->symbol->name, *name = plain;
            for (int k = 2; is_taken(s, name); k++)
                name = arena_format(s->arena, "%s_%d", plain, k);
            v->name = name;
        }
}

static bool fits(const c_type *type, int64_t number)
{
    const int bits = (8 * type->bytes) - !type->is_unsigned;
    return (number >= 0 || !type->is_unsigned) && (bits >= 63 || (number < 0 ? ~number : number) >> bits == 0);
}

/* Whether the variable's first mention under the node sets it anew, reads it, or is not there. */
typedef enum { UNMENTIONED, SET_FIRST, READ_FIRST } first_use;

static first_use first_use_of(const c_node *n, const c_symbol *symbol)
{
    const bool sets = c_is(n, C_BINARY, "=") && c_node_assigned(n) == symbol;
    for (int k = sets; k < n->count; k++) {
        const first_use own = first_use_of(n->children[k], symbol);
        if (own != UNMENTIONED)
            return own;
    }
    if (sets || (n->kind == C_VARIABLE && n->symbol == symbol))
        return SET_FIRST;
    return n->symbol && !n->count && c_mention_count(n, symbol) ? READ_FIRST : UNMENTIONED;
}

static bool is_read_first(const scop *s, const c_symbol *symbol)
{
    first_use use = UNMENTIONED;
    for (int k = 0; use == UNMENTIONED && k < s->item_count; k++)
        use = first_use_of(s->items[k].node, symbol);
    return use == READ_FIRST;
}

/* For an integer that the scop takes as it finds it. */
static bool assign_size(const survey *v, c_variable *x, hbltile_diag *diag)
{
    const c_guess *guess = &v->guesses[x->symbol->number];
    const bool shapes_loops = v->usages[x->symbol->number].shapes_loops, is_held = fits(&x->symbol->type, guess->value);
    x->size = guess->is_known ? guess->value : DEFAULT_SIZE;
    x->role = shapes_loops || (guess->is_known && is_held) ? C_SIZE : C_DATA;
    if (shapes_loops && !guess->is_known && !v->given->default_extent)
        c_ask_for(v->scop, v->guesses, x->symbol);
    return !shapes_loops || is_held ||
           DIAG_FAIL(diag, HBLTILE_INVALID, v->scop->items[0].written->at,
                     "'%s' is of type %s, which cannot hold %" PRId64, x->symbol->spelling, x->symbol->type.element,
                     x->size);
}

static bool assign_role(const survey *v, c_variable *x, hbltile_diag *diag)
{
    const scop *s = v->scop;
    const int number = x->symbol->number;
    const usage *u = &v->usages[number];
    const c_type *type = &x->symbol->type;
    const bool is_integer = type->kind == C_TYPE_INTEGER && !type->rank && !s->is_data[number];
    if (u->is_iterator && is_integer) {
        x->role = C_ITERATOR;
        return true;
    }

    const bool is_index = is_integer && x->is_private && (u->shapes_loops || !u->takes_data);
    if (x->is_written && (type->is_pointer || is_index) && (x->is_inner || !is_read_first(s, x->symbol))) {
        x->role = C_SHORTHAND;
        return true;
    }
    const bool has_start = v->guesses[number].is_known || number < s->function->parameter_count;
    x->is_stepped =
        x->is_written && (type->is_pointer || (is_index && u->shapes_loops && has_start && !x->varies_around));
    x->is_written &= !x->is_stepped;
    /* The next run of a scop that repeats may read what this one leaves. */
    x->is_live |= (s->repeats || s->function->has_goto) && !x->is_inner;
    x->role = C_DATA;
    /* What a loop around it sets is a size if it has a value. Its other values get size-generic kernels, but those
     * would not follow it into other branches. */
    const bool is_open = x->varies_around && !(u->shapes_loops && (!u->is_tested || v->guesses[number].is_given) &&
                                               v->guesses[number].is_known && fits(type, v->guesses[number].value));
    return x->is_written || !is_integer || is_open || x->is_inner || assign_size(v, x, diag);
}

bool scop_assign_roles(scop *s, const bindings *given, hbltile_diag *diag)
{
    const int count = s->function->symbol_count;
    survey v = {s, ARENA_NEW(s->arena, usage, count), true, given, c_guesses_of(s, given)};
    while (v.grew) {
        v.grew = false;
        for (int k = 0; k < s->item_count; k++)
            survey_inside(&v, s->items[k].node, false);
    }
    for (int k = 0; k < count; k++)
        if (v.usages[k].is_used && !assign_role(&v, &s->variables[k], diag))
            return false;
    name_variables(s);
    return true;
}
