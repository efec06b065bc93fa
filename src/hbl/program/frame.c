#include "hbl/program/frame.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <isl/constraint.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/space.h>

bool whole_number_of(isl_val *value, int64_t *number)
{
    const bool fits = isl_val_is_int(value) == isl_bool_true && isl_val_cmp_si(value, NEST_MAX_MAGNITUDE) <= 0 &&
                      isl_val_cmp_si(value, -NEST_MAX_MAGNITUDE) >= 0;
    *number = fits ? isl_val_get_num_si(value) : 0;
    isl_val_free(value);
    return fits;
}

isl_aff *affine_to_isl(isl_ctx *isl, int dimensions, const affine *form)
{
    isl_aff *f = isl_aff_val_on_domain(isl_local_space_from_space(isl_space_set_alloc(isl, 0, dimensions)),
                                       isl_val_int_from_si(isl, form->constant));
    for (int l = 0; l < dimensions; l++)
        f = isl_aff_set_coefficient_val(f, isl_dim_in, l, isl_val_int_from_si(isl, form->coefficient[l]));
    return f;
}

const set_symbol *set_symbol_in(isl_space *space, int parameter)
{
    isl_id *id = isl_space_get_dim_id(space, isl_dim_param, parameter);
    const set_symbol *symbol = isl_id_get_user(id);
    isl_id_free(id);
    isl_space_free(space);
    return symbol;
}

isl_set *set_at_given_values(isl_set *set)
{
    for (int k = isl_set_dim(set, isl_dim_param) - 1; set && k >= 0; k--) {
        const set_symbol *symbol = set_symbol_in(isl_set_get_space(set), k);
        if (!symbol)
            continue;
        set = isl_set_fix_val(set, isl_dim_param, k, isl_val_int_from_si(isl_set_get_ctx(set), symbol->given));
        set = isl_set_project_out(set, isl_dim_param, k, 1);
    }
    return set;
}

bool set_range(isl_set *set, const affine *form, interval *range)
{
    set = set_at_given_values(isl_set_copy(set));
    isl_aff *f = affine_to_isl(isl_set_get_ctx(set), isl_set_dim(set, isl_dim_set), form);
    const bool limited =
        whole_number_of(isl_set_min_val(set, f), &range->low) && whole_number_of(isl_set_max_val(set, f), &range->high);
    isl_aff_free(f);
    isl_set_free(set);
    return limited;
}

isl_basic_set_list *set_convex_pieces(isl_set *set)
{
    set = isl_set_make_disjoint(isl_set_compute_divs(isl_set_coalesce(isl_set_detect_equalities(set))));
    isl_basic_set_list *pieces = isl_set_get_basic_set_list(set);
    isl_set_free(set);
    for (int k = isl_basic_set_list_size(pieces) - 1; k >= 0; k--) {
        isl_basic_set *piece = isl_basic_set_list_get_at(pieces, k);
        if (isl_basic_set_is_empty(piece) == isl_bool_true)
            pieces = isl_basic_set_list_drop(pieces, k, 1);
        isl_basic_set_free(piece);
    }
    return pieces;
}

isl_set *set_fixed_at_zero(isl_set *set, int d)
{
    return isl_set_fix_si(isl_set_insert_dims(isl_set_project_out(set, isl_dim_set, d, 1), isl_dim_set, d, 1),
                          isl_dim_set, d, 0);
}

bool set_is_determined(isl_set *set, int d)
{
    isl_map *value = isl_map_move_dims(isl_map_from_domain(isl_set_copy(set)), isl_dim_out, 0, isl_dim_in, d, 1);
    const bool is = isl_map_is_single_valued(value) == isl_bool_true;
    isl_map_free(value);
    return is;
}

affine frame_form(const frame *f, const affine *in_dimensions)
{
    affine form = {.constant = in_dimensions->constant};
    for (int d = 0; d < NEST_MAX_LOOPS; d++) {
        form.constant += in_dimensions->coefficient[d] * f->offset[d];
        form.coefficient[f->loop[d]] += in_dimensions->coefficient[d] * f->sign[d];
    }
    return form;
}

