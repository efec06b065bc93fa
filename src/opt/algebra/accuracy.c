/* With u the unit roundoff, let a be a contraction whose products have magnitudes that add up to A, and let b be exact.
 * As written, (a - b) K is off by about u (A + |a - b|) |K|. Split into a K - b K, it is off by u (A + |b|) |K|, which
 * is no more than twice that, since |b| <= A + |a - b|. If a is exact too, there is no A, and the split can lose every
 * digit. A square is off by u A |a| as written, and by u A^2 multiplied out, so that is never safe. */
#include "opt/algebra/accuracy.h"

#include <math.h>

enum {
    MAX_VISITS = 256,      /* tensors that one search of ancestors looks at */
    NETWORK_SUMS = 3,      /* summed indices of a tensor network, which grows exponentially and is huge at any size */
    HUGE_OVER_OPERAND = 16 /* an array that is less than this many times its largest operand is never huge */
};

/* Arrays of these many elements are not meant to be formed: 8 GiB in f64, or 128 MiB beside sparse data. */
static const double HUGE_ELEMENTS = 0x1p30, HUGE_ELEMENTS_IF_SPARSE = 0x1p24;
/* A constant further from 1 than this is there to bring numbers into range. */
static const double EXTREME_CONSTANT = 0x1p20;

/* Whether the factor has every index that the term's factors have. */
static bool spans(const term *t, const factor *f)
{
    return factor_indices(f) == term_factor_indices(t, UINT64_MAX);
}

static bool is_outer_product(const term *t)
{
    FOR_EACH_FACTOR (f, t)
        if (spans(t, f))
            return false;
    return t->factor_count > 1;
}

bool accuracy_is_rounded(const term *t)
{
    FOR_EACH_FACTOR (f, t)
        if (f->tensor->numerics.rounded && spans(t, f))
            return true;
    return term_sums(t) || is_outer_product(t);
}

bool accuracy_has_identity(const term *t)
{
    FOR_EACH_FACTOR (f, t)
        if (f->tensor->numerics.has_identity)
            return true;
    return term_is_diagonal(t);
}

/* Whether the two are elements of one array or formula, with opposite signs, as in h[i] - h[j]. Where they coincide,
 * their rounding errors cancel as written. */
static bool is_own_difference(const term *s, const term *t)
{
    if (s->factor_count != t->factor_count || (s->coefficient < 0) == (t->coefficient < 0))
        return false;

    factor_set left = first_bits(t->factor_count);
    FOR_EACH_FACTOR (f, s)
        FOR_EACH_BIT (k, left)
            if (t->factors[k].tensor == f->tensor) {
                left &= ~BIT(k);
                break;
            }
    return !left;
}

/* A smaller term, such as a mean, has one error for many elements of the sum, which may cancel as written. */
static bool bounds_error(const polynomial *sum, const term *t)
{
    return accuracy_is_rounded(t) &&
           polynomial_varying_axes(&(polynomial){1, (term[]){*t}}) == polynomial_varying_axes(sum);
}

/* The paths of a Jacobian all have its identity, and are split so that the identity can be removed. */
bool accuracy_may_split(const polynomial *sum)
{
    bool any_rounded = false, all_identities = true;
    FOR_EACH_TERM (t, sum) {
        any_rounded = any_rounded || bounds_error(sum, t);
        all_identities &= accuracy_has_identity(t);
        for (const term *earlier = sum->terms; earlier < t; earlier++)
            if (is_own_difference(earlier, t))
                return false;
    }
    return sum->count <= 1 || any_rounded || all_identities;
}

bool accuracy_is_extreme(double constant)
{
    return fmax(fabs(constant), 1 / fabs(constant)) > EXTREME_CONSTANT;
}

