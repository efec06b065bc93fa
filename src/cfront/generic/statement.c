/* A kernel runs a box. So the least and greatest value of each loop are found as functions of the sizes, and the
 * constraints that the box does not imply become the kernel's limits. Whatever else a kernel takes for granted is
 * proved here for all valid sizes, or the sizes at which it fails stop being valid. */
#include "cfront/generic/statement.h"

#include "cfront/generic/expressions.h"
#include "cfront/translate/footprint.h"
#include "loopnest/counting/region.h"

#include <float.h>
#include <isl/constraint.h>
#include <isl/id.h>
#include <isl/val.h>
#include <string.h>

typedef struct {
    const scop *scop;
    const c_surroundings *around;
    isl_set **valid;
    c_generic_statement *made;
    nest *nest;      /* the model */
    isl_set *points; /* of the nest */
    loop_set summed;
} lowering;

static isl_set *where_not_negative(const scop *s, const nest *n, const affine *form)
{
    return isl_pw_aff_nonneg_set(isl_pw_aff_from_aff(affine_to_isl(s->isl, n->loop_count, form)));
}

/* With the symbols' loops as free as the others. */
static isl_set *where_constraints_hold(const scop *s, const nest *n)
{
    isl_set *points = isl_set_universe(isl_space_set_alloc(s->isl, 0, n->loop_count));
    for (int c = 0; c < n->constraint_count; c++)
        points = isl_set_intersect(points, where_not_negative(s, n, &n->constraints[c]));
    return points;
}

/* Takes the set and the parameter, which is the loop plus a number. */
static isl_set *tied(const scop *s, isl_set *points, int l, int64_t plus, isl_id *parameter)
{
    affine own = affine_of_loop(l);
    own.constant = plus;
    const int loops = isl_set_dim(points, isl_dim_set);
    isl_pw_aff *value =
        isl_pw_aff_param_on_domain_id(isl_set_universe(isl_space_set_alloc(s->isl, 0, loops)), parameter);
    return isl_set_intersect(points, isl_pw_aff_eq_set(isl_pw_aff_from_aff(affine_to_isl(s->isl, loops, &own)), value));
}

isl_set *c_points_of(const scop *s, const nest *n, const c_surroundings *around)
{
    isl_set *points = where_constraints_hold(s, n);
    FOR_EACH_LOOP (symbol, c_symbol_loops(s))
        points = tied(s, points, symbol, s->symbols->items[symbol].given, c_symbol_id(s, symbol));
    for (int d = 0; d < around->depth; d++)
        for (int l = 0; l < n->loop_count; l++)
            if (strcmp(n->loops[l].name, around->names[d]) == 0)
                points = tied(s, points, l, 0, isl_id_alloc(s->isl, arena_format(s->arena, "hbl_pass%d", d), NULL));
    return points;
}

static isl_map *element_map(const scop *s, const nest *n, int reference, isl_set *points)
{
    isl_map *map = isl_map_from_domain(points);
    for (int axis = 0; axis < n->references[reference].value->array->rank; axis++)
        map = isl_map_flat_range_product(
            map, isl_map_from_aff(affine_to_isl(s->isl, n->loop_count, &n->references[reference].subscripts[axis])));
    return map;
}

isl_set *c_elements_at(const scop *s, const nest *n, int reference, isl_set *points)
{
    return isl_map_range(element_map(s, n, reference, points));
}

isl_set *c_in_any_pass(isl_set *set)
{
    for (int k = isl_set_dim(set, isl_dim_param) - 1; k >= 0; k--)
        if (!set_symbol_in(isl_set_get_space(set), k))
            set = isl_set_project_out(set, isl_dim_param, k, 1);
    return set;
}

/* Takes the set. The sizes at which it has points are no longer valid; false if the given ones are among those. */
static bool rule_out(const lowering *w, isl_set *bad)
{
    return c_narrow(w->valid, isl_set_complement(c_in_any_pass(isl_set_params(bad))));
}

/* Takes the set. Whether it is empty at every valid size. */
static bool never_happens(const lowering *w, isl_set *points)
{
    points = isl_set_intersect_params(points, isl_set_copy(*w->valid));
    const bool never = isl_set_is_empty(points) == isl_bool_true;
    isl_set_free(points);
    return never;
}

static bool box_implies(const lowering *w, const affine *form)
{
    return never_happens(w, isl_set_subtract(isl_set_copy(w->made->box), where_not_negative(w->scop, w->nest, form)));
}

static const expr *with_own_references(arena *a, const nest *from, const expr *e, nest *to)
{
    expr *copy = ARENA_COPY(a, e, 1);
    if (e->kind == EXPR_READ) {
        copy->reference = to->reference_count++;
        to->references[copy->reference] = from->references[e->reference];
    }
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = with_own_references(a, from, e->operand[k], to);
    return copy;
}