static bool add_constraint(arena *a, const frame *f, isl_constraint *c, bool has_symbols)
{
    affine form = {0};
    bool fits = whole_number_of(isl_constraint_get_constant_val(c), &form.constant);
    for (int d = 0; fits && d < f->dimensions; d++)
        fits = whole_number_of(isl_constraint_get_coefficient_val(c, isl_dim_set, d), &form.coefficient[d]);
    for (int k = 0; fits && has_symbols && k < isl_constraint_dim(c, isl_dim_param); k++)
        fits = whole_number_of(
            isl_constraint_get_coefficient_val(c, isl_dim_param, k),
            &form.coefficient[FRAME_FIRST_SYMBOL + set_symbol_in(isl_constraint_get_space(c), k)->number]);
    for (int d = 0; fits && d < NEST_MAX_LOOPS; d++)
        fits = saturating_mul(abs64(form.coefficient[d]), abs64(f->offset[d]) + f->nest->loops[f->loop[d]].extent) <
               NEST_MAX_MAGNITUDE / NEST_MAX_LOOPS;
    for (int sign = 1; fits && sign >= (isl_constraint_is_equality(c) ? -1 : 1); sign -= 2) {
        affine side = {0};
        const affine own = frame_form(f, &form);
        affine_add_multiple(&side, sign, &own);
        if (affine_range(&side, f->nest).low < 0 || (has_symbols && affine_loops(&side)))
            *ARENA_PUSH(a, f->nest->constraints, f->nest->constraint_count) = side;
    }
    isl_constraint_free(c);
    return fits;
}

static bool is_constant(isl_set *points, int d)
{
    isl_val *value = isl_set_plain_get_val_if_fixed(points, isl_dim_set, d);
    const bool is = isl_val_is_int(value) == isl_bool_true;
    isl_val_free(value);
    return is;
}

static bool add_loops(arena *a, isl_set *points, const frame_request *request, frame *f)
{
    const int symbols = request->symbol_count;
    if (symbols && f->dimensions > FRAME_FIRST_SYMBOL)
        return false;
    for (int symbol = 0; symbol < symbols; symbol++) {
        f->sign[FRAME_FIRST_SYMBOL + symbol] = 1;
        f->offset[FRAME_FIRST_SYMBOL + symbol] = request->symbols[symbol].given;
        f->loop[FRAME_FIRST_SYMBOL + symbol] = f->nest->loop_count++;
        f->nest->loops[symbol] = (loop){arena_format(a, "hbl_size%d", symbol), 1};
    }

    for (int d = 0; d < f->dimensions; d++) {
        const affine own = affine_of_loop(d);
        const bool is_given = request->given & LOOP_BIT(d), is_reversed = request->reversed & LOOP_BIT(d);
        interval range = request->ranges[d];
        if (!is_given && !set_range(points, &own, &range))
            return false;
        f->offset[d] = is_reversed ? range.high : range.low;
        if (request->drops_single && !is_given && range.low == range.high && (!symbols || is_constant(points, d)))
            continue;
        f->sign[d] = is_reversed ? -1 : 1;
        f->loop[d] = f->nest->loop_count++;
        f->nest->loops[f->loop[d]] =
            (loop){request->names[d] ? request->names[d] : arena_format(a, "hbl_%d", d), interval_length(range)};
    }
    return true;
}

bool frame_of(arena *a, isl_basic_set *piece, const frame_request *request, frame *f)
{
    piece = isl_basic_set_remove_redundancies(isl_basic_set_flatten(isl_basic_set_lift(piece)));
    *f = (frame){.nest = ARENA_NEW(a, nest, 1), .dimensions = isl_basic_set_dim(piece, isl_dim_set)};
    isl_set *points = isl_set_from_basic_set(isl_basic_set_copy(piece));
    bool fits = f->dimensions >= 0 && f->dimensions <= NEST_MAX_LOOPS && isl_basic_set_dim(piece, isl_dim_div) == 0 &&
                add_loops(a, points, request, f);
    isl_constraint_list *constraints = fits ? isl_basic_set_get_constraint_list(piece) : NULL;
    for (int k = 0; fits && k < isl_constraint_list_size(constraints); k++)
        fits = add_constraint(a, f, isl_constraint_list_get_at(constraints, k), request->symbol_count > 0);
    isl_constraint_list_free(constraints);
    isl_set_free(points);
    isl_basic_set_free(piece);
    return fits;
}

tally set_count(arena *a, isl_set *set)
{
    isl_basic_set_list *pieces = set_convex_pieces(set_at_given_values(set));
    tally total = {.high = pieces ? 0 : INT64_MAX};
    for (int k = 0; k < isl_basic_set_list_size(pieces); k++) {
        frame f;
        const bool fits = frame_of(a, isl_basic_set_list_get_at(pieces, k), &(frame_request){0}, &f);
        const tally own = fits ? count_iterations(f.nest) : (tally){.high = INT64_MAX};
        total.low = saturating_add(total.low, own.low);
        total.high = saturating_add(total.high, own.high);
        total.at_least += own.at_least;
    }
    total.exact = total.low == total.high && total.high < INT64_MAX;
    isl_basic_set_list_free(pieces);
    return total;
}

double set_size(arena *a, isl_set *set)
{
    return (double)set_count(a, isl_set_copy(set)).high;
}
