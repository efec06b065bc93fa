/* The classes that the iterations of some statements touch, while these are still isl's sets. */
#ifndef HBL_PROGRAM_TOUCHES_H
#define HBL_PROGRAM_TOUCHES_H

#include "hbl/program/classes.h"

enum { TOUCHES_MAX_ROLES = 8, TOUCHES_MAX_STATEMENTS = 16 };

/* One read of each iteration. */
typedef struct {
    isl_union_map *roots;
    isl_basic_set *kernel; /* a subspace that has the difference of any two iterations with one class */
    int operand;           /* the first role that has some of the same classes */
    int bytes;
    const char *name;
} role;

typedef struct {
    int node_count;
    const flow_node *nodes[TOUCHES_MAX_STATEMENTS];
    isl_set *points;
    int role_count;
    role roles[TOUCHES_MAX_ROLES];
    isl_basic_set *sum_kernel;
    long double sums;  /* at least as many as there are classes of sums */
    bool is_mirrored;  /* half of the points are mirror images of iterations, and touch what those do */
    bool passes_reads; /* its sums run on through words that other statements read */
} touches;

/* Each of these gives false, and holds nothing, if it does not apply. They leave their other arguments alone. */

/* One statement, less the iterations that lack an operand, and less the operands that could be hoisted. */
bool touches_of_statement(const word_classes *c, const flow_node *n, touches *t);
/* The same statement, if its updates of an element are one sum even where others read the values in between. */
bool touches_through_reads(const word_classes *c, const touches *own, touches *t);
/* Statements whose domains do not overlap, as one nest. */
bool touches_merged(const word_classes *c, const touches *first, const touches *second, touches *t);
/* A domain together with its mirror image, if exchanging two loops exchanges two reads of the same words. */
bool touches_mirrored(const touches *own, touches *t);
void touches_release(touches *t);

#endif
