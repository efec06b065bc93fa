/* The words of a program, sorted into classes.
 *
 * Take any set of words that is connected by reads. A stay is a longest time in which one of them is in fast memory.
 * No word is computed twice, so r stays need r - 1 reloads: loads of a word that was in fast memory before. Those come
 * on top of the first load of each input and the last store of each output. Two kinds of such sets are used.
 *
 * - An operand's class is a root word with its images: what elementwise steps make of it on the way to a reader. An
 *   image needs its parent in fast memory, so it may even be computed again.
 * - A sum's class has the partial sums of one element, in whatever order they are added. It goes on through each
 *   statement that updates the element, and ends at a word that anything else reads. A partial sum is used once, so
 *   each of its reloads has a store of its own. */
#ifndef HBL_PROGRAM_CLASSES_H
#define HBL_PROGRAM_CLASSES_H

#include "hbl/program/dataflow.h"

typedef struct {
    isl_union_map *roots; /* from its words; a constant has none, as it can be made anywhere */
    bool is_image;
    int image_bytes; /* the narrowest word on the way from a root */

    isl_union_map *updates; /* from its words to the one update that reads each, if there is just one */
    isl_union_map *links;   /* those of them that nothing else reads, which need never be complete */
    bool is_linked;         /* some link leads to it */
    int family;             /* one of the statements that links join it to */
    int sum_bytes;          /* at `family`: their narrowest word */
    bool is_unsure;         /* at `family`: there may be more links */
} node_classes;

typedef struct {
    dataflow *flow;
    node_classes *of; /* by node */
} word_classes;

word_classes classes_find(dataflow *flow);
void classes_release(word_classes *c);

/* Takes a map to words, and gives the one to their roots. Lowers *bytes to the narrowest word of those classes. */
isl_union_map *classes_roots(const word_classes *c, isl_union_map *to_words, int *bytes);
/* The node's words that are not linked to a later update, and so must be complete at some time. */
isl_set *classes_complete_words(const word_classes *c, const flow_node *n);
/* The narrowest of its words and their partial sums. */
int classes_least_bytes(const word_classes *c, const flow_node *n);
/* Relates each word of the node to those of later updates that may be in its sum, and to some others. */
isl_union_map *classes_later_updates(const word_classes *c, const flow_node *n);

#endif
