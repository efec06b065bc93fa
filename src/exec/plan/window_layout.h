/* The calls that move windows, in the terms of runtime_window.h. */
#ifndef EXEC_PLAN_WINDOW_LAYOUT_H
#define EXEC_PLAN_WINDOW_LAYOUT_H

#include "loopnest/program.h"

struct hbl_window;

const struct hbl_window *window_layout(arena *a, const call *c);
/* The call's first argument that is an index. */
int window_first_index(const call *c);
/* The bytes from the array's start to the corner, in the indices, for a window that stays inside. */
affine window_offset(const call *c);
/* Whether the window is one unbroken stretch of its array, as long as it stays inside that. */
bool window_is_stretch(const call *c);

/* `arrays` are those of the call's result and then its arguments. A write changes the result's alone, which must
 * already hold the earlier value. */
void window_move(const call *c, const struct hbl_window *w, void *const *arrays);
void *window_start(const call *c, const struct hbl_window *w, void *const *arrays);

#endif
