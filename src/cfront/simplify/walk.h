/* Questions about a scop's trees that its rewrites share. */
#ifndef CFRONT_SIMPLIFY_WALK_H
#define CFRONT_SIMPLIFY_WALK_H

#include "cfront/scop/scop.h"

#define C_REFUSE(diag, node, ...) (diag_set(diag, HBLTILE_UNSUPPORTED, (node)->at, __VA_ARGS__), NULL)

int c_mention_count(const c_node *n, const c_symbol *symbol);
/* Whether the scop assigns or declares a variable that the expression names. */
bool c_scop_sets_any(const scop *s, const c_node *n);
/* The variable that an element or an address lies in, or NULL. */
const c_node *c_array_of(const c_node *n);
/* Whether anything under the node assigns the array or an element of it, by that name. */
bool c_stores_to(const c_node *n, const c_symbol *array);
/* Whether a loop under the node starts by setting the variable. */
bool c_is_index_in(const c_node *n, const c_symbol *symbol);
/* Whether a cast of a pointer leaves its elements and rows as they are. */
bool c_cast_keeps_array(const c_node *cast);
/* What a loop's third part adds to its index; 0 unless that is a constant. */
int64_t c_step_of(const scop *s, const c_node *step, const c_symbol *index);
/* The tree without empty blocks, and without blocks inside blocks. */
const c_node *c_without_spare_blocks(arena *a, const c_node *n);

#endif
