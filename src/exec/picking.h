/* Runs gathers and scatters, in the terms of runtime_picking.h. */
#ifndef EXEC_PICKING_H
#define EXEC_PICKING_H

#include "base/text.h"
#include "loopnest/picking.h"

struct hbl_picking;

const struct hbl_picking *picking_layout(arena *a, const call *c);
/* `arrays` are those of the call's result and then its arguments. A scatter's result must already hold the earlier
 * value. Fails if a position is outside its axis. */
bool picking_run(const call *c, const struct hbl_picking *layout, void *const *arrays, int threads, hbltile_diag *diag);
/* The place of the first position among those arrays. */
static inline int picking_first_position(const call *c)
{
    return 1 + (int)(picking_positions(c) - c->arguments);
}
/* That failure, which names the first such position. */
bool picking_refuse(const call *c, void *const *positions, hbltile_diag *diag);
/* Adds the C definition of the layout, under this name, after the runtime if the text lacks that. */
void picking_describe(text *out, const call *c, const char *name);

#endif
