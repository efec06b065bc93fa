#include "cfront/scop/index.h"

#include "base/integer.h"
#include "cfront/scop/symbols.h"
#include "loopnest/counting/region.h"

#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/val.h>
#include <string.h>

static isl_local_space *space_of(c_place at)
{
    return isl_local_space_from_space(isl_space_set_alloc(at.scop->isl, 0, at.loop ? at.loop->depth + 1 : 0));
}

static isl_pw_aff *constant(c_place at, int64_t number)
{
    return isl_pw_aff_from_aff(isl_aff_val_on_domain(space_of(at), isl_val_int_from_si(at.scop->isl, number)));
}

bool c_affine_of(isl_pw_aff *function, affine *form)
{
    function = isl_pw_aff_coalesce(function);
    *form = (affine){0};
    if (isl_pw_aff_n_piece(function) != 1) {
        const bool is_empty = isl_pw_aff_n_piece(function) == 0;
        isl_pw_aff_free(function);
        return is_empty;
    }
    isl_aff *only = isl_pw_aff_as_aff(isl_pw_aff_gist(function, isl_pw_aff_domain(isl_pw_aff_copy(function))));
    bool plain = whole_number_of(isl_aff_get_constant_val(only), &form->constant);
    plain = plain && isl_aff_involves_dims(only, isl_dim_div, 0, isl_aff_dim(only, isl_dim_div)) == isl_bool_false;
    for (int l = 0; plain && l < isl_aff_dim(only, isl_dim_in); l++)
        plain = whole_number_of(isl_aff_get_coefficient_val(only, isl_dim_in, l), &form->coefficient[l]);
    for (int k = 0; plain && k < isl_aff_dim(only, isl_dim_param); k++) {
        const int symbol = set_symbol_in(isl_aff_get_domain_space(only), k)->number;
        plain = whole_number_of(isl_aff_get_coefficient_val(only, isl_dim_param, k),
                                &form->coefficient[C_MAX_DEPTH + symbol]);
    }
    isl_aff_free(only);
    return plain;
}

isl_aff *c_form_to_isl(const scop *s, int dimensions, const affine *form)
{
    isl_aff *f = affine_to_isl(s->isl, dimensions, form);
    FOR_EACH_LOOP (symbol, c_symbol_loops(s)) {
        f = isl_aff_set_dim_id(isl_aff_add_dims(f, isl_dim_param, 1), isl_dim_param, symbol, c_symbol_id(s, symbol));
        f = isl_aff_set_coefficient_val(f, isl_dim_param, symbol,
                                        isl_val_int_from_si(s->isl, form->coefficient[C_MAX_DEPTH + symbol]));
    }
    return f;
}

static bool constant_of(isl_pw_aff *function, int64_t *number)
{
    affine form;
    const bool is_constant = function && c_affine_of(isl_pw_aff_copy(function), &form) && !affine_loops(&form);
    *number = is_constant ? form.constant : 0;
    return is_constant;
}

bool c_index_constant(const scop *s, const c_node *n, int64_t *number)
{
    c_pin_sizes(s, n);
    isl_pw_aff *function = c_index((c_place){s, NULL, NULL}, n);
    const bool is_constant = constant_of(function, number);
    isl_pw_aff_free(function);
    return is_constant;
}

static isl_pw_aff *function_of(c_place at, const affine *form)
{
    return isl_pw_aff_from_aff(c_form_to_isl(at.scop, at.loop ? at.loop->depth + 1 : 0, form));
}

static isl_pw_aff *value_of_name(c_place at, const c_node *n)
{
    const c_variable *v = scop_variable(at.scop, n);
    if (v->role == C_SIZE) {
        const int symbol = c_symbol_of(at.scop, v);
        if (symbol < 0)
            return constant(at, v->size);
        const affine own = affine_of_loop(C_MAX_DEPTH + symbol);
        return function_of(at, &own);
    }

    const c_loop *own = at.loop;
    while (own && own->iterator != v)
        own = own->outer;
    if (!own)
        return NULL;
    isl_pw_aff *counter = isl_pw_aff_var_on_domain(space_of(at), isl_dim_set, own->depth);
    if (abs64(own->step) == 1)
        return counter;
    isl_pw_aff *start = c_index((c_place){at.scop, own->outer, NULL}, own->start);
    return isl_pw_aff_add(isl_pw_aff_add_dims(start, isl_dim_in, at.loop->depth + 1 - own->depth),
                          isl_pw_aff_scale_val(counter, isl_val_int_from_si(at.scop->isl, own->step)));
}

