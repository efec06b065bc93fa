/* The calls that repack arrays, in the terms of runtime_symmetry.h. */
#ifndef EXEC_REPACK_H
#define EXEC_REPACK_H

#include "base/text.h"
#include "loopnest/program.h"

struct hbl_repack;

const struct hbl_repack *repack_layout(arena *a, const call *c);
/* With a table for rows of at most so many elements, if there can be one. Without a table, a row is one element. */
const struct hbl_repack *repack_layout_in_rows(arena *a, const call *c, int64_t widest);
/* `arrays` are the result, which is not empty, and the argument. */
void repack_run(const struct hbl_repack *r, void *const *arrays, int threads);
/* For these rows of the result: where each starts in the argument, and its factor. Where that is 0, the offset means
 * nothing. */
void repack_sources(const struct hbl_repack *r, int64_t first, int64_t count, int64_t *offsets, double *factors);
/* For each element of a row, what it adds to that offset and multiplies that factor by. */
void repack_row_table(const struct hbl_repack *r, int64_t *offsets, double *factors);
/* Adds the C definition of the layout, under this name. */
void repack_describe(text *out, const call *c, const char *name);

#endif
