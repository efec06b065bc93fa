/* A scop's statements as nests to bound. */
#ifndef LOOPNEST_C_BOUND_NESTS_H
#define LOOPNEST_C_BOUND_NESTS_H

#include "loopnest/c/file.h"
#include "loopnest/c/pieces.h"

/* Adds them to the plan, for its last region, and sets that region's compulsory bytes. */
bool c_add_bound_nests(const scop *s, const item_order *orders, const c_layout *layout, c_file_plan *plan,
                       hbltile_diag *diag);

#endif