/* The sizes at which it does wrap around are no longer valid. */
static bool never_wraps(c_place at, isl_pw_aff *function, const c_node *n)
{
    isl_ctx *isl = at.scop->isl;
    const bool is_unsigned = n->is_unsigned || n->type.is_unsigned,
               is_narrowed = n->kind == C_CAST && n->type.bytes < 4;
    const int width = 8 * (n->type.bytes < 4 && !is_narrowed ? 4 : n->type.bytes);
    const int bits =
        strcmp(n->type.element, "_Bool") == 0 ? 1 : width - !(is_narrowed ? n->type.is_unsigned : is_unsigned);
    isl_val *limit = isl_val_2exp(isl_val_int_from_si(isl, bits));
    isl_val *least = is_unsigned ? isl_val_zero(isl) : isl_val_neg(isl_val_copy(limit));
    isl_set *values = isl_set_apply(isl_set_copy(at.where), isl_map_from_pw_aff(isl_pw_aff_copy(function)));
    isl_set *held = isl_set_lower_bound_val(isl_set_universe(isl_set_get_space(values)), isl_dim_set, 0, least);
    held = isl_set_upper_bound_val(held, isl_dim_set, 0, isl_val_sub_ui(limit, 1));

    if (at.scop->symbols)
        return c_narrow(&at.scop->symbols->valid, isl_set_complement(isl_set_params(isl_set_subtract(values, held))));
    const bool never = isl_set_is_subset(values, held) == isl_bool_true;
    isl_set_free(values);
    isl_set_free(held);
    return never;
}

isl_pw_aff *c_exact_index(c_place at, const c_node *n)
{
    isl_pw_aff *function = c_index(at, n);
    if (!function || !at.where || (!n->is_unsigned && n->kind != C_CAST))
        return function;
    return never_wraps(at, function, n) ? function : isl_pw_aff_free(function);
}

static bool varies(isl_pw_aff *function)
{
    return isl_pw_aff_involves_dims(function, isl_dim_in, 0, isl_pw_aff_dim(function, isl_dim_in)) != isl_bool_false;
}

/* Takes the operands of an operation that is not affine. With symbols, a product of sizes becomes one more, and any
 * other operation can be affine once the sizes in a factor or a divisor are pinned. */
static isl_pw_aff *of_symbols(c_place at, const c_node *n, isl_pw_aff *left, isl_pw_aff *right)
{
    const bool has_symbols = right && at.scop->symbols;
    const c_node *fixed = n->children[!has_symbols || *n->text != '*' || !varies(right)];
    isl_pw_aff_free(left);
    isl_pw_aff_free(right);
    if (!has_symbols)
        return NULL;

    c_polynomial product;
    affine form;
    if (c_polynomial_of(at.scop, n, &product) && c_polynomial_as_affine(at.scop, &product, &form))
        return function_of(at, &form);
    return c_pin_sizes(at.scop, fixed) ? c_index(at, n) : NULL;
}

static isl_pw_aff *arithmetic(c_place at, const c_node *n)
{
    const bool divides = strchr("/%>", *n->text);
    isl_pw_aff *left = divides ? c_exact_index(at, n->children[0]) : c_index(at, n->children[0]);
    isl_pw_aff *right = left ? c_index(at, n->children[1]) : NULL;
    int64_t by, factor;
    const bool by_constant = constant_of(right, &by), shifts = n->text[1] && by_constant && by >= 0 && by < 31;
    if (right && !n->text[1] && strchr("+-", *n->text))
        return *n->text == '+' ? isl_pw_aff_add(left, right) : isl_pw_aff_sub(left, right);
    if (right && c_is(n, C_BINARY, "*") && (by_constant || constant_of(left, &factor)))
        return isl_pw_aff_mul(left, right);
    if (divides && !n->text[1] && by_constant && by > 0)
        return *n->text == '/' ? isl_pw_aff_tdiv_q(left, right) : isl_pw_aff_tdiv_r(left, right);
    if (c_is(n, C_BINARY, "&") && by_constant && by > 0 && by < INT32_MAX && !(by & (by + 1))) {
        isl_pw_aff_free(right);
        return isl_pw_aff_mod_val(left, isl_val_int_from_si(at.scop->isl, by + 1));
    }
    if (!shifts || (!c_is(n, C_BINARY, "<<") && !c_is(n, C_BINARY, ">>")))
        return of_symbols(at, n, left, right);

    isl_pw_aff_free(right);
    if (*n->text == '<')
        return isl_pw_aff_mul(left, constant(at, INT64_C(1) << by));
    return isl_pw_aff_floor(isl_pw_aff_div(left, constant(at, INT64_C(1) << by)));
}

