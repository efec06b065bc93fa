/* A sum that was multiplied out of an array too large to form may be a small difference of large terms. Its error is
 * about a rounding of their magnitudes, so the run compares the two, and stops if half the digits are gone. */
#include "opt/algebra/writer.h"

#include "loopnest/draft.h"
#include "loopnest/requirement.h"

#include <float.h>
#include <math.h>

typedef struct {
    writer *writer;
    const tensor *sum;
} checker;

static nest *add_nest(checker *c, const nest *draft, const value *result, const expr *body)
{
    const reference left = {result, draft->references[0].subscripts};
    nest *n = draft_finish(c->writer->kept, draft, left, body, 0, NULL);
    writer_add(c->writer, c->sum->level, statement_of_nest(n));
    return n;
}

static const value *new_scalar(checker *c, const char *stem)
{
    return writer_new_array(c->writer, stem, 0, NULL, c->sum->type);
}

static const expr *largest_of(checker *c, nest *draft, const expr *elements)
{
    const value *largest = new_scalar(c, "largest");
    add_nest(c, draft, largest, elements)->reduce = REDUCE_MAX;
    return draft_read(c->writer->kept, draft, largest, draft->references[0].subscripts);
}

void write_check(writer *w, const tensor *t, const value *unchecked, const value *magnitude, const value *result)
{
    arena *a = w->kept;
    checker c = {w, t};
    nest *draft = draft_over_array(a, unchecked);
    affine *whole = draft->references[0].subscripts;
    draft->at = t->at;
    writer_name_loops(w, t->level, t->axes, t->rank, draft->loops);

    /* Each sum of squares must be right. Other sums may be near 0 by chance, so the largest stands for them. */
    const expr *sum = draft_read(a, draft, unchecked, whole);
    const expr *left = expr_unary(a, EXPR_ABS, sum), *terms = draft_read(a, draft, magnitude, whole);
    if (t->numerics.cancels == CANCELS_IN_SUM) {
        left = largest_of(&c, draft, left);
        terms = largest_of(&c, draft, terms);
    }

    const expr *half_the_digits = expr_number(a, sqrt(t->type == DTYPE_F32 ? FLT_EPSILON : DBL_EPSILON));
    const value *failures = new_scalar(&c, "failures");
    add_nest(&c, draft, failures,
             expr_binary(a, EXPR_LESS, left, expr_binary(a, EXPR_MULTIPLY, half_the_digits, terms)));

    const requirement digits = {REQUIRE_DIGITS, t->name, t->at, failures};
    const expr *passed = draft_read(a, draft, requirement_add(&w->builder, &t->level->body, &digits), whole);
    add_nest(&c, draft, result, expr_binary(a, EXPR_MULTIPLY, passed, sum));
}
