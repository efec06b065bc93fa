/* The formats of text that tns_read_header tells apart. Each reads a header from the start of `text`. */
#ifndef IO_TEXT_FORMATS_H
#define IO_TEXT_FORMATS_H

#include "io/text/line.h"

bool market_is_banner(tns_span line);
bool market_read_header(tns_file *file, tns_span text, npy_file *dense, hbltile_diag *diag);

/* Whether a text that starts with this line is a table, with separators or names, and no plain list of numbers. */
bool table_is_start(tns_span line);
bool table_read_header(tns_file *file, tns_span text, hbltile_diag *diag);
/* Takes from a line its next cell, without quotes and blanks. False at the end. Start with table_row. */
bool table_next_cell(char separator, tns_span *line, tns_span *cell);
/* The line from tns_next_line, with the tabs that it lost. */
tns_span table_row(const tns_file *file, tns_span line);

typedef enum {
    DENSE_BY_COLUMNS,         /* the first axis fastest, and any number on a line */
    DENSE_BY_COLUMNS_IN_TURN, /* and one on a line */
    DENSE_BY_ROWS             /* a matrix, with a row on each line */
} dense_order;

/* Reads all the elements of the file's shape. With a mirror, they are those of the lower triangle. */
bool dense_read(const tns_file *file, tns_span text, dense_order order, npy_file *dense, hbltile_diag *diag);

#endif
