#include "cfront/simplify/subscripts.h"

#include "base/integer.h"
#include "cfront/scop/symbols.h"
#include "cfront/simplify/walk.h"

#include <string.h>

/* A periodic neighbour has three quotients. More of them need a loop. */
enum { MAX_QUOTIENTS = 3 };

typedef struct {
    c_place at;
    const c_node *whole;
    bool may_branch;
    c_strip *wanted;
} cutter;

bool c_has_no_points(const scop *s, isl_set *set)
{
    isl_set *given = set_at_given_values(isl_set_copy(set));
    const bool is =
        isl_set_is_empty(given) == isl_bool_true &&
        (!s->symbols || c_narrow(&s->symbols->valid, isl_set_complement(isl_set_params(isl_set_copy(set)))));
    isl_set_free(given);
    isl_set_free(set);
    return is;
}

static const c_node *in_both_cases(const cutter *c, const c_node *test)
{
    arena *a = c->at.scop->arena;
    return c->may_branch ? c_node_make(a, c->whole, C_IF, "", test, c->whole, c_node_replaced(a, c->whole, NULL, NULL))
                         : NULL;
}

static const c_node *without_choice(const cutter *c, const c_node *n)
{
    const scop *s = c->at.scop;
    isl_set *holds = c_condition(c->at, n->children[0]);
    if (!holds)
        return NULL;
    const bool never = c_has_no_points(s, isl_set_intersect(isl_set_copy(c->at.where), isl_set_copy(holds)));
    const bool always = !never && c_has_no_points(s, isl_set_subtract(isl_set_copy(c->at.where), isl_set_copy(holds)));
    isl_set_free(holds);
    if (!never && !always)
        return in_both_cases(c, n->children[0]);
    return c_node_replaced(s->arena, c->whole, n, c_node_converted(s->arena, n->children[always ? 1 : 2], &n->type));
}

/* False unless the expression is one affine form at all the points: then the affine hull of its graph is a graph. */
static bool form_at(c_place at, const c_node *n, affine *form)
{
    isl_pw_aff *function = c_index(at, n);
    if (!function)
        return false;
    if (c_affine_of(isl_pw_aff_copy(function), form))
        return !isl_pw_aff_free(function);

    isl_map *graph = isl_map_intersect_domain(isl_map_from_pw_aff(function), isl_set_copy(at.where));
    isl_map *hull = isl_map_from_basic_map(isl_basic_map_remove_divs(isl_map_affine_hull(graph)));
    if (isl_map_is_single_valued(hull) != isl_bool_true)
        return isl_map_free(hull);
    isl_pw_multi_aff *all = isl_pw_multi_aff_from_map(hull);
    const bool is_affine = c_affine_of(isl_pw_multi_aff_get_at(all, 0), form);
    isl_pw_multi_aff_free(all);
    return is_affine;
}

/* NULL if it has a symbol, or a counter that is not its loop's index. */
static const c_node *node_of_form(c_place at, const c_node *like, const affine *form)
{
    arena *a = at.scop->arena;
    const c_node *sum = c_node_long_number(a, like, form->constant);
    loop_set left = affine_loops(form);
    for (const c_loop *own = at.loop; own; own = own->outer) {
        if (!form->coefficient[own->depth] || abs64(own->step) != 1)
            continue;
        const c_node *factor = c_node_long_number(a, like, form->coefficient[own->depth]);
        sum = c_node_long(a, "+", c_node_long(a, "*", factor, c_node_name(a, like, own->iterator->symbol)), sum);
        left &= ~LOOP_BIT(own->depth);
    }
    return left ? NULL : c_node_converted(a, sum, &like->type);
}

static bool never_falls(const c_node *n, const c_symbol *index)
{
    if (n->kind == C_NAME || !c_node_mentions(n, index))
        return true;
    const bool scales = c_is(n, C_BINARY, "*") && n->children[0]->kind == C_NUMBER && n->children[0]->integer > 0;
    return (n->kind == C_CAST || scales || c_is(n, C_BINARY, "+")) && never_falls(n->children[0], index) &&
           never_falls(n->children[n->count - 1], index);
}