bool accuracy_normalizes(const term *product, bool derived)
{
    if (is_outer_product(product) || accuracy_has_identity(product))
        return false;

    bool scaled = !derived && product->factor_count && accuracy_is_extreme(product->coefficient);
    FOR_EACH_FACTOR (f, product) {
        const tensor_numerics *n = &f->tensor->numerics;
        if (n->is_huge || (derived && n->generated && spans(product, f)))
            return false;
        FOR_EACH_FACTOR (scale, product)
            scaled |= scale != f && scale->tensor->numerics.is_scale && !(factor_indices(scale) & ~factor_indices(f));
    }
    return scaled;
}

static double stored_size(const tensor *t)
{
    return t->size * t->density;
}

/* Of the arrays that the terms are generated from. */
static double largest_operand(const polynomial *p)
{
    double largest = 1;
    FOR_EACH_TERM (t, p)
        FOR_EACH_FACTOR (f, t) {
            const tensor_numerics *n = &f->tensor->numerics;
            const double own = stored_size(f->tensor);
            largest = fmax(largest, n->generated || n->is_huge ? fmin(own, n->largest_operand) : own);
        }
    return largest;
}

static bool is_too_large(const graph *g, double elements, double operand)
{
    return elements > HUGE_OVER_OPERAND * operand &&
           elements >= (g->is_sparse ? HUGE_ELEMENTS_IF_SPARSE : HUGE_ELEMENTS);
}

bool accuracy_sum_is_huge(const graph *g, const polynomial *sum)
{
    FOR_EACH_TERM (t, sum)
        FOR_EACH_FACTOR (f, t)
            if (f->tensor->sparse_axes && is_too_large(g, f->tensor->size, largest_operand(sum)))
                return true;
    return false;
}

static bool depends(graph *g, tensor *t, const tensor *earlier, int *visits_left)
{
    tensor_numerics *n = &t->numerics;
    if (t == earlier)
        return true;
    if (n->birth < earlier->numerics.birth || n->dependence_search == g->searches)
        return false;
    if (--*visits_left < 0)
        return true;

    n->dependence_search = g->searches;
    g->effort += 2;
    if (t->written_definition) {
        FOR_EACH_TERM (each, t->written_definition)
            FOR_EACH_FACTOR (f, each)
                if (depends(g, f->tensor, earlier, visits_left))
                    return true;
    }
    const recipe *r = t->written ? t->written : t->recipe;
    for (int k = 0; k < r->need_count; k++)
        if (depends(g, r->needs[k], earlier, visits_left))
            return true;
    return false;
}

/* Whether `t` is `earlier`, or was computed from it as written. In doubt, it is. */
static bool depends_on(graph *g, tensor *t, const tensor *earlier)
{
    int visits_left = MAX_VISITS;
    g->searches++;
    return depends(g, t, earlier, &visits_left);
}

/* A formula may spell the sum out again, so what counts is whether it reads all that the sum reads. */
static bool depends_on_sum(graph *g, tensor *t, const tensor *sum)
{
    if (depends_on(g, t, sum))
        return true;

    FOR_EACH_TERM (each, sum->written_definition)
        FOR_EACH_FACTOR (f, each)
            if (t->numerics.birth < f->tensor->numerics.birth)
                return false;
    FOR_EACH_TERM (each, sum->written_definition)
        FOR_EACH_FACTOR (f, each)
            if (!depends_on(g, t, f->tensor))
                return false;
    return true;
}

/* Every square in the program, were it written out in full, comes from two factors of one term as it is written, which
 * have an ancestor in common. This looks for those. */
typedef struct {
    graph *graph;
    int stamp, visits_left;
    const factor *from;    /* the factor whose ancestors are being visited */
    bool squares_huge_sum; /* which is multiplied out all the same */
} square_search;

static bool is_single_factor(const polynomial *p)
{
    return p->count == 1 && p->terms->factor_count == 1 && !term_sums(p->terms);
}

/* An outer product has no sum that could cancel. A large Jacobian's sums are mostly over its identity. */
static bool may_be_squared(const tensor *t)
{
    const polynomial *p = t->written_definition;
    const tensor_numerics *n = &t->numerics;
    if (n->is_huge || (n->derived && n->has_identity && n->generated) || is_single_factor(p))
        return true;
    return p->count == 1 && !term_sums(p->terms) && (is_outer_product(p->terms) || term_is_diagonal(p->terms));
}

