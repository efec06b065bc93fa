/* Translated statements as a program in the language. */
#ifndef CFRONT_TRANSLATE_ECHO_H
#define CFRONT_TRANSLATE_ECHO_H

#include "base/text.h"
#include "cfront/translate/translate.h"

/* Start from c_echo_start. */
typedef struct {
    const scop *scop;
    storage_table table;
    text body;
    int size_count, line_count;
    loop *sizes;                        /* as the text has left them */
    position *places;                   /* in the C file, of each line of the body */
    bool *is_written, *needs_old_value; /* for each variable */
    bool may_meet_nan; /* its last output counts the extremes that are NaN, and that C may give otherwise */
} echo;

echo *c_echo_start(const scop *s);
void c_echo_add(echo *e, const c_step *root);
void c_echo_comment(echo *e, position at, const char *comment);

typedef struct {
    const char *text;
    const program *program; /* whose statements have their places in the C file */
} echoed;

/* Its outputs are all the variables that it writes, or with `only_live` those that may be read after the scop. */
bool c_echo_finish(echo *e, bool only_live, echoed *result, hbltile_diag *diag);
/* Its outputs are the derivatives of the variables `of` by the values that those of `by` have at the start. */
bool c_echo_finish_adjoint(echo *e, int of_count, const c_variable *const *of, int by_count,
                           const c_variable *const *by, echoed *result, hbltile_diag *diag);

#endif
