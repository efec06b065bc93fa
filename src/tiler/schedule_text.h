/* Schedules for people to read. */
#ifndef TILER_SCHEDULE_TEXT_H
#define TILER_SCHEDULE_TEXT_H

#include "base/text.h"
#include "tiler/traffic.h"

/* Adds the tiled loops as lines of pseudo-code at the text's depth, with what each of the levels holds. The levels,
 * of which there may be none, are this schedule's; `level_names` ("L1", "32 KiB") has one for each. */
void schedule_text(text *t, const nest *n, const schedule *s, int level_count, const traffic *levels,
                   const char *const *level_names);

/* The same for a group: its loops and buffers, and each statement where it runs. */
void schedule_group_text(text *t, const schedule *node);

/* The tile that the level works on, such as "i=63 j=63 k=1024". */
const char *schedule_tile_text(arena *a, const nest *n, const schedule *s, const traffic *level);

#endif
