#include "lang/print.h"

#include "base/integer.h"
#include "base/text.h"
#include "lang/notation.h"
#include "loopnest/draft.h"
#include "loopnest/number.h"
#include "loopnest/operations.h"

#include <inttypes.h>
#include <math.h>

typedef enum { BINDS_COMPARISON, BINDS_SUM, BINDS_PRODUCT, BINDS_SIGN, BINDS_POWER, BINDS_ATOM } binding;

static void write_affine(text *t, const affine *f, const nest *n)
{
    size_t start = t->length;
    for (int l = 0; l < n->loop_count; l++) {
        int64_t coefficient = f->coefficient[l];
        if (!coefficient)
            continue;
        text_add(t, "%s", coefficient < 0 ? "-" : t->length > start ? "+" : "");
        if (abs64(coefficient) != 1)
            text_add(t, "%" PRId64 "*", abs64(coefficient));
        text_add(t, "%s", n->loops[l].name);
    }
    if (t->length == start)
        text_add(t, "%" PRId64, f->constant);
    else if (f->constant)
        text_add(t, "%+" PRId64, f->constant);
}

static void write_reference(text *t, const reference *r, const nest *n)
{
    const array *of = r->value->array;
    text_add(t, "%s", of->name);
    for (int axis = 0; axis < of->rank; axis++) {
        text_add(t, "%s", axis ? "," : "[");
        write_affine(t, &r->subscripts[axis], n);
    }
    if (of->rank)
        text_add(t, "]");
}

static binding binding_of(const expr *e)
{
    if (e->kind == EXPR_NEGATE || (e->kind == EXPR_NUMBER && signbit(e->number)))
        return BINDS_SIGN;
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT)
        return BINDS_SUM;
    if (e->kind == EXPR_MULTIPLY || e->kind == EXPR_DIVIDE)
        return BINDS_PRODUCT;
    return e->kind == EXPR_POWER ? BINDS_POWER : expr_has(e->kind, OP_COMPARISON) ? BINDS_COMPARISON : BINDS_ATOM;
}

/* In parentheses if it binds less tightly than `least`. */
static void write_expr(text *t, const expr *e, const nest *n, binding least);

static void write_operation(text *t, const expr *e, const nest *n)
{
    const char *spelling = expr_spelling(e->kind);
    binding own = binding_of(e);
    if (expr_has(e->kind, OP_FUNCTION)) {
        for (int k = 0; k < expr_operand_count(e->kind); k++) {
            text_add(t, k ? ", " : "%s(", spelling);
            write_expr(t, e->operand[k], n, BINDS_SUM);
        }
        text_add(t, ")");
    } else if (e->kind == EXPR_IMAGINARY) {
        text_add(t, "%sj", number_print(t->arena, e->operand[0]->number));
    } else if (e->kind == EXPR_NEGATE) {
        text_add(t, "-");
        write_expr(t, e->operand[0], n, BINDS_POWER);
    } else if (e->kind == EXPR_POWER) {
        write_expr(t, e->operand[0], n, BINDS_ATOM);
        text_add(t, "^");
        write_expr(t, e->operand[1], n, BINDS_SIGN);
    } else {
        write_expr(t, e->operand[0], n, own == BINDS_COMPARISON ? BINDS_SUM : own);
        text_add(t, " %s ", spelling);
        write_expr(t, e->operand[1], n, own + 1);
    }
}

static void write_expr(text *t, const expr *e, const nest *n, binding least)
{
    if (binding_of(e) < least) {
        text_add(t, "(");
        write_expr(t, e, n, BINDS_COMPARISON);
        text_add(t, ")");
    } else if (e->kind == EXPR_NUMBER) {
        text_add(t, "%s", isnan(e->number) ? "(inf - inf)" : number_print(t->arena, e->number));
    } else if (e->kind == EXPR_READ) {
        write_reference(t, &n->references[e->reference], n);
    } else if (e->kind == EXPR_INDEX) {
        text_add(t, "value(");
        write_affine(t, e->index, n);
        text_add(t, ")");
    } else {
        write_operation(t, e, n);
    }
}

static occurrences occurrences_in(const expr *e, const nest *n)
{
    if (e->kind == EXPR_READ)
        return (occurrences){.used = reference_loops(&n->references[e->reference])};
    if (e->kind == EXPR_INDEX)
        return (occurrences){.used = affine_loops(e->index)};
    occurrences operands[2] = {0};
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        operands[k] = occurrences_in(e->operand[k], n);
    return notation_occurrences(e, operands[0], operands[1]);
}