static void note_squared(square_search *s, tensor *t)
{
    tensor_numerics *n = &t->numerics;
    if (!t->written_definition || n->sealed || n->squared_in == s->stamp)
        return;

    n->squared_in = s->stamp;
    n->sealed = !may_be_squared(t);
    if (n->sealed)
        return;

    s->squares_huge_sum |= n->is_huge && t->written_definition->count > 1;
    FOR_EACH_TERM (each, t->written_definition)
        FOR_EACH_FACTOR (f, each)
            note_squared(s, f->tensor);
}

/* The product of A x and A y would square A. It is enough that one of them is computed. */
static void note_common_operand(const factor *one, const factor *other)
{
    tensor *smaller = one->tensor->size < other->tensor->size ? one->tensor : other->tensor;
    const tensor_numerics *first = &one->tensor->numerics, *second = &other->tensor->numerics;
    if (!one->derived && first->sum_count && second->sum_count && !may_be_squared(smaller))
        smaller->numerics.sealed = true;
}

static void visit_ancestors(square_search *s, tensor *t)
{
    tensor_numerics *n = &t->numerics;
    const bool is_open = t->written_definition && !n->sealed;
    if (n->square_search == s->stamp) {
        if (n->reached_from != s->from && is_open)
            note_squared(s, t);
        else if (n->reached_from != s->from && t->rank)
            note_common_operand(n->reached_from, s->from);
        return;
    }

    n->square_search = s->stamp;
    n->reached_from = s->from;
    if (!is_open)
        return;
    if (--s->visits_left < 0 && !n->is_huge) {
        n->sealed = true;
        return;
    }
    FOR_EACH_TERM (each, t->written_definition)
        FOR_EACH_FACTOR (f, each)
            visit_ancestors(s, f->tensor);
}

/* Gives whether the term squares a huge sum. */
static bool seal_squares(graph *g, const term *t)
{
    int defined = 0;
    FOR_EACH_FACTOR (f, t)
        defined += f->tensor->written_definition && !f->tensor->numerics.sealed;

    square_search s = {.graph = g, .stamp = ++g->searches};
    for (s.from = t->factors; defined > 1 && s.from < t->factors + t->factor_count; s.from++) {
        s.visits_left = MAX_VISITS;
        visit_ancestors(&s, s.from->tensor);
    }
    return s.squares_huge_sum;
}

static void seal_sums(const graph *g, tensor *t, int *visits_left)
{
    tensor_numerics *n = &t->numerics;
    if (!t->written_definition || n->sealed || n->square_search == g->searches || --*visits_left < 0)
        return;

    n->square_search = g->searches;
    n->sealed = t->written_definition->count > 1 && !n->is_huge;
    FOR_EACH_TERM (each, t->written_definition)
        FOR_EACH_FACTOR (f, each)
            seal_sums(g, f->tensor, visits_left);
}

/* Whether each pass of the block solves with the same matrix, for a right side that follows one carried array alone. */
static bool repeats_step(graph *g, tensor *matrix, tensor *right)
{
    const repetition *r = g->current->repetition;
    int followed = 0;
    for (int k = 0; r && k < r->carried_count && followed < 2; k++) {
        if (depends_on(g, matrix, g->current->carried[k]))
            return false;
        followed += depends_on(g, right, g->current->carried[k]);
    }
    return followed == 1;
}

/* Refinement gains digits only from the true residual, even if a derivative wrote it. */
bool accuracy_note_solve(graph *g, tensor *matrix, tensor *right)
{
    if (g->fast_math || (!depends_on(g, right, matrix) && !repeats_step(g, matrix, right)))
        return false;

    int visits_left = MAX_VISITS;
    g->searches++;
    seal_sums(g, right, &visits_left);
    right->numerics.sealed = true;
    return true;
}

