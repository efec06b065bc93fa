#include "cfront/translate/footprint.h"

#include "cfront/scop/accesses.h"
#include "cfront/scop/index.h"
#include "cfront/scop/symbols.h"

#include <isl/ast_build.h>
#include <isl/id.h>
#include <isl/printer.h>
#include <isl/union_map.h>
#include <stdlib.h>
#include <string.h>

/* Points for each element of a copy. */
enum { MIN_USES_OF_COPY = 16 };

enum { ONLY_WRITES = 1, ONLY_SURE = 2 };

/* The elements of `v` that the scop reaches, by the accesses that `filter` admits. */
static isl_set *elements_of(const scop *s, const c_variable *v, int filter)
{
    isl_set *elements = isl_set_empty(isl_space_set_alloc(s->isl, 0, v->rank));
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->variable == v && (x->writes || !(filter & ONLY_WRITES)) && (!x->data_tests || !(filter & ONLY_SURE)))
            elements = isl_set_union(elements, isl_map_range(isl_map_copy(x->map)));
    return isl_set_coalesce(elements);
}

isl_set *c_sure_elements(const scop *s, const c_variable *v)
{
    isl_set **known = &s->variables[v->symbol->number].sure_elements;
    *known = *known ? *known : elements_of(s, v, ONLY_SURE);
    return isl_set_copy(*known);
}

/* Takes both. */
static bool is_within(isl_set *part, isl_set *whole)
{
    const bool is = isl_set_is_subset(part, whole) == isl_bool_true;
    isl_set_free(part);
    isl_set_free(whole);
    return is;
}

static bool writes_all(const scop *s, const c_variable *v)
{
    int64_t elements = 1;
    for (int axis = 0; axis < v->rank; axis++)
        elements *= v->shape[axis];
    return set_count(s->arena, elements_of(s, v, ONLY_WRITES | ONLY_SURE)).low >=
           (v->is_ragged ? v->extents[0] : elements);
}

/* Such a pointer may be null. */
static bool is_behind_pointer(const c_symbol *symbol)
{
    return symbol->owner && (symbol->owner->type.rank || is_behind_pointer(symbol->owner->symbol));
}

/* An array has no gaps, so it has all the elements from its pointer to any that the loops surely reach. */
static bool surely_exists(const scop *s, const c_variable *v)
{
    bool has_doubts = false, is_reached = false;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        has_doubts |= x->variable == v && x->data_tests;
        is_reached |= x->variable == v && !x->data_tests;
    }
    if (has_doubts && s->symbols && v->rank) /* a size-generic kernel reads no others */
        return is_within(elements_of(s, v, 0), elements_of(s, v, ONLY_SURE));

    const c_symbol *symbol = v->symbol;
    const bool is_declared = !v->rank || (!symbol->type.is_pointer && (symbol->type.extents[0] || symbol->extents[0]));
    if (!has_doubts || is_declared)
        return !has_doubts || is_reached || !is_behind_pointer(symbol);

    isl_set *all = elements_of(s, v, 0), *sure = elements_of(s, v, ONLY_SURE);
    isl_set *between = isl_map_domain(isl_set_lex_le_set(isl_set_copy(all), isl_set_copy(sure)));
    if (v->origin)
        between = isl_map_domain(isl_set_lex_ge_set(between, isl_set_copy(sure)));
    isl_set_free(sure);
    return is_within(all, between);
}

/* A kernel stores at every point of the statement, whatever its conditions say. */
static isl_set *stored_by(const scop *s, const c_statement *st, const c_access *write)
{
    isl_map *map = isl_map_from_domain(isl_set_copy(st->domain));
    for (int axis = 0; axis < write->variable->rank; axis++)
        map = isl_map_flat_range_product(map, isl_map_from_aff(c_form_to_isl(s, st->depth, &write->subscripts[axis])));
    return isl_map_range(map);
}

/* The statement's write, if it is such a one; else NULL. */
static const c_access *conditional_write(const scop *s, const c_statement *st)
{
    const c_access *write = st->target ? scop_access(s, st, st->target, true) : NULL;
    if (!write || write->is_certain || !write->subscripts || write->variable->is_private)
        return NULL;
    isl_set *stored = stored_by(s, st, write);
    if (s->symbols)
        stored = isl_set_intersect_params(stored, isl_set_copy(s->symbols->valid));
    return is_within(stored, elements_of(s, write->variable, ONLY_WRITES | ONLY_SURE)) ? NULL : write;
}

/* Compilers leave a loop that calls these scalar, which costs more than any copy. */
static bool calls_series(arena *a, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (calls_series(a, n->children[k]))
            return true;
    return n->kind == C_CALL && strstr(" exp log sin cos tanh ", arena_format(a, " %s ", c_pure_function(a, n)));
}

static bool copy_pays(const scop *s, const c_statement *st, isl_set *copied)
{
    return calls_series(s->arena, st->node) ||
           set_size(s->arena, st->domain) >= MIN_USES_OF_COPY * set_size(s->arena, copied);
}

/* Kernels then work on a copy, of which the elements that differ go back. That is safe if the loops at least read each,
 * since no other thread can then be writing it. */
