/* The names that a user may give to an emitted function. */
#ifndef CODEGEN_C_NAME_H
#define CODEGEN_C_NAME_H

#include "base/diag.h"

/* An ASCII letter, digit or underscore, in any locale. */
bool c_name_character(char c);
/* Whether the C library or the maths library defines it. */
bool c_name_in_library(const char *name);
/* Refuses what is no identifier, or is taken by C, its library, OpenMP or the generated code. */
bool c_name_check(const char *name, hbltile_diag *diag);

#endif
