/* What a nest reads and writes, apart from any schedule. */
#ifndef TILER_STREAM_H
#define TILER_STREAM_H

#include "loopnest/nest.h"

/* References to one array that differ only in their offsets, and so share a buffer. */
typedef struct {
    int array; /* its place in the list's arrays */
    int reference_count;
    int *references; /* no two are equal */
    int element_bytes;
    double elements; /* at least those that it reaches */
} stream;

typedef struct {
    const array *array;
    int read_streams; /* its streams, other than the written one */
    double elements;  /* at least those that they reach together; set if there are several */
} streamed_array;

typedef struct {
    const nest *nest;
    int count;
    stream *streams; /* the written one first, and each array's others side by side */
    int array_count;
    streamed_array *arrays; /* in order of first reference */
    double points;          /* at least those of the domain; with none, nothing is counted */
    int64_t unloaded;       /* at most the written elements whose first use needs no load */
    int64_t written;        /* at most those that are written */
    /* If the output's buffer loads old values that other reads of its array load too: at least the elements of both
     * kinds together. Else 0. */
    double old_elements;
    int64_t point_bytes; /* of one iteration's elements */
} stream_list;

const stream_list *streams_of(arena *a, const nest *n);

/* The arrays in order of first reference, as a count. `place` gets each reference's. */
int nest_arrays(const nest *n, const array **arrays, int *place);

#endif
