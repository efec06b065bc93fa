/* A small program written out, step by step and word by word. It is the plain twin of the dataflow that isl finds. */
#ifndef TESTS_HBL_WORD_GRAPH_H
#define TESTS_HBL_WORD_GRAPH_H

#include "loopnest/program.h"

typedef struct {
    const array *input; /* NULL unless it is an input's */
    int bytes;
    bool is_output;
    int step_count; /* that combine into it */
} graph_word;

/* It needs its operands complete, and these and its target in fast memory. */
typedef struct {
    int target, operand_count;
    int *operands;
    int statement;
    const nest *nest;     /* NULL for the step that starts a sum from an earlier word */
    const int64_t *point; /* of the nest */
    int64_t pass;         /* of the innermost block */
} graph_step;

typedef struct {
    int word_count, step_count;
    graph_word *words;
    graph_step *steps;   /* in the program's order */
    int64_t extra_bytes; /* of results that no step makes for them: constants, and copies of other words */
} word_graph;

/* Blocks make all their passes, and there are no calls but on windows. A copy is no step. With `splits_terms`, each
 * read of an iteration is a step of its own, as if all were terms of a sum. */
word_graph word_graph_of(arena *a, const program *p, bool splits_terms);

/* What must move with unlimited memory. */
int64_t word_graph_compulsory_bytes(arena *a, const word_graph *g);

/* The bytes that move with the best eviction, if of the steps that may run it is always the first in an order such as
 * "t+i/8, t-j/8, #, k". Each key is a sum of loops, perhaps divided; t is the pass, and # the statement. */
int64_t word_graph_traffic(arena *a, const word_graph *g, const char *order, int64_t capacity_bytes);

#endif
