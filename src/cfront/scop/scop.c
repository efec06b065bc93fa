#include "cfront/scop/scop.h"

#include "base/text.h"
#include "cfront/scop/strides.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/views.h"

#include <string.h>

enum { MAX_TRIES = 64 };

static void start_reading(scop *s, const c_node *const *items, int count)
{
    s->item_count = count;
    s->items = ARENA_NEW(s->arena, c_item, count);
    for (int k = 0; k < count; k++)
        s->items[k].written = items[k];

    const c_function *written = s->function;
    c_function *own = ARENA_COPY(s->arena, written, 1);
    s->function = own;
    s->most_symbols = written->symbol_count + C_MAX_ADDED_SYMBOLS;
    s->variables = ARENA_NEW(s->arena, c_variable, s->most_symbols);
    s->is_data = ARENA_NEW(s->arena, bool, s->most_symbols);
    own->symbols = NULL;
    own->symbol_count = 0;
    for (int k = 0; k < written->symbol_count; k++)
        s->variables[k].symbol = *ARENA_PUSH(s->arena, own->symbols, own->symbol_count) = written->symbols[k];
}

/* A meaning that was put in the place of its shorthand must not have changed on the way there. */
static bool check_reliances(scop *s, hbltile_diag *diag)
{
    bool hold = true;
    for (const c_reliance *r = s->reliances; r != s->reliances + s->reliance_count; r++) {
        if (!r->data->is_written)
            continue;
        scop_take_as_data(s, r->shorthand);
        hold = C_UNSUPPORTED(diag, r->at,
                             "'%s' decides a subscript or a limit, but depends on '%s', which the loops change",
                             r->shorthand->symbol->spelling, r->data->symbol->spelling);
    }
    for (const c_variable *v = s->variables; hold && v < s->variables + s->function->symbol_count; v++)
        if (v->role == C_SIZE && v->symbol->owner && scop_variable(s, v->symbol->owner)->is_written)
            hold = C_UNSUPPORTED(diag, s->items[0].written, "these loops change '%s', which holds their limits",
                                 v->symbol->owner->symbol->spelling);
    return hold;
}

/* For values that may not suffice, or that change from run to run. The loops inside are then taken without them. */
static bool suggest_sizes(scop *s, const c_missing *wanted, hbltile_diag *diag)
{
    c_missing_refuse(s->arena, wanted, diag);
    diag->status = HBLTILE_UNSUPPORTED;
    s->missing.count = 0;
    return false;
}

/* The limits that a loop around the scop sets, and that have no value. */
static void find_varying_limits(const scop *s, const c_node *n, bool is_limit, c_missing *found)
{
    const c_variable *v = n->kind == C_NAME && is_limit ? scop_variable(s, n) : NULL;
    if (v && v->varies_around && v->role == C_DATA && !v->is_written && c_node_has_only_integers(n))
        c_missing_add(s->arena, found, s->items[0].written->at, v->symbol);
    for (int k = 0; n->kind != C_SUBSCRIPT && k < n->count; k++)
        find_varying_limits(s, n->children[k], is_limit || (n->kind == C_FOR && k < 3), found);
}

