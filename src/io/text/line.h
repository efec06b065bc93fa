/* The lines of a text file and the numbers on them. The text has no final 0, so every function takes its end. */
#ifndef IO_TEXT_LINE_H
#define IO_TEXT_LINE_H

#include "io/tns.h"

#define TNS_SHAPE_COMMENT "# hbltile 1 shape"
#define TNS_COMPLEX_COMMENT "# complex: real part, imaginary part"
#define TNS_BASE_COMMENT "# coordinates start at"

typedef struct {
    const char *at, *end;
} tns_span;

/* Takes from the text its next line that is not blank or a comment, without leading blanks and the line's ending. A
 * comment starts with #, % or //. */
bool tns_next_line(tns_span *text, tns_span *line);
/* Likewise its next line that is not blank. False unless that is a comment. */
bool tns_next_comment(tns_span *text, tns_span *line);
/* Takes from a line its next field. False at the end, or at a comment. */
bool tns_next_field(tns_span *line, tns_span *field);
int tns_count_fields(tns_span line);
/* In either case. */
bool tns_is_word(tns_span field, const char *word);

/* These three expect the "C" locale. */
bool tns_real(const tns_file *file, tns_span field, double *value);
/* For a field that tns_real has read as `value`: NULL, or why a double cannot stand for it. */
const char *tns_loss(tns_span field, double value);
/* Not negative, and also if written like 3.0 or 3e0. Gives INT64_MAX for one that is too large. */
bool tns_whole(const tns_file *file, tns_span field, int64_t *value);

/* For headers. The line must have `count` whole numbers, of which none is larger than `most`. */
bool tns_read_numbers(const tns_file *file, tns_span line, const char *what, int count, int64_t most, int64_t *numbers,
                      hbltile_diag *diag);
bool tns_set_order(tns_file *file, const char *at, int64_t order, hbltile_diag *diag);

/* The number of the line that holds this byte. It costs a pass over the text before it. */
int64_t tns_line_number(const tns_file *file, const char *at);
/* Fails with "PATH:LINE: ...". */
bool tns_refuse(const tns_file *file, const char *at, hbltile_diag *diag, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* The same, with the field quoted between two phrases. */
bool tns_refuse_field(const tns_file *file, tns_span field, const char *before, const char *after, hbltile_diag *diag);

#endif