static bool is_logical(const c_node *n)
{
    return c_node_compares(n) || c_is(n, C_BINARY, "&&") || c_is(n, C_BINARY, "||") || c_is(n, C_UNARY, "!");
}

static isl_pw_aff *cases(c_place at, const c_node *n)
{
    isl_set *holds = c_condition(at, n->children[0]);
    isl_pw_aff *then = holds ? c_index(at, n->children[1]) : NULL;
    isl_pw_aff *otherwise = then ? c_index(at, n->children[2]) : NULL;
    if (otherwise)
        return isl_pw_aff_coalesce(isl_pw_aff_cond(isl_set_indicator_function(holds), then, otherwise));
    isl_set_free(holds);
    return isl_pw_aff_free(then);
}

/* A cast to a type narrower than `int`, which does not wrap back. */
static isl_pw_aff *narrowed(c_place at, const c_node *n)
{
    isl_pw_aff *function = c_index(at, n->children[0]);
    if (!function || (!at.where && varies(function)))
        return function;
    isl_set *where = at.where ? isl_set_copy(at.where) : isl_pw_aff_domain(isl_pw_aff_copy(function));
    const bool fits = never_wraps((c_place){at.scop, at.loop, where}, function, n);
    isl_set_free(where);
    return fits ? function : isl_pw_aff_free(function);
}

isl_pw_aff *c_index(c_place at, const c_node *n)
{
    if (n->type.kind != C_TYPE_INTEGER || n->type.rank || c_node_assigns(n))
        return NULL;
    if (n->kind == C_NUMBER)
        return constant(at, n->integer);
    if (n->kind == C_NAME)
        return value_of_name(at, n);
    if (is_logical(n)) {
        isl_set *holds = c_condition(at, n);
        return holds ? isl_set_indicator_function(holds) : NULL;
    }
    if (n->kind == C_BINARY)
        return arithmetic(at, n);
    if (n->kind == C_CONDITIONAL)
        return cases(at, n);
    if (n->kind == C_CAST && n->type.bytes < 4)
        return narrowed(at, n);
    if (n->kind == C_CAST)
        return n->type.bytes > n->children[0]->type.bytes ? c_exact_index(at, n->children[0])
                                                          : c_index(at, n->children[0]);
    if (!c_is(n, C_UNARY, "+") && !c_is(n, C_UNARY, "-"))
        return NULL;
    isl_pw_aff *operand = c_index(at, n->children[0]);
    return operand && *n->text == '-' ? isl_pw_aff_neg(operand) : operand;
}

static isl_set *comparison(c_place at, const c_node *n)
{
    static const struct {
        const char *text;
        isl_set *(*holds)(isl_pw_aff *left, isl_pw_aff *right);
    } signs[] = {{"<", isl_pw_aff_lt_set},  {"<=", isl_pw_aff_le_set}, {">", isl_pw_aff_gt_set},
                 {">=", isl_pw_aff_ge_set}, {"==", isl_pw_aff_eq_set}, {"!=", isl_pw_aff_ne_set}};
    isl_pw_aff *left = c_exact_index(at, n->children[0]), *right = left ? c_exact_index(at, n->children[1]) : NULL;
    for (size_t k = 0; right && k < sizeof signs / sizeof *signs; k++)
        if (strcmp(signs[k].text, n->text) == 0)
            return isl_set_coalesce(signs[k].holds(left, right));
    isl_pw_aff_free(left);
    return NULL;
}

static isl_set *connective(c_place at, const c_node *n)
{
    const bool both = *n->text == '&';
    isl_set *left = c_condition(at, n->children[0]);
    if (!left)
        return NULL;
    if (at.where)
        at.where = (both ? isl_set_intersect : isl_set_subtract)(isl_set_copy(at.where), isl_set_copy(left));
    isl_set *right = c_condition(at, n->children[1]);
    isl_set_free(at.where);
    return right ? isl_set_coalesce((both ? isl_set_intersect : isl_set_union)(left, right)) : isl_set_free(left);
}

isl_set *c_condition(c_place at, const c_node *n)
{
    if (c_node_compares(n))
        return comparison(at, n);
    if (n->kind == C_BINARY && is_logical(n))
        return connective(at, n);
    if (is_logical(n)) {
        isl_set *holds = c_condition(at, n->children[0]);
        return holds ? isl_set_complement(holds) : NULL;
    }
    isl_pw_aff *function = c_index(at, n);
    return function ? isl_pw_aff_non_zero_set(function) : NULL;
}