static int reads_in(const expr *e)
{
    int reads = e->kind == EXPR_READ;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        reads += reads_in(e->operand[k]);
    return reads;
}

/* Translation leaves references that nothing reads. NULL if the reads are too many. */
static nest *without_unread(arena *a, const nest *n)
{
    if (reads_in(n->body) >= NEST_MAX_REFERENCES)
        return NULL;
    nest *made = ARENA_COPY(a, n, 1);
    made->references = ARENA_NEW(a, reference, 1 + reads_in(n->body));
    made->references[0] = n->references[0];
    made->reference_count = 1;
    made->body = with_own_references(a, n, n->body, made);
    return made;
}

/* The nest must have points in each pass and in no other, so that no call is of an empty box. */
static bool runs_in_every_pass(const lowering *w)
{
    isl_set *has = isl_set_params(isl_set_copy(w->points)), *passes = isl_set_copy(w->around->passes);
    isl_set *without = isl_set_subtract(isl_set_copy(passes), isl_set_copy(has));
    return rule_out(w, isl_set_union(without, isl_set_subtract(has, passes)));
}

static bool depends_on_pass(isl_pw_aff *function)
{
    for (int k = 0; k < isl_pw_aff_dim(function, isl_dim_param); k++)
        if (!set_symbol_in(isl_pw_aff_get_domain_space(function), k) &&
            isl_pw_aff_involves_dims(function, isl_dim_param, k, 1) != isl_bool_false)
            return true;
    return false;
}

static bool is_number(isl_pw_aff *function, int64_t *number)
{
    affine form;
    if (isl_pw_aff_n_piece(function) != 1 || depends_on_pass(function))
        return false;
    isl_pw_aff *of_sizes = isl_pw_aff_drop_unused_params(isl_pw_aff_copy(function));
    const bool is = c_affine_of(of_sizes, &form) && !affine_loops(&form);
    *number = form.constant;
    return is;
}

static bool add_side(const lowering *w, int l, isl_set *context)
{
    c_generic_statement *made = w->made;
    isl_pw_aff *least = isl_set_dim_min(isl_set_copy(w->points), l);
    isl_pw_aff *extent = isl_pw_aff_sub(isl_set_dim_max(isl_set_copy(w->points), l), isl_pw_aff_copy(least));
    extent = isl_pw_aff_add_constant_val(extent, isl_val_one(w->scop->isl));
    least = isl_pw_aff_gist(isl_pw_aff_coalesce(least), isl_set_copy(context));
    extent = isl_pw_aff_gist(isl_pw_aff_coalesce(extent), isl_set_copy(context));

    int64_t origin, length;
    const bool is_still = is_number(least, &origin) && !origin, is_steady = !depends_on_pass(extent);
    if (is_number(extent, &length)) {
        w->nest->loops[l].extent = length;
        made->open.parameters |= is_still ? 0 : LOOP_BIT(l);
    } else {
        w->nest->loops[l].extent += w->nest->loops[l].extent == 1;
        made->open.loops |= LOOP_BIT(l);
    }

    const char *first = c_function_text(w->scop, context, least);
    made->origins[l] = is_still ? NULL : first;
    made->extents[l] = c_function_text(w->scop, context, extent);
    return is_steady;
}

/* The workspace is taken before the first pass, so the extents must be the same in all. */
static bool find_box(lowering *w)
{
    isl_set *context = isl_set_intersect(isl_set_copy(w->around->passes), isl_set_copy(*w->valid));
    w->points = isl_set_intersect_params(w->points, isl_set_copy(context));
    bool is_steady = true;
    for (int l = 0; l < w->nest->loop_count; l++) {
        is_steady &= add_side(w, l, context);
        if (w->nest->loops[l].extent > 1 && !(reference_loops(&w->nest->references[0]) & LOOP_BIT(l)))
            w->summed |= LOOP_BIT(l);
    }

    isl_set *box = isl_set_intersect_params(isl_set_universe(isl_set_get_space(w->points)), context);
    box = isl_set_lower_bound_multi_pw_aff(box, isl_set_min_multi_pw_aff(isl_set_copy(w->points)));
    w->made->box = isl_set_upper_bound_multi_pw_aff(box, isl_set_max_multi_pw_aff(isl_set_copy(w->points)));
    return is_steady;
}

/* Adds a convex set's constraints to a list, less those that the box implies. Its dimension d is the form `of[d]` of
 * the loops. Takes the set; false if it is not convex, or needs a division. */
