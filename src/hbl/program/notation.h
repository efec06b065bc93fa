/* The sets and maps of a program's statements, in isl's notation. The counters of the blocks around a statement are c0,
 * c1, …, its own loops i0, i1, …, and the axes of an array e0, e1, …. */
#ifndef HBL_PROGRAM_NOTATION_H
#define HBL_PROGRAM_NOTATION_H

#include "loopnest/program.h"

/* The blocks around a statement, the outermost first. */
typedef struct {
    arena *arena;
    int depth;
    const repetition *blocks[PROGRAM_MAX_DEPTH];
    int64_t passes[PROGRAM_MAX_DEPTH];
} notation;

typedef struct {
    const char *domain; /* without the points at which a test of indices masks the body */
    const expr *value;  /* the body, less such tests around the whole of it */
    const char **maps;  /* for each reference; NULL if the body does not read it */
} nest_notation;

nest_notation notation_of_nest(const notation *around, const nest *n);
/* From the counters to the elements that a nest which does not add to its base starts afresh. */
const char *notation_cleared(const notation *around, const nest *n);

/* An iteration for each element. */
const char *notation_array_points(const notation *around, const array *of);
/* From those to their elements, with the form `leading` as one more axis in front unless it is NULL. */
const char *notation_own_element(const notation *around, const array *of, const char *leading);
/* From those of a window to the elements of the whole array. NULL if it moves with anything but the blocks' indices. */
const char *notation_window(const notation *around, const call *move, const array *window);

#endif