static bool can_store_changes(const scop *s, const c_statement *st, const c_access *write)
{
    isl_set *stored = stored_by(s, st, write);
    const bool pays = copy_pays(s, st, stored);
    return is_within(stored, elements_of(s, write->variable, ONLY_SURE)) && pays;
}

const char *c_footprint_obstacle(const scop *s, const c_statement *st)
{
    const c_access *write = conditional_write(s, st);
    if (write && (s->symbols || (write->variable->rank && !can_store_changes(s, st, write))))
        return arena_format(s->arena,
                            "the data decide which elements of '%s' they write, and a kernel would store to all",
                            write->variable->symbol->spelling);

    for (const c_access *x = s->accesses + st->first_access; x < s->accesses + st->first_access + st->access_count;
         x++) {
        const c_symbol *symbol = x->variable->symbol;
        if (!surely_exists(s, x->variable))
            return arena_format(s->arena, "the data decide how much of '%s' they reach, so the rest may not exist",
                                symbol->spelling);
        if (x->writes && symbol->type.has_row_pointers && !writes_all(s, x->variable))
            return "they write only part of the rows behind these pointers";
    }
    return NULL;
}

bool c_private_copy_pays(const scop *s, const c_statement *st, const c_variable *v)
{
    if (v->is_private || writes_all(s, v))
        return true;
    isl_set *reached = elements_of(s, v, 0);
    const bool pays = copy_pays(s, st, reached);
    isl_set_free(reached);
    return pays;
}

bool c_stores_conditionally(const scop *s, const bool *has, const c_variable *v)
{
    for (int k = 0; k < s->statement_count; k++) {
        const c_access *write = has[k] ? conditional_write(s, &s->statements[k]) : NULL;
        if (write && write->variable == v)
            return true;
    }
    return false;
}

isl_printer *c_printer_of_isl(const scop *s)
{
    isl_printer *printer = isl_printer_set_output_format(isl_printer_to_str(s->isl), ISL_FORMAT_C);
    printer = isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_min, "HBL_LESSER");
    printer = isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_max, "HBL_GREATER");
    return isl_ast_expr_op_type_set_print_name(printer, isl_ast_expr_op_fdiv_q, "HBL_FLOOR");
}

const char *c_text_of_printer(const scop *s, isl_printer *printer)
{
    char *printed = isl_printer_get_str(printer);
    const char *code = arena_format(s->arena, "%s", printed ? printed : "");
    free(printed);
    isl_printer_free(printer);
    return code;
}

const char *c_loops_of_moves(const scop *s, isl_map *moves)
{
    isl_id_list *indices = isl_id_list_alloc(s->isl, C_MAX_RANK);
    for (int axis = 0; axis < C_MAX_RANK; axis++)
        indices = isl_id_list_add(indices, isl_id_alloc(s->isl, arena_format(s->arena, "hbl_c%d", axis), NULL));
    moves = isl_map_set_tuple_name(moves, isl_dim_in, "HBL_MOVE");

    isl_options_set_ast_iterator_type(s->isl, "long");
    isl_ast_build *build = isl_ast_build_set_iterators(isl_ast_build_alloc(s->isl), indices);
    isl_ast_node *loops = isl_ast_build_node_from_schedule_map(build, isl_union_map_from_map(moves));
    isl_printer *printer = isl_printer_print_ast_node(isl_printer_set_indent(c_printer_of_isl(s), 2 * 4), loops);
    isl_ast_node_free(loops);
    isl_ast_build_free(build);
    return c_text_of_printer(s, printer);
}

/* Takes the set. */
static const char *loops_over(const scop *s, const c_variable *v, isl_set *elements)
{
    affine offset = {0};
    for (int axis = 0; axis < v->rank; axis++) {
        for (int outer = 0; outer < axis; outer++)
            offset.coefficient[outer] *= v->shape[axis];
        offset.coefficient[axis] = 1;
    }
    isl_map *moves = isl_map_intersect_domain(isl_map_from_aff(affine_to_isl(s->isl, v->rank, &offset)), elements);
    return c_loops_of_moves(s, isl_map_reverse(moves));
}

isl_set *c_reached_rows(const scop *s, const c_variable *v)
{
    isl_set *all = isl_set_project_out(elements_of(s, v, 0), isl_dim_set, v->rank - 1, 1);
    isl_set *sure = isl_set_coalesce(isl_set_project_out(elements_of(s, v, ONLY_SURE), isl_dim_set, v->rank - 1, 1));
    return is_within(all, isl_set_copy(sure)) ? sure : isl_set_free(sure);
}

c_result c_result_of(const scop *s, const bool *has, const c_variable *v)
{
    c_result result = {.is_conditional = c_stores_conditionally(s, has, v),
                       .is_partial = !v->is_private && !writes_all(s, v)};
    isl_set *stores = elements_of(s, v, ONLY_WRITES | ONLY_SURE);
    if (result.is_conditional || v->is_private) {
        isl_set_free(stores);
        stores = elements_of(s, v, ONLY_WRITES);
    }
    if (result.is_conditional)
        stores = isl_set_intersect(stores, elements_of(s, v, ONLY_SURE));

    result.loads = loops_over(s, v, elements_of(s, v, 0));
    result.stores = loops_over(s, v, stores);
    return result;
}