/* An inverse that the user multiplies by something from its own matrix is being checked or refined. */
static void seal_checked_inverses(graph *g, const term *t)
{
    FOR_EACH_FACTOR (inverse, t) {
        tensor_numerics *n = &inverse->tensor->numerics;
        FOR_EACH_FACTOR (other, t)
            if (n->inverts && !inverse->derived && other->tensor != inverse->tensor)
                n->sealed |= accuracy_note_solve(g, n->inverts, other->tensor);
    }
}

static void note_term(graph *g, tensor *t, const term *each)
{
    tensor_numerics *n = &t->numerics;
    double largest = 0;
    int sums_below = 0;
    FOR_EACH_FACTOR (f, each) {
        const tensor_numerics *own = &f->tensor->numerics;
        largest = fmax(largest, f->tensor->size);
        n->generated |= own->generated && f->tensor->size >= t->size;
        n->is_constant &= own->is_constant;
        n->has_mask |= own->has_mask;
        if (own->is_huge && own->cancels > n->cancels)
            n->cancels = own->cancels;
        if ((own->generated || f->tensor->size >= t->size) && own->sum_count > sums_below)
            sums_below = own->sum_count;
    }

    const int sums = each->index_count - __builtin_popcountll(term_axis_indices(each)) + sums_below;
    n->sum_count = sums > n->sum_count ? sums : n->sum_count;
    n->generated |= largest < t->size && (each->factor_count > 1 || term_is_diagonal(each));
    n->rounded |= accuracy_is_rounded(each);
    n->has_identity |= accuracy_has_identity(each);

    if (seal_squares(g, each))
        n->cancels = CANCELS_IN_SQUARE;
    seal_checked_inverses(g, each);
}

static bool solves(const polynomial *p)
{
    FOR_EACH_TERM (t, p)
        FOR_EACH_FACTOR (f, t)
            if (f->tensor->kind == TENSOR_INVERSE || f->tensor->numerics.inverts)
                return true;
    return false;
}

void accuracy_note(graph *g, tensor *t, const polynomial *definition)
{
    tensor_numerics *n = &t->numerics;
    if (g->fast_math)
        return;

    n->is_constant = true;
    n->solves = solves(definition);
    FOR_EACH_TERM (each, definition)
        note_term(g, t, each);
    n->is_scale = is_single_factor(definition) && definition->terms->factors->tensor->numerics.is_scale;

    n->largest_operand = largest_operand(definition);
    const bool is_network = definition->count == 1 && n->generated && n->sum_count >= NETWORK_SUMS &&
                            t->size >= HUGE_OVER_OPERAND * n->largest_operand;
    n->is_huge = is_network || is_too_large(g, stored_size(t), n->largest_operand);
    if (n->is_huge && !n->cancels && !accuracy_may_split(definition))
        n->cancels = CANCELS_IN_SUM;
    n->is_checked = n->cancels && !n->is_huge;
    n->sealed |= n->is_checked;
}

/* Whether the term only adds or subtracts its one factor. */
static bool only_adds(const term *t)
{
    return t->factor_count == 1 && fabs(t->coefficient) == 1 && !term_sums(t);
}

static bool is_copy(const polynomial *p)
{
    return p->count == 1 && only_adds(p->terms);
}

static bool is_elementwise(const polynomial *p)
{
    FOR_EACH_TERM (t, p)
        if (term_sums(t) || accuracy_has_identity(t))
            return false;
    return p->count > 0 && !solves(p);
}

/* Zeros off a diagonal, or from padding. Stored, they turn an infinity into NaN; written into a product, they do not.
 */
static bool stores_zeros(const polynomial *p)
{
    FOR_EACH_TERM (t, p) {
        if (term_is_diagonal(t))
            return true;
        FOR_EACH_FACTOR (f, t)
            if (f->tensor->kind == TENSOR_FORMULA && f->tensor->formula.padded_count && !term_sums(t))
                return true;
    }
    return false;
}