static bool try_reading(scop *s, const bindings *given, hbltile_diag *diag)
{
    if (!scop_assign_roles(s, given, diag) || !scop_substitute(s, diag)) {
        s->missing.count = 0; /* their values would not help */
        return false;
    }
    scop_settle_branches(s, given);
    if (s->missing.count) {
        bool is_doubtful = false;
        for (int k = 0; k < s->item_count; k++)
            is_doubtful |= c_has_mark(s->items[k].node);
        return is_doubtful ? suggest_sizes(s, &s->missing, diag) : c_missing_refuse(s->arena, &s->missing, diag);
    }
    scop_split_branches(s);
    for (c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        for (int k = 0; v->role == C_SIZE && k < s->item_count; k++)
            v->is_relied_on |= c_node_mentions(s->items[k].node, v->symbol);
    if (!scop_collect(s, diag)) {
        c_missing limits = {.count = 0};
        for (int k = 0; k < s->item_count; k++)
            find_varying_limits(s, s->items[k].node, false, &limits);
        return limits.count && suggest_sizes(s, &limits, diag);
    }
    c_find_dead_views(s);
    return check_reliances(s, diag);
}

static bool is_apart(const scop *s, const c_access *x)
{
    const c_statement *st = &s->statements[x->statement];
    const c_access *own = st->target ? scop_access(s, st, st->target, true) : NULL;
    if (x->writes || !x->is_certain || !x->subscripts || !own || own->variable != x->variable ||
        c_meeting_of(x, own) == C_SAME_IN_A_PASS || x->variable->symbol->type.has_row_pointers)
        return false;

    isl_set *read = isl_map_range(isl_map_copy(x->map));
    bool is = true;
    for (const c_access *y = s->accesses; is && y != s->accesses + s->access_count; y++) {
        if (!y->writes || c_meeting_of(x, y) == C_NEVER_MEET)
            continue;
        isl_set *written = isl_map_range(isl_map_copy(y->map));
        is = isl_set_is_disjoint(read, written) == isl_bool_true;
        isl_set_free(written);
    }
    isl_set_free(read);
    return is;
}

bool scop_read(scop *s, const c_node *const *items, int count, const bindings *given, hbltile_diag *diag)
{
    start_reading(s, items, count);
    scop_find_liveness(s);
    if (!scop_simplify_statements(s, diag))
        return false;
    scop_name_elements(s);

    const scop start = *s;
    const int symbol_count = s->function->symbol_count;
    const c_variable *variables = ARENA_COPY(s->arena, s->variables, symbol_count);
    const c_item *simplified = ARENA_COPY(s->arena, s->items, count);
    for (int tries = 1; !try_reading(s, given, diag); tries++) {
        if (!s->has_more_data || tries == MAX_TRIES)
            return false;
        scop_release(s);
        *s = start;
        ((c_function *)s->function)->symbol_count = symbol_count;
        memcpy(s->variables, variables, sizeof *variables * (size_t)symbol_count);
        memcpy(s->items, simplified, sizeof *simplified * (size_t)count);
    }

    if (s->symbols ? !scop_lay_out_symbolically(s) : !scop_lay_out(s, diag))
        return false;
    for (int k = 0; k < s->statement_count; k++)
        scop_recognise(s, &s->statements[k]);
    for (c_access *x = s->accesses; !s->symbols && x != s->accesses + s->access_count; x++)
        x->is_apart = is_apart(s, x);
    return true;
}

c_variable *scop_add_variable(scop *s, const c_symbol *like)
{
    if (s->function->symbol_count == s->most_symbols)
        return NULL;
    const c_symbol *symbol = c_function_add_symbol(s->arena, (c_function *)s->function, like);
    c_variable *v = &s->variables[symbol->number];
    *v = (c_variable){.symbol = symbol, .is_live = !symbol->is_automatic, .is_needed = !symbol->is_automatic};
    v->is_private = v->is_inner = symbol->is_automatic;
    return v;
}

const c_node *scop_add_local(scop *s, const c_node *at, const char *name, const c_type *type, c_role role)
{
    c_variable *v = scop_add_variable(s, &(c_symbol){name, .type = *type, .is_automatic = true});
    if (v && role != C_UNUSED) {
        v->role = role;
        v->name = c_fresh_name(s, v->symbol->name);
    }
    return v ? c_node_name(s->arena, at, v->symbol) : NULL;
}

void scop_assume(scop *s, const c_node *test, bool holds)
{
    *ARENA_PUSH(s->arena, s->assumptions, s->assumption_count) = (c_assumption){test, holds};
}

bool scop_take_as_data(scop *s, const c_variable *v)
{
    if (v->symbol->type.rank)
        return false;
    s->has_more_data |= !s->is_data[v->symbol->number];
    return s->is_data[v->symbol->number] = true;
}

void c_missing_add(arena *a, c_missing *missing, position at, const c_symbol *symbol)
{
    for (int k = 0; k < missing->count; k++)
        if (strcmp(missing->symbols[k]->name, symbol->name) == 0)
            return;
    missing->at = missing->count ? missing->at : at;
    *ARENA_PUSH(a, missing->symbols, missing->count) = symbol;
}

bool c_missing_refuse(arena *a, const c_missing *missing, hbltile_diag *diag)
{
    text names = {.arena = a}, example = names;
    for (int k = 0; k < missing->count; k++) {
        const c_symbol *symbol = missing->symbols[k];
        text_add(&names, "%s'%s'", !k ? "" : k + 1 < missing->count ? ", " : " and ", symbol->spelling);
        text_add(&example, " %s=%d", symbol->name, symbol->type.kind == C_TYPE_REAL ? 1 : 1000);
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, missing->at,
                     "these loops depend on %.450s: give the value%s to analyse and tune for, as in%s",
                     text_string(&names), missing->count > 1 ? "s" : "", text_string(&example));
}

void scop_release(scop *s)
{
    for (int k = 0; s->variables && k < s->function->symbol_count; k++)
        s->variables[k].sure_elements = isl_set_free(s->variables[k].sure_elements);
    for (int k = 0; k < s->statement_count; k++)
        s->statements[k].domain = isl_set_free(s->statements[k].domain);
    for (int k = 0; k < s->loop_count; k++)
        s->loops[k]->domain = isl_set_free(s->loops[k]->domain);
    for (int k = 0; k < s->access_count; k++)
        s->accesses[k].map = isl_map_free(s->accesses[k].map);
}

const c_variable *scop_variable_named(const scop *s, const char *name)
{
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->name && strcmp(v->name, name) == 0)
            return v;
    return NULL;
}