static bool add_constraints(const lowering *w, isl_set *set, const affine *of, affine **list, int *count)
{
    set = isl_set_coalesce(set);
    isl_basic_set_list *pieces = isl_set_get_basic_set_list(set);
    isl_basic_set *only = isl_set_n_basic_set(set) == 1 ? isl_basic_set_list_get_at(pieces, 0) : NULL;
    bool fits = only && isl_basic_set_dim(only, isl_dim_div) == 0;
    isl_constraint_list *constraints = fits ? isl_basic_set_get_constraint_list(only) : NULL;

    for (int c = 0; fits && c < isl_constraint_list_size(constraints); c++) {
        isl_constraint *own = isl_constraint_list_get_at(constraints, c);
        affine form = {0};
        int64_t times;
        fits = whole_number_of(isl_constraint_get_constant_val(own), &form.constant);
        for (int d = 0; fits && d < isl_constraint_dim(own, isl_dim_set); d++) {
            fits = whole_number_of(isl_constraint_get_coefficient_val(own, isl_dim_set, d), &times) &&
                   times <= INT16_MAX && times >= INT16_MIN;
            affine_add_multiple(&form, fits ? times : 0, &of[d]);
        }
        for (int k = 0; fits && k < isl_constraint_dim(own, isl_dim_param); k++) {
            const set_symbol *symbol = set_symbol_in(isl_constraint_get_space(own), k);
            affine size = affine_of_loop(symbol->number);
            size.constant = symbol->given;
            fits = whole_number_of(isl_constraint_get_coefficient_val(own, isl_dim_param, k), &times) &&
                   times <= INT16_MAX && times >= INT16_MIN;
            affine_add_multiple(&form, fits ? times : 0, &size);
        }

        for (int sign = 1; fits && sign >= (isl_constraint_is_equality(own) ? -1 : 1); sign -= 2) {
            affine side = {0};
            affine_add_multiple(&side, sign, &form);
            if (!box_implies(w, &side))
                *ARENA_PUSH(w->scop->arena, *list, *count) = side;
        }
        isl_constraint_free(own);
    }
    isl_constraint_list_free(constraints);
    isl_basic_set_free(only);
    isl_basic_set_list_free(pieces);
    isl_set_free(set);
    return fits;
}

static isl_set *without_sum(const lowering *w, isl_set *points)
{
    FOR_EACH_LOOP (l, w->summed)
        points = isl_set_eliminate(points, isl_dim_set, l, 1);
    return points;
}

/* A kernel stores to each element that meets the limits without summed loops, even if it gets no terms. The domain's
 * shadow on the other loops gives the limits under which those are the elements that the loops write. */
static bool find_limits(const lowering *w)
{
    nest *n = w->nest;
    isl_set *domain = where_constraints_hold(w->scop, n);
    affine loops[NEST_MAX_LOOPS];
    for (int l = 0; l < n->loop_count; l++)
        loops[l] = affine_of_loop(l);
    n->constraints = NULL;
    n->constraint_count = 0;
    isl_set *shadow = isl_set_remove_divs(without_sum(w, isl_set_copy(domain)));
    const bool has_domain = add_constraints(w, domain, loops, &n->constraints, &n->constraint_count);
    if (!add_constraints(w, shadow, loops, &n->constraints, &n->constraint_count) || !has_domain)
        return false;

    isl_set *stored = isl_set_copy(w->made->box);
    for (const affine *limit = n->constraints; limit != n->constraints + n->constraint_count; limit++)
        if (!(affine_loops(limit) & w->summed))
            stored = isl_set_intersect(stored, where_not_negative(w->scop, n, limit));
    return rule_out(w, isl_set_subtract(stored, without_sum(w, isl_set_copy(w->points))));
}

/* Gather form: points that differ in a loop of the left side write different elements. */
static bool gathers(const lowering *w)
{
    isl_map *element = element_map(w->scop, w->nest, 0, isl_set_copy(w->points));
    isl_map *writers = isl_map_reverse(isl_map_copy(element));
    isl_map *meets = isl_map_apply_range(element, writers);
    isl_map *alike = isl_map_copy(meets);
    FOR_EACH_LOOP (l, reference_loops(&w->nest->references[0]))
        alike = isl_map_equate(alike, isl_dim_in, l, isl_dim_out, l);
    return rule_out(w, isl_map_domain(isl_map_subtract(meets, alike)));
}

/* Without a sum, a point may read the element that it then writes. Any other read must miss all that is written. */
static bool runs_in_place(const lowering *w, int r)
{
    if (w->nest->references[r].value != w->nest->references[0].value)
        return true;
    isl_map *writers = isl_map_reverse(element_map(w->scop, w->nest, 0, isl_set_copy(w->points)));
    isl_map *meets = isl_map_apply_range(element_map(w->scop, w->nest, r, isl_set_copy(w->points)), writers);
    isl_map *same = isl_map_identity(isl_map_get_space(meets));
    if (w->summed)
        isl_map_free(same);
    else
        meets = isl_map_subtract(meets, same);
    return rule_out(w, isl_map_domain(meets));
}

