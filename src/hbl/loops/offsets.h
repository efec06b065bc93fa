/* The reads within a loop that are at one offset for most of a statement's words. */
#ifndef HBL_LOOPS_OFFSETS_H
#define HBL_LOOPS_OFFSETS_H

#include "hbl/program/classes.h"

enum { OFFSET_MAX_AXES = 8 };

typedef struct {
    int64_t at[OFFSET_MAX_AXES]; /* 0 past the words' coordinates */
} offset;

typedef struct {
    const flow_node *source;
    offset by;        /* the word that is read, less the one that is made */
    isl_set *readers; /* the words that make this read, in a space without a name */
} offset_read;

typedef struct {
    int count;
    offset_read *items;
} offset_reads;

offset_reads offsets_of(const word_classes *c, const flow_node *n);
void offsets_release(offset_reads reads);

/* Leaves the map from words to words alone. Whether each word is related to only a few that are near it. */
bool offsets_are_few(arena *a, isl_map *relation);

offset offset_sum(offset x, int64_t factor, offset y);
bool offset_equal(offset x, offset y);
/* Takes the set, and gives its points plus the offset times the factor. */
isl_set *offset_moved(isl_set *set, int64_t factor, offset by);

#endif
