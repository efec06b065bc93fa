/* A scop's statements as they were read, before any simplifying, for a function of their own. `run` compares with
 * these, so that it also checks the simplifying. */
#ifndef CFRONT_AS_WRITTEN_H
#define CFRONT_AS_WRITTEN_H

#include "cfront/print.h"

/* False if they need the definition of a structure. */
bool c_can_stand_alone(const scop *s);
/* Whether they take the variable's value from outside. */
bool c_is_read_as_written(const scop *s, const c_variable *v);
/* Declares the variables that are not `is_declared`, and then writes the statements. */
void c_print_as_written(const c_printer *p, const bool *is_declared);

#endif
