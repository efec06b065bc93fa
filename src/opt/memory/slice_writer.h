/* A batch's nests as a `for` over its slices. */
#ifndef OPT_MEMORY_SLICE_WRITER_H
#define OPT_MEMORY_SLICE_WRITER_H

#include "loopnest/builder.h"
#include "opt/memory/batch.h"

/* The surveyed block, with the members run on slices of this size. If that does not divide the extent, a second `for`
 * of one pass does the rest. `x` gives the new values. */
block slice_write(builder *x, const batch *b, int64_t size);

#endif
