/* A program as its bound sees it: statements that read and write the elements of storages, in the order of the text.
 * The language and C files both come down to this. Sets and maps are in isl's notation, so that it is plain data. */
#ifndef HBL_PROGRAM_ACCESSES_H
#define HBL_PROGRAM_ACCESSES_H

#include "loopnest/program.h"

typedef enum {
    ACCESS_COMPUTES, /* each iteration needs all that it reads at once */
    ACCESS_COPIES,   /* it gives what its one read gives, so an execution need not run it */
    ACCESS_OPAQUE,   /* nothing is known of how it makes its results, but it reads all that is listed */
    ACCESS_MAY_WRITE,
    ACCESS_INPUT, /* what it writes starts in slow memory */
    ACCESS_OUTPUT /* what it reads must end there */
} access_kind;

/* What must wait for a sum of the same pass that a read takes; see scaling.h. */
typedef enum { WAITS_EACH_ITERATION, WAITS_RESULT, WAITS_NOTHING } read_wait;

typedef struct {
    int storage;     /* any number from 0 */
    const char *map; /* from the iterations that surely make the access to the elements */
    read_wait waits;
} storage_access;

/* The coordinates of an iteration begin with a counter for each loop that runs in order around the statement. */
typedef struct {
    access_kind kind;
    const char *name;    /* for people */
    const char *array;   /* of an input or an output */
    int bytes;           /* of an element that it writes, or as an output reads */
    int sum_bytes;       /* of a partial sum within one pass, if that is more; else 0 */
    bool is_in_register; /* of an input or an output: it need not move */
    bool has_addresses;  /* of an output: a word of the same input array must still move, to reach another element */
    int depth;
    const int *loops; /* a number for each of those loops */
    /* Within one pass of their loops, statements run by rising order. Those of one order read before any writes. */
    int order;
    const char *const *names; /* of the coordinates */
    const char *domain;
    storage_access write; /* its map is NULL if there is none */
    /* NULL, or a map from the counters to elements that lose their values, whether or not it writes them. */
    const char *clears;
    int read_count;
    storage_access *reads;
    bool updates; /* its first read is of the element that it writes, whose sum it may be continuing */
} access_statement;

/* A nest outside all blocks that reads only inputs. */
typedef struct {
    const nest *nest;
    bool is_output;
} access_nest;

typedef struct {
    int count;
    access_statement *statements;
    int lone_count;
    access_nest *lone; /* only those of which more is known as nests: one with symmetry, or the program's only one */
    bool stops_early;  /* it has a block whose number of passes depends on the data */
    bool incomplete;   /* it is only the start of the program, or leaves out statements that it cannot express */
    /* Bytes of inputs and of results that are known to move, in case the program is too intricate to follow. */
    int64_t least_input_bytes, least_output_bytes;
} access_program;

typedef struct {
    bool all_passes; /* a block that can stop early makes its most passes, and not its fewest */
    /* NULL, or the bytes of a nest's partial sums. */
    int (*sum_bytes)(const void *context, const nest *n);
    const void *context;
} access_options;

/* Whether it has subscripts or conditions that are known only at run time. */
bool accesses_follow_data(arena *a, const program *p);
/* The program has no derivatives left. */
access_program accesses_of_program(arena *a, const program *p, const access_options *options);

#endif
