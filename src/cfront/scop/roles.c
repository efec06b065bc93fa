/* What each variable is to the scop. */
#include "base/integer.h"
#include "cfront/scop/scop.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_HINT_DEPTH = 16 };

typedef struct {
    bool is_used, is_iterator;
    bool shapes_loops; /* a subscript, a limit or a condition on those depends on it */
} usage;

typedef struct {
    scop *scop;
    usage *usages;
    bool grew;
    const bindings *given;
} survey;

static void survey_inside(survey *v, const c_node *n, bool shapes, bool is_inner)
{
    if (n->symbol) {
        usage *u = &v->usages[n->symbol->number];
        const bool first = !u->is_used;
        v->grew |= shapes && !u->shapes_loops;
        u->is_used = true;
        u->shapes_loops |= shapes;
        scop_variable(v->scop, n)->is_inner |= n->kind == C_VARIABLE && is_inner;
        if (n->symbol->owner)
            survey_inside(v, n->symbol->owner, false, is_inner);
        for (int axis = 0; first && axis < n->symbol->type.rank; axis++)
            if (n->symbol->extents[axis] && (axis || !n->symbol->type.is_pointer))
                survey_inside(v, n->symbol->extents[axis], true, is_inner);
    }
    const c_symbol *assigned = c_node_assigned(n);
    if (assigned)
        v->scop->variables[assigned->number].is_written = true;
    if (c_node_iterator(n))
        v->usages[c_node_iterator(n)->number].is_iterator = true;
    const bool passes_on =
        shapes || (assigned && (assigned->type.is_pointer || v->usages[assigned->number].shapes_loops));
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        const bool decides = (n->kind == C_IF || n->kind == C_CONDITIONAL) && k == 0 && c_node_has_only_integers(child);
        const bool is_offset = (n->kind == C_SUBSCRIPT || n->type.rank) && !child->type.rank;
        survey_inside(v, child, passes_on || decides || is_offset || (n->kind == C_FOR && k < 3),
                      is_inner || n->kind != C_DECLARATIONS);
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

static bool size_of_symbol(const survey *v, const c_symbol *symbol, int depth, int64_t *size);

/* Only a guess need be made here, since the code that replaces the loops checks it. */
static bool evaluate(const survey *v, const c_node *n, int depth, int64_t *number)
{
    int64_t left, right;
    if (n->kind == C_NUMBER && n->type.kind == C_TYPE_INTEGER) {
        *number = n->integer;
        return true;
    }
    if (n->kind == C_NAME)
        return size_of_symbol(v, n->symbol, depth + 1, number);
    if (n->kind == C_CAST)
        return evaluate(v, n->children[0], depth, number);
    if (n->kind != C_BINARY || n->text[1] || !evaluate(v, n->children[0], depth, &left) ||
        !evaluate(v, n->children[1], depth, &right) || abs64(left) > INT32_MAX || abs64(right) > INT32_MAX)
        return false;
    const char sign = *n->text;
    *number = sign == '+' ? left + right : sign == '-' ? left - right : sign == '*' ? left * right : 0;
    if (sign == '/' && right)
        *number = left / right;
    return strchr("+-*", sign) || (sign == '/' && right);
}

static bool size_of_symbol(const survey *v, const c_symbol *symbol, int depth, int64_t *size)
{
    if (symbol->type.kind != C_TYPE_INTEGER || symbol->type.rank || depth > MAX_HINT_DEPTH)
        return false;
    for (const size_binding *b = v->given->sizes; b < v->given->sizes + v->given->size_count; b++)
        if (b->integral && strcmp(b->name, symbol->name) == 0) {
            *size = b->integer;
            return true;
        }
    if (symbol->has_hint && fabs(symbol->hint) < 0x1p53) {
        *size = (int64_t)symbol->hint;
        return true;
    }
    const c_node *declared = symbol->declaration;
    return declared && declared->count && evaluate(v, declared->children[0], depth, size);
}

static bool fits(const c_type *type, int64_t number)
{
    const int bits = (8 * type->bytes) - !type->is_unsigned;
    return (number >= 0 || !type->is_unsigned) && (bits >= 63 || (number < 0 ? ~number : number) >> bits == 0);
}

static bool assign_role(const survey *v, c_variable *x, hbltile_diag *diag)
{
    const usage *u = &v->usages[x->symbol->number];
    const c_type *type = &x->symbol->type;
    const bool is_integer = type->kind == C_TYPE_INTEGER && !type->rank;
    const c_node *first = v->scop->items[0].written;
    /* The next run of a scop that repeats may read what this one leaves. */
    x->is_live |= (v->scop->repeats || v->scop->function->has_goto) && !x->is_inner && !u->is_iterator &&
                  !(is_integer && u->shapes_loops);
    if (u->is_iterator) {
        x->role = C_ITERATOR;
    } else if (x->is_written && (type->is_pointer || (is_integer && u->shapes_loops && !x->is_live))) {
        x->role = C_SHORTHAND;
    } else if (x->is_written || !is_integer || x->varies_around) {
        x->role = C_DATA;
    } else if (size_of_symbol(v, x->symbol, 0, &x->size)) {
        x->role = fits(type, x->size) ? C_SIZE : C_DATA;
        if (x->role == C_DATA && u->shapes_loops)
            return DIAG_FAIL(diag, HBLTILE_INVALID, first->at, "'%s' is of type %s, which cannot hold %" PRId64,
                             x->symbol->spelling, type->element, x->size);
    } else if (u->shapes_loops && !v->given->default_extent) {
        return DIAG_FAIL(diag, HBLTILE_INVALID, first->at,
                         "these loops depend on '%s': give the value to analyse and tune for, as in %s=1000",
                         x->symbol->spelling, x->symbol->name);
    } else {
        x->role = u->shapes_loops ? C_SIZE : C_DATA;
        x->size = 100;
    }
    return true;
}

bool scop_assign_roles(scop *s, const bindings *given, hbltile_diag *diag)
{
    const int count = s->function->symbol_count;
    survey v = {s, ARENA_NEW(s->arena, usage, count), true, given};
    while (v.grew) {
        v.grew = false;
        for (int k = 0; k < s->item_count; k++)
            survey_inside(&v, s->items[k].written, false, false);
    }
    for (int k = 0; k < count; k++)
        if (v.usages[k].is_used && !assign_role(&v, &s->variables[k], diag))
            return false;
    s->variables[s->function->spare->number] =
        (c_variable){.symbol = s->function->spare, .role = C_ITERATOR, .is_private = true, .is_inner = true};
    name_variables(s);
    return true;
}