/* Whether the parser sums each of the terms over exactly these loops, without being told. */
static bool implies_sum(const expr *e, const nest *n, loop_set summed)
{
    for (;; e = e->operand[0]) {
        bool has_more = binding_of(e) == BINDS_SUM;
        occurrences term = occurrences_in(has_more ? e->operand[1] : e, n);
        if (summed & (~term.used | term.ambiguous))
            return false;
        if (!has_more)
            return true;
    }
}

static void write_right_side(text *t, const expr *body, const nest *n, loop_set fixed)
{
    loop_set summed = all_loops(n) & ~reference_loops(&n->references[0]) & ~fixed;
    bool is_sum = n->reduce == REDUCE_SUM;
    if (is_sum ? implies_sum(body, n, summed)
               : n->reduce != REDUCE_PRODUCT || !(summed & ~occurrences_in(body, n).used)) {
        write_expr(t, body, n, BINDS_SUM);
        return;
    }
    text_add(t, is_sum ? "sum(" : "prod(");
    for (; summed; summed &= summed - 1)
        text_add(t, "%s%s", n->loops[__builtin_ctz(summed)].name, summed & (summed - 1) ? ", " : ": ");
    write_expr(t, body, n, BINDS_SUM);
    text_add(t, ")");
}

const char *print_affine(arena *a, const affine *f, const nest *n)
{
    text t = {.arena = a};
    write_affine(&t, f, n);
    return text_string(&t);
}

const char *print_reference(arena *a, const reference *r, const nest *n)
{
    text t = {.arena = a};
    write_reference(&t, r, n);
    return text_string(&t);
}

const char *print_expr(arena *a, const expr *e, const nest *n)
{
    text t = {.arena = a};
    write_expr(&t, e, n, BINDS_SUM);
    return text_string(&t);
}

const char *print_comparison(arena *a, const expr *e, const nest *n)
{
    text t = {.arena = a};
    write_expr(&t, e, n, BINDS_COMPARISON);
    if (binding_of(e) != BINDS_COMPARISON)
        text_add(&t, " != 0");
    return text_string(&t);
}

const char *print_assignment(const nest *n)
{
    static const char *const signs[] = {
        [REDUCE_SUM] = "+=", [REDUCE_MAX] = "max=", [REDUCE_MIN] = "min=", [REDUCE_PRODUCT] = "*="};
    return n->reduce == REDUCE_SUM && !n->accumulates ? "=" : signs[n->reduce];
}

/* `f >= 0` or `f != 0`, with no minus sign before an index: "j <= i", "j < i", "i != j". */
static void write_condition(text *t, const affine *f, const nest *n, bool excludes)
{
    affine sides[2] = {0};
    for (int l = 0; l < n->loop_count; l++)
        sides[f->coefficient[l] > 0].coefficient[l] = abs64(f->coefficient[l]);
    bool strict = !excludes && f->constant == -1;
    if (!strict && affine_loops(&sides[0]) && (f->constant > 0 || !affine_loops(&sides[1])))
        sides[1].constant = f->constant;
    else if (!strict)
        sides[0].constant = -f->constant;
    write_affine(t, &sides[0], n);
    text_add(t, excludes ? " != " : strict ? " < " : " <= ");
    write_affine(t, &sides[1], n);
}

const char *print_nest(arena *a, const nest *n)
{
    return print_nest_within(a, n, 0);
}

const char *print_nest_within(arena *a, const nest *n, loop_set fixed)
{
    text t = {.arena = a};
    bool subtracts = n->reduce == REDUCE_SUM && n->accumulates && n->body->kind == EXPR_NEGATE;
    write_reference(&t, &n->references[0], n);
    text_add(&t, " %s ", subtracts ? "-=" : print_assignment(n));
    write_right_side(&t, subtracts ? n->body->operand[0] : n->body, n, fixed);
    for (int k = 0; k < n->constraint_count; k++) {
        text_add(&t, " %s ", k ? "and" : "where");
        write_condition(&t, &n->constraints[k], n, false);
    }
    for (int k = 0; k < n->exclusion_count; k++) {
        text_add(&t, " %s ", k || n->constraint_count ? "and" : "where");
        write_condition(&t, &n->exclusions[k], n, true);
    }
    for (int k = 0; k < n->stored_count; k++)
        text_add(&t, " %s stored(%s)", k || n->constraint_count || n->exclusion_count ? "and" : "where",
                 print_reference(a, &n->references[n->stored[k]], n));
    return text_string(&t);
}
