/* The elements that the loops touch, and so those that kernels may. Another thread may own any other element, and one
 * that only a condition on data leads to need not exist. */
#ifndef CFRONT_TRANSLATE_FOOTPRINT_H
#define CFRONT_TRANSLATE_FOOTPRINT_H

#include "cfront/file.h"
#include "cfront/scop/scop.h"

/* Those that the loops reach whatever the data. */
isl_set *c_sure_elements(const scop *s, const c_variable *v);
/* NULL, or why no kernel may do the statement's work. */
const char *c_footprint_obstacle(const scop *s, const c_statement *st);
/* Whether `v` needs no private copy to be moved as a whole, or the statement has the work to pay for one. */
bool c_private_copy_pays(const scop *s, const c_statement *st, const c_variable *v);
/* Whether a kernel for one of the statements in `has` would store to an element of `v` that the data may leave
 * unwritten. */
bool c_stores_conditionally(const scop *s, const bool *has, const c_variable *v);
/* Of an array that a routine for the statements in `has` writes. */
c_result c_result_of(const scop *s, const bool *has, const c_variable *v);
/* Of row pointers: the subscripts but the last. NULL if the data decide which the loops reach. */
isl_set *c_reached_rows(const scop *s, const c_variable *v);

/* One for C that needs the macros of c_guard_helper, and its text, which takes it. */
isl_printer *c_printer_of_isl(const scop *s);
const char *c_text_of_printer(const scop *s, isl_printer *printer);
/* Takes the map from the arguments of `HBL_MOVE` to their order, and writes
 *   for (long hbl_c0 = 0; hbl_c0 <= 199; hbl_c0 += 1)
 *     for (long hbl_c1 = 0; hbl_c1 <= hbl_c0; hbl_c1 += 1)
 *       HBL_MOVE(400 * hbl_c0 + hbl_c1); */
const char *c_loops_of_moves(const scop *s, isl_map *moves);

#endif
