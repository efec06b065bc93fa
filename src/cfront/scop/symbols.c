#include "cfront/scop/symbols.h"

#include "base/integer.h"

#include <isl/id.h>
#include <isl/val.h>

enum { POWER_BITS = 4, MAX_DEGREE = (1 << POWER_BITS) - 1, MAX_TERMS = 64 };

int c_monomial_power(c_monomial monomial, int symbol)
{
    return (int)(monomial >> POWER_BITS * symbol & MAX_DEGREE);
}

static int degree_of(c_monomial monomial)
{
    int degree = 0;
    for (int symbol = 0; symbol < C_MAX_SYMBOLS; symbol++)
        degree += c_monomial_power(monomial, symbol);
    return degree;
}

isl_id *c_symbol_id(const scop *s, int symbol)
{
    return isl_id_alloc(s->isl, arena_format(s->arena, "hbl_size%d", symbol), &s->symbols->items[symbol]);
}

loop_set c_symbol_loops(const scop *s)
{
    return s->symbols ? LOOP_BIT(s->symbols->count) - 1 : 0;
}

isl_set *c_symbol_ranges(const scop *s)
{
    isl_set *ranges = isl_set_universe(isl_space_params_alloc(s->isl, s->symbols->count));
    for (int k = 0; k < s->symbols->count; k++) {
        const c_variable *v = s->symbols->variables[k];
        const int64_t most = v && v->symbol->type.bytes < 8 ? INT32_MAX : C_MAX_SYMBOL_VALUE;
        ranges = isl_set_set_dim_id(ranges, isl_dim_param, k, c_symbol_id(s, k));
        ranges = isl_set_lower_bound_si(ranges, isl_dim_param, k, 0);
        ranges = isl_set_upper_bound_val(ranges, isl_dim_param, k, isl_val_int_from_si(s->isl, most));
    }
    return ranges;
}

/* Of a size, or without one of a product. */
static int add_symbol(const scop *s, int64_t given, const c_variable *size, c_monomial product)
{
    c_symbols *all = s->symbols;
    if (all->is_complete || all->count == C_MAX_SYMBOLS || given < 0 || given > INT32_MAX)
        return -1;
    const int number = all->count++;
    all->items[number] = (set_symbol){number, given};
    all->variables[number] = size;
    all->monomials[number] = size ? (c_monomial)1 << POWER_BITS * number : product;
    all->valid = isl_set_intersect(all->valid, c_symbol_ranges(s));
    return number;
}

static bool pin(c_symbols *all, const c_variable *size)
{
    if (all->is_pinned[size->symbol->number])
        return false;
    all->is_pinned[size->symbol->number] = all->pinned_more = true;
    return true;
}

int c_symbol_of(const scop *s, const c_variable *size)
{
    c_symbols *all = s->symbols;
    if (!all || all->is_pinned[size->symbol->number])
        return -1;
    for (int k = 0; k < all->count; k++)
        if (all->variables[k] == size)
            return k;

    const int added = size->is_inner ? -1 : add_symbol(s, size->size, size, 0);
    if (added < 0)
        pin(all, size);
    return added;
}

bool c_pin_sizes(const scop *s, const c_node *n)
{
    if (!s->symbols || s->symbols->is_complete)
        return false;
    bool pinned = n->kind == C_NAME && scop_variable(s, n)->role == C_SIZE && pin(s->symbols, scop_variable(s, n));
    for (int k = 0; k < n->count; k++)
        pinned |= c_pin_sizes(s, n->children[k]);
    return pinned;
}

static bool add_term(arena *a, c_polynomial *p, c_polynomial_term added)
{
    c_polynomial sum = {0};
    int k = 0;
    for (; k < p->count && p->terms[k].monomial < added.monomial; k++)
        *ARENA_PUSH(a, sum.terms, sum.count) = p->terms[k];
    if (k < p->count && p->terms[k].monomial == added.monomial)
        added.coefficient += p->terms[k++].coefficient;
    if (added.coefficient)
        *ARENA_PUSH(a, sum.terms, sum.count) = added;
    for (; k < p->count; k++)
        *ARENA_PUSH(a, sum.terms, sum.count) = p->terms[k];
    *p = sum;
    return sum.count <= MAX_TERMS && abs64(added.coefficient) <= C_MAX_SYMBOL_VALUE;
}

c_polynomial c_polynomial_constant(arena *a, int64_t number)
{
    c_polynomial p = {0};
    add_term(a, &p, (c_polynomial_term){number, 0});
    return p;
}

bool c_polynomial_times(arena *a, const c_polynomial *left, const c_polynomial *right, c_polynomial *product)
{
    c_polynomial made = {0};
    for (int l = 0; l < left->count; l++)
        for (int r = 0; r < right->count; r++) {
            const c_polynomial_term x = left->terms[l], y = right->terms[r];
            c_polynomial_term term = {.monomial = x.monomial + y.monomial};
            if (degree_of(x.monomial) + degree_of(y.monomial) > MAX_DEGREE ||
                !checked_mul(x.coefficient, y.coefficient, &term.coefficient) ||
                abs64(term.coefficient) > C_MAX_SYMBOL_VALUE || !add_term(a, &made, term))
                return false;
        }
    *product = made;
    return true;
}

