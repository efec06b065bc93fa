/* The reads and writes of a statement without loops. */
#ifndef CFRONT_SCOP_ACCESSES_H
#define CFRONT_SCOP_ACCESSES_H

#include "cfront/scop/index.h"

/* Adds those of the scop's last statement, with subscripts as C has them. `at.where` is its domain. */
bool c_accesses_add(scop *s, c_place at, const c_node *statement, hbltile_diag *diag);

#endif
