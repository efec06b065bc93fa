/* Writes the kernels that only move, clear or compare elements, in the text of codegen/device/prelude.h. */
#ifndef EXEC_DEVICE_WRITER_H
#define EXEC_DEVICE_WRITER_H

#include "exec/device/routine.h"

typedef struct {
    arena *arena; /* of the routine */
    text *out;
    const gpu *gpu;
    const char *name;
    device_routine routine;
    text parameters, starts;
} routine_writer;

/* A routine's parameters are declared first, in their order. */
void writer_add_array(routine_writer *w, const char *name, int place);
void writer_add_workspace(routine_writer *w, int64_t bytes);
void writer_add_number(routine_writer *w, const char *name);

int writer_threads(const gpu *g);
/* Enough to fill the device with threads that share so many items. */
int64_t writer_blocks(const gpu *g, int64_t items);
/* Adds a launch, and opens its kernel. */
void writer_open_kernel(routine_writer *w, const char *suffix, int64_t blocks);
/* Opens a loop in which the threads of the last launch share the values of `e` below a count. */
void writer_open_loop(routine_writer *w, int64_t count);
/* Both of those, and the two closing braces. */
void writer_open_each(routine_writer *w, const char *suffix, int64_t count);
void writer_close_each(routine_writer *w);
/* Declares i0, i1 and so on as the row-major coordinates of `item`, which is below the product of the extents. */
void writer_coordinates(routine_writer *w, const char *item, int count, const int64_t *extents);

/* "((HBL_GLOBAL float *)name)" */
const char *writer_elements(routine_writer *w, const char *type, const char *name);
/* The unsigned type of so many bytes. */
const char *writer_word(int bytes);
/* The value of that type with the bits of an element that holds the number. */
uint64_t writer_bits(dtype type, double number);

/* The routine of a gather or a scatter, in picks.c. */
void writer_pick(routine_writer *w, const call *c);
/* False if the keys by which it would sort do not fit in 63 bits. */
bool writer_can_pick(arena *a, const call *c);

#endif
