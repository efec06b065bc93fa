/* Parts of an array as variables of their own. */
#ifndef CFRONT_SIMPLIFY_VIEWS_H
#define CFRONT_SIMPLIFY_VIEWS_H

#include "cfront/scop/scop.h"

/* `b[i].y` as `b_y[i][1]`, where `b_y` sees each structure as a row of numbers of the member's type. */
const c_node *c_member_as_element(scop *s, const c_node *member, hbltile_diag *diag);
/* For a bound: `rows[i] = …` stores a number of 8 bytes, unless the code also follows those pointers. */
const c_node *c_tables_as_numbers(scop *s, const c_node *code);
/* Makes `u[0]` and `u[1]` two arrays, if the first subscript of `u` is always a small constant. */
void c_split_time_levels(scop *s);
/* The members or the levels of an array that nothing reads later are no results either. */
void c_find_dead_views(scop *s);

#endif
