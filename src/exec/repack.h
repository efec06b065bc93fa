/* The calls that repack arrays, in the terms of runtime_symmetry.h. */
#ifndef EXEC_REPACK_H
#define EXEC_REPACK_H

#include "base/text.h"
#include "loopnest/program.h"

struct hbl_repack;

const struct hbl_repack *repack_layout(arena *a, const call *c);
/* `arrays` are the result, which is not empty, and the argument. */
void repack_run(const struct hbl_repack *r, void *const *arrays, int threads);
/* For these elements of the result: the argument's element that each is a multiple of, and by what. Where that is 0,
 * the offset means nothing. */
void repack_sources(const struct hbl_repack *r, int64_t first, int64_t count, int64_t *offsets, double *factors);
/* Adds the C definition of the layout, under this name. */
void repack_describe(text *out, const call *c, const char *name);

#endif
