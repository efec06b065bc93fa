/* A scop's statements as nests to bound. */
#ifndef CFRONT_BOUND_NESTS_H
#define CFRONT_BOUND_NESTS_H

#include "cfront/aliases.h"
#include "cfront/file.h"
#include "cfront/translate/pieces.h"

/* Adds them to the plan, for its last region. */
bool c_add_bound_nests(const scop *s, const c_aliases *aliases, const item_order *orders, const c_layout *layout,
                       c_file_plan *plan, hbltile_diag *diag);

#endif
