/* From one statement's syntax to the program's statements. */
#ifndef LANG_LOWER_LOWER_H
#define LANG_LOWER_LOWER_H

#include "lang/lower/scope.h"

/* One nest for each set of summed indices, after those of the sums that need an array of their own. */
bool lower_assignment(scope *s, const clause *c);
bool lower_whole_copy(scope *s, const clause *c);
/* The comparison of an `until`, as a nest that is not added to the program. NULL on failure. */
nest *lower_condition(scope *s, const clause *c);
bool lower_derivative(scope *s, const clause *c);
bool lower_detach(scope *s, const clause *c);
/* After the last statement, since a `through` holds wherever it stands. */
bool lower_through(scope *s);
bool lower_call(scope *s, const clause *c);
bool lower_orthonormal(scope *s, const clause *c);
/* The claims that were made before their arrays' first uses, which are about the inputs. */
bool lower_early_claims(scope *s);
/* With the clauses that follow it and are inside it. */
bool lower_block(scope *s, const clause *c);
/* Of a finished block, so that a `reverse` can name it. */
void lower_note_label(scope *s, const clause *c, repetition *r);
bool lower_reverse_head(scope *s, const clause *c, repetition *r);
/* At the start of the body. */
bool lower_restored(scope *s, const clause *c, repetition *r);
bool lower_clauses(scope *s, const clause *first, int count);

#endif
