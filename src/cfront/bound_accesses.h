/* A scop's reads and writes, for the bound of the whole. */
#ifndef CFRONT_BOUND_ACCESSES_H
#define CFRONT_BOUND_ACCESSES_H

#include "cfront/scop/scop.h"
#include "hbl/program/accesses.h"

access_program c_accesses_of(const scop *s);

#endif