/* Whether a product is divided, or scaled at each element, perhaps to keep it in range. */
static bool is_scaled(const polynomial *p)
{
    FOR_EACH_TERM (t, p)
        FOR_EACH_FACTOR (f, t) {
            const bool divides = f->tensor->kind == TENSOR_FORMULA && f->tensor->formula.divides;
            if (t->factor_count > 1 && f->tensor->numerics.is_scale && (divides || !term_sums(t)))
                return true;
        }
    return false;
}

/* The rounding of a residual A x - b is mostly harmless to a later solve with A, and that of A'A x - A'b is not. So
 * data is only taken apart from a model that is far larger than its parameters, where that changes the order of cost.
 */
static bool is_small_residual(const tensor *sum)
{
    bool has_data = false;
    FOR_EACH_TERM (t, sum->definition) {
        if (!accuracy_is_rounded(t))
            has_data = true;
        else if (sum->size > HUGE_OVER_OPERAND * largest_operand(&(polynomial){1, (term[]){*t}}))
            return false;
    }
    return has_data && !sum->numerics.has_identity;
}

static bool may_multiply_out(graph *g, const term *t, const factor *read)
{
    const tensor *of = read->tensor;
    const polynomial *p = of->definition;
    const bool derived = read->derived || of->numerics.derived;
    if (solves(p) && !read->derived && !of->numerics.inverts)
        return false;
    if ((p->count > 1 && !derived) || (p->count == 0 && !read->derived))
        return false;

    if (p->count > 1 && is_small_residual(of) && !solves(&(polynomial){1, (term[]){*t}}))
        return false;
    if (!derived && is_scaled(p))
        return false;

    FOR_EACH_FACTOR (other, t) {
        if (other == read)
            continue;
        if (!derived && !of->numerics.inverts && stores_zeros(p) && !other->tensor->numerics.is_constant)
            return false;
        if (p->count > 1 && depends_on_sum(g, other->tensor, of))
            return false;
    }
    return true;
}

bool accuracy_may_substitute(graph *g, const tensor *user, const tensor *of)
{
    if (g->fast_math || of->kind != TENSOR_ARRAY)
        return true;
    if (of->numerics.sealed)
        return false;
    if (of->numerics.is_huge && (of->numerics.rounded || of->numerics.has_identity || g->is_sparse))
        return true;
    if (is_elementwise(user->definition) && is_elementwise(of->definition))
        return is_copy(of->definition) && is_copy(user->definition);
    if (!is_copy(user->definition) && !accuracy_may_split(of->definition))
        return false;

    FOR_EACH_TERM (t, user->definition)
        FOR_EACH_FACTOR (f, t)
            if (f->tensor == of && !only_adds(t) && !may_multiply_out(g, t, f))
                return false;
    return true;
}

bool accuracy_may_cancel(const tensor *user, const tensor *of)
{
    return user->numerics.derived || of->numerics.is_huge || of->numerics.solves || solves(user->definition);
}

bool accuracy_may_expand_matrix(const graph *g, const tensor *of)
{
    return g->fast_math || (!of->numerics.sealed && !solves(of->definition) &&
                            (of->numerics.has_identity || accuracy_may_split(of->definition)));
}

bool accuracy_must_avoid(const graph *g, const tensor *user, const tensor *of)
{
    if (g->fast_math || of->definition->count < 2 || of->numerics.is_huge || of->numerics.has_identity)
        return false;

    FOR_EACH_TERM (t, user->definition)
        FOR_EACH_FACTOR (f, t)
            if (f->tensor == of && !only_adds(t))
                return true;
    return false;
}

bool accuracy_is_avoided(const tensor *sum)
{
    if (sum->holds)
        return false;

    FOR_EACH_TERM (t, sum->definition) {
        if (!bounds_error(sum->definition, t))
            continue;
        if (term_sums(t) || is_outer_product(t))
            return true;
        FOR_EACH_FACTOR (f, t)
            if (f->tensor->numerics.rounded && spans(t, f) && !f->tensor->holds)
                return true;
    }
    return false;
}

bool accuracy_is_pinned(const tensor *t)
{
    return t->numerics.is_pinned && t->definition == t->written_definition;
}
