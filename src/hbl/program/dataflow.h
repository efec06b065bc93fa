/* Which word each iteration of a program reads. A word is an input element, or what a statement leaves in an element in
 * one pass of the loops around it. A copy is the word that it copies. */
#ifndef HBL_PROGRAM_DATAFLOW_H
#define HBL_PROGRAM_DATAFLOW_H

#include "hbl/program/accesses.h"
#include "hbl/program/frame.h"

#include <isl/union_map.h>
#include <isl/union_set.h>

/* A statement. The coordinates of its words begin with its counters, and their space has the node's name. */
typedef struct flow_node {
    const access_statement *said;
    int number;
    isl_set *domain, *words;
    isl_map *made;    /* from iterations to words */
    isl_map *writes;  /* from words to elements */
    isl_set *reached; /* a hull of those elements */
    /* For each read, from iterations to words. An iteration has none if it reads padding, zeros that nothing wrote, or
     * a word that depends on the data. */
    isl_union_map **reads;
    bool has_unknown_start; /* its first read is of that last kind somewhere */
    isl_set *kept;          /* the words that are outputs; NULL if there are none */
    int reader_count;
    struct flow_node **readers; /* those that read its words, each once; copies and outputs are not among them */
    int visit;                  /* for the search that is under way */
} flow_node;

typedef struct {
    arena *arena;
    isl_ctx *isl;
    int count;
    flow_node *nodes;
    long double input_bytes, output_bytes; /* at least those that are read, and those that are left */
    int failures;                          /* of the steps that flow_allow_work began */
} dataflow;

/* False if isl failed or ran out of work. Either way it is to be released. */
bool dataflow_find(dataflow *flow, arena *a, isl_ctx *isl, const access_program *p);
void dataflow_release(dataflow *flow);

/* The words that some statement has, as a part of a map to words. */
typedef struct {
    flow_node *node;
    isl_map *map;
} flow_piece;

typedef struct {
    int count;
    flow_piece *items;
} flow_pieces;

/* In the order of the text. Leaves the map alone. */
flow_pieces flow_pieces_of(arena *a, isl_union_map *to_words);
void flow_pieces_release(flow_pieces pieces);
/* From the node's words to the words that this read takes to make them. */
isl_union_map *flow_sources(const flow_node *n, int read);
/* The box around some points, with the names of the node's coordinates. Gives their number, or 0 if it is too large. */
int flow_loops_of(arena *a, const flow_node *n, isl_set *points, loop *loops);
/* At least the bytes of the node's words that are outputs. */
long double flow_kept_bytes(arena *a, const flow_node *n);

static inline bool flow_computes(const flow_node *n)
{
    return n->said->kind == ACCESS_COMPUTES;
}

/* Whether one loop is around both. */
static inline bool flow_share_loop(const flow_node *first, const flow_node *second)
{
    return first->said->depth && second->said->depth && first->said->loops[0] == second->said->loops[0];
}

/* The first read that is not of the element which the statement updates. */
static inline int flow_first_operand(const flow_node *n)
{
    return n->said->updates ? 1 : 0;
}

/* Whether isl has failed since the last call of flow_allow_work, so that no answer of its can be trusted. */
bool flow_failed(const dataflow *flow);
/* Forgets any failure, and gives isl so many operations from now on. */
void flow_allow_work(dataflow *flow, unsigned long operations);
/* False once a few steps have run out of work, which limits the time for a whole program. */
bool flow_has_work_left(const dataflow *flow);

/* Takes the set. No less than its points, also where they cannot be counted exactly; it may be infinite. */
long double set_count_at_most(arena *a, isl_set *set);
/* Takes the set. No more than its points. */
long double set_count_at_least(arena *a, isl_set *set);

#endif