/* The box has points at which the loops read nothing, so there the element may not exist. Guards keep a read within a
 * convex set of elements that the loops surely reach, and that has all those which this read needs. A temporary has
 * room for the whole box. */
static bool find_guards(const lowering *w, int r, open_reference *found)
{
    const storage *of = w->made->storages[r];
    if (of->scratch || !of->array.rank)
        return true;
    const affine *subscripts = w->nest->references[r].subscripts;
    isl_set *sure = isl_set_intersect_params(c_sure_elements(w->scop, of->variable), isl_set_copy(*w->valid));
    isl_set *needed = c_in_any_pass(c_elements_at(w->scop, w->nest, r, isl_set_copy(w->points)));
    needed = isl_set_intersect(needed, isl_set_copy(sure));
    isl_set *in_box = c_elements_at(w->scop, w->nest, r, isl_set_copy(w->made->box));

    affine *guards = NULL;
    bool is_safe = never_happens(w, isl_set_subtract(in_box, isl_set_copy(sure)));
    for (int tries = 0; tries < 2 && !is_safe; tries++) {
        guards = NULL;
        found->guard_count = 0;
        is_safe = add_constraints(w, isl_set_copy(tries ? needed : sure), subscripts, &guards, &found->guard_count);
    }
    found->guards = guards;
    isl_set_free(sure);
    isl_set_free(needed);
    return is_safe;
}

/* Translation has dropped the rounding of an index that a float holds at the given sizes. */
static bool keeps_indices_exact(const lowering *w, const nest *translated, const expr *e)
{
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!keeps_indices_exact(w, translated, e->operand[k]))
            return false;
    if (e->kind != EXPR_INDEX)
        return true;

    const int64_t most = INT64_C(1) << FLT_MANT_DIG;
    const interval range = affine_range(e->index, translated);
    for (int sign = -1; sign <= 1 && range.low >= -most && range.high <= most; sign += 2) {
        affine excess = {.constant = -most - 1};
        affine_add_multiple(&excess, sign, e->index);
        if (!rule_out(w, isl_set_intersect(isl_set_copy(w->points), where_not_negative(w->scop, w->nest, &excess))))
            return false;
    }
    return true;
}

static bool has_floats(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (has_floats(n->children[k]))
            return true;
    return n->type.kind == C_TYPE_REAL && n->type.bytes == sizeof(float);
}

static loop_set loops_of_indices(const expr *e)
{
    loop_set loops = e->kind == EXPR_INDEX ? affine_loops(e->index) : 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_of_indices(e->operand[k]);
    return loops;
}

static void drop_unused_parameters(c_generic_statement *made)
{
    const nest *n = made->model;
    loop_set used = loops_of_indices(n->body);
    for (int c = 0; c < n->constraint_count; c++)
        used |= affine_loops(&n->constraints[c]);
    for (int r = 0; r < n->reference_count; r++) {
        used |= reference_loops(&n->references[r]);
        for (int g = 0; g < made->open.references[r].guard_count; g++)
            used |= affine_loops(&made->open.references[r].guards[g]);
    }
    FOR_EACH_LOOP (l, made->open.parameters & ~used)
        made->origins[l] = NULL;
    made->open.parameters &= used;
}

static bool lower(lowering *w, const nest *translated)
{
    const scop *s = w->scop;
    if (!runs_in_every_pass(w) || !find_box(w))
        return false;
    w->made->written = c_elements_at(s, w->nest, 0, isl_set_copy(w->points));
    if (!find_limits(w) || !gathers(w))
        return false;

    open_reference *references = ARENA_NEW(s->arena, open_reference, w->nest->reference_count);
    w->made->open.references = references;
    for (int r = 1; r < w->nest->reference_count; r++)
        if (!runs_in_place(w, r) || !find_guards(w, r, &references[r]))
            return false;

    for (int k = 0; k < s->item_count; k++)
        if (has_floats(s->items[k].node))
            return keeps_indices_exact(w, translated, w->nest->body);
    return true;
}

bool c_generic_statement_of(const storage_table *table, const nest *n, const c_surroundings *around, isl_set **valid,
                            c_generic_statement *made)
{
    const scop *s = table->scop;
    *made = (c_generic_statement){.model = without_unread(s->arena, n)};
    if (!made->model)
        return false;
    made->model->base = made->model->references[0].value; /* so the elements outside the domain are left alone */
    made->storages = ARENA_NEW(s->arena, const storage *, made->model->reference_count);
    for (int r = 0; r < made->model->reference_count; r++)
        made->storages[r] = c_storage_behind(table, &made->model->references[r]);

    lowering w = {s, around, valid, made, made->model, c_points_of(s, n, around), 0};
    const bool lowered = lower(&w, n);
    isl_set_free(w.points);
    if (lowered)
        drop_unused_parameters(made);
    return lowered;
}
