/* The contents of a sparse array. Wherever a dense array has a buffer, a sparse one has one of these. */
#ifndef EXEC_SPARSE_DATA_H
#define EXEC_SPARSE_DATA_H

#include "exec/sparse/shared.h"
#include "io/coo.h"
#include "loopnest/nest.h"

#define SPARSE_MAX_ENTRIES (INT64_C(0xffffffff) - 1)

/* Zeroed, it has no entries. They are distinct, and in no particular order. All the lists are shared memory. */
typedef struct {
    int64_t count;
    const uint32_t *index[ARRAY_MAX_RANK]; /* for each sparse axis, the entries' coordinates */
    void *values;                          /* for each entry, a row-major block over the other axes */
} sparse_data;

/* The elements in an entry's block. */
int64_t sparse_width(const array *of);
/* Refuses an array whose coordinates or blocks are past a limit. */
bool sparse_check_array(const array *of, position at, hbltile_diag *diag);

void sparse_clear(sparse_data *s);
/* Shares the lists, so it takes no time. */
void sparse_assign(sparse_data *to, const sparse_data *from);

/* From distinct entries within the shape, in row-major order. An unchanged pattern keeps its lists. Where the array has
 * dense axes, blocks are filled up with zeros. Here and below, a list has both parts of each complex number. */
void sparse_from_coo(sparse_data *s, const array *of, const coo *t);
/* Every stored element, in row-major order. */
coo sparse_to_coo(arena *a, const sparse_data *s, const array *of, int threads);

/* The elements of a dense buffer that are not 0; and the reverse. The shape is the array's. */
coo sparse_coo_of_dense(arena *a, const array *of, const void *data);
void sparse_coo_to_dense(const coo *t, const array *of, void *data);
/* About as many entries as the array expects, anywhere, with values in (0, 1]. */
coo sparse_random_entries(arena *a, const array *of, uint64_t seed);

/* Refuses an array, sparse or dense, whose elements cannot be listed with their coordinates. */
bool sparse_check_listing(const array *of, hbltile_diag *diag);
/* Refuses to save a sparse array in a dense file that would strain so much memory. */
bool sparse_check_dense_copy(const array *of, const char *path, double memory_bytes, hbltile_diag *diag);

#endif
