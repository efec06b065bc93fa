/* A product is that of its factors that are not 0, times that of the others. The latter is 1 if there are none, their
 * sum if there is one, and else 0 together with its slope. So the derivative is right in value and in slope, which
 * makes second derivatives right too. */
#include "ad/rules/products.h"

#include "loopnest/draft.h"

enum { MAX_ORDER = 2 };

static const expr *equals(arena *a, const expr *x, const expr *y)
{
    return expr_binary(a, EXPR_EQUAL, x, y);
}

static const expr *is_zero(arena *a, const expr *x)
{
    return equals(a, x, expr_number(a, 0));
}

/* Always 0, but with the factor's slope where the factor is 0. */
static const expr *zero_part(arena *a, const expr *factor)
{
    return expr_binary(a, EXPR_WHEN, is_zero(a, factor), factor);
}

/* The factor, or where that is 0 the constant 1. */
static const expr *nonzero_part(arena *a, const expr *factor)
{
    return expr_binary(a, EXPR_ADD, expr_binary(a, EXPR_WHEN, factor, factor), is_zero(a, factor));
}

static const value *reduced(expansion *x, const nest *n, const nest *draft, const char *role, const expr *body,
                            reduction reduce)
{
    const array *result = n->references[0].value->array;
    const value *v =
        expansion_new_value(x, expansion_new_array(x, result, arena_format(x->arena, "%s_%s", result->name, role)));
    nest *made = expansion_emit(x, draft, (reference){v, n->references[0].subscripts}, body, all_loops(n), NULL);
    if (made)
        made->reduce = reduce;
    return made ? v : NULL;
}

bool products_prepare(expansion *x, const nest *n, const nest *draft, const expr *factor, ties *t)
{
    arena *a = x->arena;
    const int order = x->facts[n->references[0].value->id]->product_order + 1;
    if (order > MAX_ORDER)
        return DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, x->at,
                         "third derivatives through the product on line %d are not supported", n->at.line);
    t->nonzero_product = reduced(x, n, draft, "nonzero", nonzero_part(a, factor), REDUCE_PRODUCT);
    t->count = t->nonzero_product ? reduced(x, n, draft, "zeros", is_zero(a, factor), REDUCE_SUM) : NULL;
    t->zero_sum = t->count ? reduced(x, n, draft, "vanishing", zero_part(a, factor), REDUCE_SUM) : NULL;
    if (t->zero_sum)
        x->facts[t->nonzero_product->id]->product_order = order;
    return t->zero_sum;
}

static const expr *product_of(arena *a, const expr *nonzero, const expr *zeros, const expr *zero_sum)
{
    const expr *single = expr_binary(a, EXPR_WHEN, equals(a, zeros, expr_number(a, 1)), zero_sum);
    return expr_binary(a, EXPR_MULTIPLY, nonzero, expr_binary(a, EXPR_ADD, is_zero(a, zeros), single));
}

const expr *products_without_point(arena *a, const ties *t, const nest *n, nest *draft, const expr *factor)
{
    affine *element = n->references[0].subscripts;
    const expr *others = product_of(
        a, expr_binary(a, EXPR_DIVIDE, draft_read(a, draft, t->nonzero_product, element), nonzero_part(a, factor)),
        expr_binary(a, EXPR_SUBTRACT, draft_read(a, draft, t->count, element), is_zero(a, factor)),
        expr_binary(a, EXPR_SUBTRACT, draft_read(a, draft, t->zero_sum, element), zero_part(a, factor)));
    if (!n->base || !n->accumulates)
        return others;
    /* A write that is dropped has no base, whatever the pad says. */
    const expr *base = draft_read(a, draft, n->base, element);
    return expr_binary(a, EXPR_MULTIPLY, others,
                       n->base->array->padded
                           ? expr_binary(a, EXPR_WHEN, draft_read(a, draft, t->nonzero_product, element), base)
                           : base);
}

const expr *products_without_base(arena *a, const ties *t, nest *draft)
{
    affine *element = draft->references[0].subscripts;
    return product_of(a, draft_read(a, draft, t->nonzero_product, element), draft_read(a, draft, t->count, element),
                      draft_read(a, draft, t->zero_sum, element));
}
