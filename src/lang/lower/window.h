/* Takes the indices of enclosing `for` blocks out of one statement: where a subscript has one, the statement works on a
 * window of the array, which moves from pass to pass. */
#ifndef LANG_LOWER_WINDOW_H
#define LANG_LOWER_WINDOW_H

#include "lang/lower/resolve.h"

typedef struct {
    scope *scope;
    const resolved *resolved;
    struct window **of_mention; /* NULL for those that do not move */
} windows;

/* Rewrites the subscripts of the mentions that move, to be those of their windows. */
windows windows_place(scope *s, const resolved *r, bool first_is_written);
/* The array that a mention's subscripts are now about. */
const array *windows_array(const windows *w, int mention);
/* Its value, given that of the whole array. */
const value *windows_read(const windows *w, int mention, const value *whole);
/* The whole array's value after that of the first mention has become `part`. */
const value *windows_write(const windows *w, const value *whole, const value *part);
/* value(index) */
const expr *windows_index_value(const windows *w, affine index);
/* Bounds the magnitude of each of its values, and of each partial sum of its terms. */
double windows_index_reach(const windows *w, affine index);

#endif