bool scop_follows_data(const scop *s)
{
    bool follows = false;
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++)
        follows |= x->is_indirect;
    for (int k = 0; k < s->statement_count; k++)
        follows |= c_node_has_loop(s->statements[k].node);
    return follows;
}

bool scop_has_unbounded(const scop *s)
{
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++)
        if (x->variable->is_unbounded)
            return true;
    return false;
}

double scop_points(const scop *s, const c_statement *st)
{
    enum { USUAL_PASSES = 8 };
    return set_size(s->arena, st->domain) * (c_node_has_loop(st->node) ? USUAL_PASSES : 1);
}

int scop_common_depth(const c_statement *first, const c_statement *second)
{
    int depth = 0;
    while (depth < first->depth && depth < second->depth && first->loops[depth] == second->loops[depth])
        depth++;
    return depth;
}

const c_access *scop_access(const scop *s, const c_statement *st, const c_node *node, bool writes)
{
    for (int k = st->first_access; k < st->first_access + st->access_count; k++)
        if (s->accesses[k].node == node && s->accesses[k].writes == writes)
            return &s->accesses[k];
    return NULL;
}

const c_access *scop_sum_of(const scop *s, const c_statement *st)
{
    const c_access *write = st->term && st->reduce == REDUCE_SUM ? scop_access(s, st, st->target, true) : NULL;
    return write && write->is_certain && write->subscripts && st->term->type.kind == C_TYPE_REAL ? write : NULL;
}

c_meeting c_meeting_of(const c_access *x, const c_access *y)
{
    if (x->variable != y->variable)
        return C_NEVER_MEET;
    if (!x->subscripts || !y->subscripts)
        return C_MAY_MEET;

    bool are_same = true, are_apart = false;
    for (int axis = 0; axis < x->variable->rank; axis++) {
        affine gap = x->subscripts[axis];
        affine_add_multiple(&gap, -1, &y->subscripts[axis]);
        const bool differs = !affine_loops(&gap) && gap.constant;
        if (differs && !affine_loops(&x->subscripts[axis]))
            return C_NEVER_MEET;
        are_apart |= differs;
        are_same &= !affine_loops(&gap) && !gap.constant;
    }
    return are_apart ? C_APART_IN_A_PASS : are_same ? C_SAME_IN_A_PASS : C_MAY_MEET;
}

void c_access_set_map(const scop *s, c_access *x)
{
    const int depth = s->statements[x->statement].depth;
    x->map = isl_map_from_domain(isl_map_domain(x->map));
    for (int axis = 0; axis < x->variable->rank; axis++)
        x->map = isl_map_flat_range_product(x->map, isl_map_from_aff(c_form_to_isl(s, depth, &x->subscripts[axis])));
}

bool scop_has_kernel_integers(const scop *s, const c_type *type)
{
    return !s->symbols && (type->bytes < 8 || strcmp(type->element, c_long_type.element) == 0);
}

/* An integer of 8 bytes other than a `long` only ever goes to analyses, or as a scalar to be converted, so it can pass
 * for a double. */
dtype scop_dtype(const c_variable *v)
{
    const c_type *t = &v->symbol->type;
    if (strcmp(t->element, c_long_type.element) == 0)
        return DTYPE_I64;
    if (t->kind == C_TYPE_REAL || t->bytes == 8)
        return t->bytes == 4 ? DTYPE_F32 : DTYPE_F64;
    return t->bytes == 4 ? DTYPE_I32 : t->bytes == 2 ? DTYPE_I16 : DTYPE_I8;
}

const char *c_fresh_name(const scop *s, const char *name)
{
    return scop_variable_named(s, name) ? c_fresh_name(s, arena_format(s->arena, "%s_", name)) : name;
}
