/* The innermost loops of a product that uses few of its numbers twice, in vectors. Memory decides the time of those,
 * and it serves short lines one after another twice as fast as it does the rows of a register tile. */
#ifndef EXEC_BUILT_IN_LINES_H
#define EXEC_BUILT_IN_LINES_H

#include "exec/built_in/kinds.h"

enum { LINES_STREAMS = 8, LINES_ABREAST = 4 };

typedef enum {
    LINES_DOT,          /* each row sums a line of the first times one of the second, or times one number of it */
    LINES_DOT_OF_PAIRS, /* the same, for a complex first and one real number */
    LINES_COMPLEX_DOT,
    LINES_COMPLEX,  /* each row is a line, and sums lines of the first times lines or numbers of the second */
    LINES_GATHERED, /* the same without a sum, for factors whose numbers lie apart along the line */
    LINES_SHORT     /* as LINES_COMPLEX, for real lines of up to two vectors, times numbers */
} lines_kind;

/* Lengths and strides are in real numbers. A line has at least one vector. */
typedef struct {
    lines_kind kind;
    int64_t length, rows, terms;
    bool spreads_second; /* along a line */
    bool is_abreast;     /* several rows of dots run at once, on one line of the second */
    char *arrays[BUILT_IN_ARRAYS];
    int64_t row_strides[BUILT_IN_ARRAYS], term_strides[BUILT_IN_ARRAYS];
    int64_t line_strides[BUILT_IN_ARRAYS]; /* from one complex number to the next */
    double scale;
    double *totals; /* NULL, or dots are added to these pairs, unscaled, in place of the result */
    int64_t total_stride;
} line_block;

/* There is one for each type and each number of bytes in a vector. */
typedef void line_runner(const line_block *block);
line_runner lines_8_f32, lines_16_f32, lines_16_f64, lines_32_f32, lines_32_f64, lines_64_f32, lines_64_f64;

#endif
