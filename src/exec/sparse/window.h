/* Reads the windows of an array that is sparse along all its axes. Its entries are sorted once along an axis on which
 * the window moves, so a pass takes time in proportion to those of its slab. */
#ifndef EXEC_SPARSE_WINDOW_H
#define EXEC_SPARSE_WINDOW_H

#include "exec/sparse/data.h"
#include "loopnest/program.h"

/* Zeroed, it has sorted nothing. */
typedef struct {
    shared_pool pool;
    const uint32_t *keys, *order;
} sparse_window;

/* `arrays` are those of the call's result and then its arguments. Failure is the arenas' jump. */
void sparse_window_read(sparse_window *w, const call *c, void *const *arrays);
void sparse_window_release(sparse_window *w);

#endif
