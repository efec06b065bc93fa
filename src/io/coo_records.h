/* A tensor's entries, each packed into a few adjacent words. Taking them in a new order then costs about one cache miss
 * an entry, where a coo costs one for each mode. */
#ifndef IO_COO_RECORDS_H
#define IO_COO_RECORDS_H

#include "io/coo.h"

typedef struct {
    int order, word_count; /* the last word is the value, if the tensor has values */
    struct coo_field *fields;
    uint64_t *words;
} coo_records;

coo_records coo_records_pack(arena *a, const coo *t, int threads);
/* Gives place p the coordinates and the value of entries[p], or with `places` of entries[places[p]]. It skips `values`
 * and the members of `index` that are NULL. */
void coo_records_unpack(const coo_records *r, const int64_t *entries, const int64_t *places, int64_t count,
                        int32_t *const *index, double *values, int threads);

/* How many bits the numbers below `limit` need. */
static inline int coo_bits_below(int64_t limit)
{
    return limit <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)limit - 1);
}

#endif