/* Whether the test, once it fails, fails for every greater index. */
static bool stays_false(const c_node *test, const c_symbol *index)
{
    if (c_is(test, C_BINARY, "&&"))
        return stays_false(test->children[0], index) && stays_false(test->children[1], index);
    return c_node_compares(test) && *test->text == '<' && never_falls(test->children[0], index) &&
           !c_node_mentions(test->children[1], index);
}

static bool can_strip(const c_loop *own)
{
    return own->step == 1 && (!own->iterator->is_live || own->iterator->is_inner) &&
           stays_false(own->node->children[1], own->iterator->symbol);
}

static const c_node *without_division(const cutter *c, const c_node *n)
{
    const scop *s = c->at.scop;
    affine form;
    if (form_at(c->at, n, &form)) {
        const c_node *plain = node_of_form(c->at, n, &form);
        return plain ? c_node_replaced(s->arena, c->whole, n, plain) : NULL;
    }

    int64_t divisor;
    interval range;
    if (!c_index_constant(s, n->children[1], &divisor) || divisor <= 0 || !form_at(c->at, n->children[0], &form) ||
        (*n->text == '>' && divisor > 30) || (*n->text == '&' && (divisor & (divisor + 1))) ||
        !set_range(c->at.where, &form, &range) || range.low < 0)
        return NULL;
    divisor = *n->text == '>' ? INT64_C(1) << divisor : divisor + (*n->text == '&');

    const int64_t first = range.low / divisor, quotients = (range.high / divisor) - first + 1;
    const bool is_aligned = range.low % divisor == 0 && (range.high + 1) % divisor == 0;
    for (const c_loop *own = c->at.loop; own && c->wanted && (is_aligned || quotients > MAX_QUOTIENTS);
         own = own->outer) {
        const int64_t base = divisor / gcd64(form.coefficient[own->depth], divisor);
        const affine counter = affine_of_loop(own->depth);
        interval passes;
        if (base > 1 && can_strip(own) && set_range(c->at.where, &counter, &passes) &&
            passes.high - passes.low >= base) {
            *c->wanted = (c_strip){own->node, base};
            return NULL;
        }
    }
    if (quotients < 2 || quotients > MAX_QUOTIENTS)
        return NULL;
    const c_node *dividend = c_node_converted(s->arena, n->children[0], &c_long_type);
    return in_both_cases(c,
                         c_node_test(s->arena, "<", dividend, c_node_long_number(s->arena, n, (first + 1) * divisor)));
}

static bool has_counter(const scop *s, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (has_counter(s, n->children[k]))
            return true;
    return n->kind == C_NAME && scop_variable(s, n)->role == C_ITERATOR;
}

static bool divides(const c_node *n)
{
    return c_is(n, C_BINARY, "/") || c_is(n, C_BINARY, "%") || c_is(n, C_BINARY, ">>") || c_is(n, C_BINARY, "&");
}

/* A choice is settled before its operands, and a division after them. */
static const c_node *simpler_in(const cutter *c, const c_node *n, bool is_offset)
{
    const bool is_index = is_offset && n->type.kind == C_TYPE_INTEGER && !n->type.rank;
    const c_node *made = is_index && n->kind == C_CONDITIONAL ? without_choice(c, n) : NULL;
    for (int k = 0; k < n->count && !made && !(c->wanted && c->wanted->loop); k++)
        made = simpler_in(c, n->children[k],
                          is_offset || ((n->kind == C_SUBSCRIPT || n->type.rank) && !n->children[k]->type.rank));
    if (made || (c->wanted && c->wanted->loop))
        return made;
    if (!is_index) /* outside a subscript, it is not worth a cut */
        return divides(n) && c_node_has_only_integers(n) && has_counter(c->at.scop, n->children[0])
                   ? without_division(&(cutter){c->at, c->whole, false, NULL}, n)
                   : NULL;
    if (c_node_compares(n) && has_counter(c->at.scop, n) && c_node_has_only_integers(n)) { /* as in `i - (i > 0)` */
        const c_node *choice =
            c_node_make(c->at.scop->arena, n, C_CONDITIONAL, "", n, c_node_number(c->at.scop->arena, n, 1),
                        c_node_number(c->at.scop->arena, n, 0));
        cutter inside = *c;
        inside.whole = c_node_replaced(c->at.scop->arena, c->whole, n, choice);
        return without_choice(&inside, choice);
    }
    return divides(n) && has_counter(c->at.scop, n->children[0]) ? without_division(c, n) : NULL;
}

