/* Buffers that hand their memory round after each pass of a loop, in place of copies. */
#ifndef EXEC_PLAN_ROTATION_H
#define EXEC_PLAN_ROTATION_H

#include "base/arena.h"

#include <stdbool.h>

typedef struct {
    int to, from;
} buffer_copy_pair;

typedef struct {
    int count;
    buffer_copy_pair *copies; /* to make in this order */
} copy_list;

/* After a pass each buffer takes the memory of the next, and the last that of the first. After the loop each gets its
 * own memory back, and the copies for the number of passes modulo `count` bring along the contents that are wanted. */
typedef struct {
    int count, *buffers;
    copy_list *homeward;
} rotation;

/* `is_kept` says for each of the plan's buffers whether its contents are wanted after the loop. */
bool rotation_needs_scratch(const rotation *r, const bool *is_kept);
/* `scratch` is a further buffer of the same size, if one is needed. */
void rotation_plan_copies(arena *a, rotation *r, const bool *is_kept, int scratch);

#endif
