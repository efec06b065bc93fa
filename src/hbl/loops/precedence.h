/* Which words of a loop's body must be made before a moment of each pass, and which after it. Only dependences that are
 * proved are listed. */
#ifndef HBL_LOOPS_PRECEDENCE_H
#define HBL_LOOPS_PRECEDENCE_H

#include "hbl/program/classes.h"

typedef struct {
    int from, to; /* places in the body */
    int read;     /* of the statement at `to` */
    bool crosses; /* into a later pass, other than to continue a sum */
    bool is_late; /* it may be of a running sum, which only the reader's result waits for */
    isl_map *map; /* from words to those that are made from them */
} body_edge;

/* The statements that compute in one outermost loop. */
typedef struct {
    const word_classes *classes;
    int count, edge_count;
    const flow_node **nodes;
    body_edge *edges; /* by rising `to` */
    isl_map **chains; /* for each, NULL or the closure of its reads of its own words within a pass */
    bool carries;     /* some edge crosses */
    bool spreads;     /* some word has many readers or sources */
} loop_body;

/* From the node at `first` on. */
loop_body body_of(const word_classes *c, int first);
void body_release(loop_body *b);

/* The moment of pass t is when the last of its pivot words is made. For each place in the body, NULL or a map from t to
 * words. */
typedef struct {
    isl_map **before; /* made by then, in pass t - lag or later */
    isl_map **after;  /* not made by then, up to pass t + lag */
} moments;

/* Leaves the words alone. None of them may be linked to a later update. */
moments moments_of(const loop_body *b, int pivot, isl_set *words, int lag);
void moments_release(const loop_body *b, moments m);

/* Takes a map between tuples that begin with a pass, and keeps the pairs whose second is so many passes later. */
isl_map *passes_apart(isl_map *map, int least, int most);

#endif