const c_node *c_simpler_subscripts(c_place at, const c_node *n, bool may_branch, c_strip *wanted)
{
    return simpler_in(&(cutter){at, n, may_branch, wanted}, n, false);
}

/* Whether a subscript has the index other than in a remainder. */
static bool moves_with(const c_node *n, const c_symbol *index, bool is_offset)
{
    if (is_offset && (c_is(n, C_BINARY, "%") || c_is(n, C_BINARY, "&")))
        return false;
    for (int k = 0; k < n->count; k++)
        if (moves_with(n->children[k], index,
                       is_offset || ((n->kind == C_SUBSCRIPT || n->type.rank) && !n->children[k]->type.rank)))
            return true;
    return is_offset && n->symbol == index;
}

/* A part of the loop, with this value for its index. */
static const c_node *at_index(arena *a, const c_node *loop, int part, const c_node *value)
{
    const c_node *index = loop->children[0]->children[0];
    return c_node_replaced(a, loop->children[part], index, c_node_converted(a, value, &index->type));
}

/*   for (t_high = 0; t_high < passes / 2; t_high++) { body(2*t_high); body(2*t_high + 1); }  body(passes - 1); */
static const c_node *unrolled(const scop *s, c_strip strip, const c_node *high, const c_node *first)
{
    arena *a = s->arena;
    const c_node *n = strip.loop, *test = n->children[1];
    int64_t start, end;
    if (strip.base > C_MAX_TIME_LEVELS || test->children[0]->kind != C_NAME || !c_node_has_loop(n->children[3]) ||
        moves_with(n->children[3], c_node_iterator(n), false) ||
        !c_index_constant(s, n->children[0]->children[1], &start) || !c_index_constant(s, test->children[1], &end) ||
        start < 0 || end < start || end >= INT32_MAX)
        return NULL;

    end += test->text[1] == '=';
    const int64_t rounds = (end - start) / strip.base;
    c_node *body = c_node_block(a, n), *whole = c_node_block(a, n);
    for (int64_t low = 0; low < strip.base; low++)
        c_node_append(a, body, at_index(a, n, 3, c_node_long(a, "+", first, c_node_long_number(a, n, low))));
    c_node_append(a, whole,
                  c_node_counted_loop(a, high, c_node_test(a, "<", high, c_node_long_number(a, n, rounds)), body));
    for (int64_t rest = start + (rounds * strip.base); rest < end; rest++)
        c_node_append(a, whole, at_index(a, n, 3, c_node_long_number(a, n, rest)));
    return whole;
}

void c_strip_loop(scop *s, c_strip strip)
{
    arena *a = s->arena;
    const c_node *n = strip.loop, *index = n->children[0]->children[0], *base = c_node_long_number(a, n, strip.base);
    const c_node *high =
        scop_add_local(s, n, arena_format(a, "%s_high", index->symbol->name), &c_long_type, C_ITERATOR);
    const c_node *low = scop_add_local(s, n, arena_format(a, "%s_low", index->symbol->name), &c_long_type, C_ITERATOR);
    if (!low)
        return;

    const c_node *start = c_node_converted(a, n->children[0]->children[1], &index->type);
    const c_node *first = c_node_long(a, "+", start, c_node_long(a, "*", base, high));
    const c_node *made = unrolled(s, strip, high, first);
    s->has_time_levels |= made != NULL;
    if (!made) {
        const c_node *own = c_node_long(a, "+", first, low);
        const c_node *test = c_node_test(a, "&&", c_node_test(a, "<", low, base), at_index(a, n, 1, own));
        made = c_node_counted_loop(a, high, at_index(a, n, 1, first),
                                   c_node_counted_loop(a, low, test, at_index(a, n, 3, own)));
    }
    *(c_node *)n = *made;
}
