/* A scop's reads and writes, for the bound of the whole. */
#ifndef CFRONT_BOUND_ACCESSES_H
#define CFRONT_BOUND_ACCESSES_H

#include "cfront/aliases.h"
#include "hbl/program/accesses.h"

/* They are incomplete if, and only if, some array has two names. */
access_program c_accesses_of(const scop *s, const c_aliases *aliases);

#endif
