#include "cfront/scop/scop.h"

#include "cfront/scop/strides.h"

#include <string.h>

bool scop_read(scop *s, const c_node *const *items, int count, const bindings *given, hbltile_diag *diag)
{
    s->item_count = count;
    s->items = ARENA_NEW(s->arena, c_item, count);
    for (int k = 0; k < count; k++)
        s->items[k].written = items[k];
    s->variables = ARENA_NEW(s->arena, c_variable, s->function->symbol_count);
    for (int k = 0; k < s->function->symbol_count; k++)
        s->variables[k].symbol = s->function->symbols[k];
    scop_find_liveness(s);
    if (!scop_assign_roles(s, given, diag) || !scop_substitute(s, diag) || !scop_settle_branches(s, given, diag) ||
        !scop_collect(s, diag))
        return false;
    if (s->symbols ? !scop_lay_out_symbolically(s) : !scop_lay_out(s, diag))
        return false;
    for (int k = 0; k < s->statement_count; k++)
        scop_recognise(s, &s->statements[k]);
    return true;
}

void scop_release(scop *s)
{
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

void c_access_set_map(const scop *s, c_access *x)
{
    const int depth = s->statements[x->statement].depth;
    x->map = isl_map_from_domain(isl_map_domain(x->map));
    for (int axis = 0; axis < x->variable->rank; axis++)
        x->map = isl_map_flat_range_product(x->map, isl_map_from_aff(c_form_to_isl(s, depth, &x->subscripts[axis])));
}

/* Integers only ever go to analyses, or as scalars to be converted, so one of 8 bytes can pass for a double. */
dtype scop_dtype(const c_variable *v)
{
    const c_type *t = &v->symbol->type;
    if (t->kind == C_TYPE_REAL || t->bytes == 8)
        return t->bytes == 4 ? DTYPE_F32 : DTYPE_F64;
    return t->bytes == 4 ? DTYPE_I32 : t->bytes == 2 ? DTYPE_I16 : DTYPE_I8;
}

const char *c_fresh_name(const scop *s, const char *name)
{
    return scop_variable_named(s, name) ? c_fresh_name(s, arena_format(s->arena, "%s_", name)) : name;
}