bool c_polynomial_equal(const c_polynomial *left, const c_polynomial *right)
{
    bool are = left->count == right->count;
    for (int k = 0; are && k < left->count; k++)
        are = left->terms[k].monomial == right->terms[k].monomial &&
              left->terms[k].coefficient == right->terms[k].coefficient;
    return are;
}

bool c_polynomial_of(const scop *s, const c_node *n, c_polynomial *found)
{
    *found = (c_polynomial){0};
    if (n->type.kind != C_TYPE_INTEGER || n->type.rank)
        return false;
    if (n->kind == C_NUMBER)
        return n->integer >= -C_MAX_SYMBOL_VALUE && add_term(s->arena, found, (c_polynomial_term){n->integer, 0});
    if (n->kind == C_NAME) {
        const c_variable *v = scop_variable(s, n);
        if (v->role != C_SIZE)
            return false;
        const int symbol = c_symbol_of(s, v);
        if (symbol < 0)
            return v->size >= -C_MAX_SYMBOL_VALUE && add_term(s->arena, found, (c_polynomial_term){v->size, 0});
        return add_term(s->arena, found, (c_polynomial_term){1, s->symbols->monomials[symbol]});
    }

    /* A narrower type, or an unsigned number that has wrapped around before it is widened, would change the value. */
    if (n->kind == C_CAST) {
        const c_node *operand = n->children[0];
        return n->type.bytes >= max64(operand->type.bytes, 4) &&
               (!operand->type.is_unsigned || !operand->count || operand->type.bytes == n->type.bytes) &&
               c_polynomial_of(s, operand, found);
    }

    c_polynomial right;
    const bool adds = c_is(n, C_BINARY, "+"), multiplies = c_is(n, C_BINARY, "*");
    if ((!adds && !multiplies && !c_is(n, C_BINARY, "-")) || !c_polynomial_of(s, n->children[0], found) ||
        !c_polynomial_of(s, n->children[1], &right))
        return false;
    if (multiplies)
        return c_polynomial_times(s->arena, found, &right, found);
    for (int k = 0; k < right.count; k++) {
        const c_polynomial_term term = right.terms[k];
        if (!add_term(s->arena, found, (c_polynomial_term){adds ? term.coefficient : -term.coefficient, term.monomial}))
            return false;
    }
    return true;
}

static int64_t value_of_monomial(const c_symbols *all, c_monomial monomial)
{
    int64_t value = 1;
    for (int symbol = 0; symbol < all->count; symbol++)
        for (int power = c_monomial_power(monomial, symbol); power > 0; power--)
            value = saturating_mul(value, all->items[symbol].given);
    return value;
}

int64_t c_polynomial_value(const scop *s, const c_polynomial *p)
{
    int64_t sums[2] = {0, 0}; /* of the positive terms, and of the negative */
    for (int k = 0; k < p->count; k++) {
        int64_t *sum = &sums[p->terms[k].coefficient < 0];
        *sum = saturating_add(
            *sum, saturating_mul(abs64(p->terms[k].coefficient), value_of_monomial(s->symbols, p->terms[k].monomial)));
    }
    return sums[0] - sums[1];
}

bool c_polynomial_as_affine(const scop *s, const c_polynomial *p, affine *form)
{
    const c_symbols *all = s->symbols;
    *form = (affine){0};
    for (int k = 0; k < p->count; k++) {
        const c_monomial monomial = p->terms[k].monomial;
        if (!monomial) {
            form->constant = p->terms[k].coefficient;
            continue;
        }

        int symbol = 0;
        while (symbol < all->count && all->monomials[symbol] != monomial)
            symbol++;
        if (symbol == all->count && add_symbol(s, value_of_monomial(all, monomial), NULL, monomial) < 0)
            return false;
        form->coefficient[C_MAX_DEPTH + symbol] = p->terms[k].coefficient;
    }
    return true;
}

bool c_narrow(isl_set **valid, isl_set *holds)
{
    holds = isl_set_coalesce(isl_set_intersect(isl_set_copy(*valid), holds));
    isl_basic_set_list *pieces = isl_set_get_basic_set_list(holds);
    isl_set_free(holds);

    bool has_given = false;
    for (int k = 0; !has_given && k < isl_basic_set_list_size(pieces); k++) {
        isl_set *piece = isl_set_from_basic_set(isl_basic_set_list_get_at(pieces, k));
        isl_set *given = set_at_given_values(isl_set_copy(piece));
        has_given = isl_set_is_empty(given) == isl_bool_false;
        isl_set_free(given);
        isl_set_free(has_given ? *valid : piece);
        if (has_given)
            *valid = piece;
    }
    isl_basic_set_list_free(pieces);
    return has_given;
}
