/* Lists of entries in text: one on a line, as its coordinates and then its value. Those are .tns files, and with other
 * headers and separators Matrix Market's and spreadsheets'. Every message names the file, and the line. */
#ifndef IO_TNS_H
#define IO_TNS_H

#include "base/dtype.h"
#include "io/coo.h"
#include "io/input.h"
#include "io/npy.h"
#include "io/tns_base.h"

#include <stdio.h>

/* Refuses a finite value that would be infinite in this type. */
bool tns_check_range(const coo *t, dtype type, const char *path, hbltile_diag *diag);

/* Coordinates start at `base`, 0 or 1. Comments that other programs skip give that and the shape, so the file reads
 * back exactly. A failure stays in the stream's error flag, which output_finish reports. With `has_pairs`, the entries
 * are as coo_with_parts gives them, and a line has both parts. */
void tns_write(FILE *stream, const coo *t, int base, bool has_pairs);
/* Its two steps, for those who write a file in parts. */
void tns_write_header(FILE *stream, int order, const int64_t *shape, int base, bool has_pairs);
void tns_write_entries(FILE *stream, const coo *t, int base, bool has_pairs);

/* Whether the path ends in .tns, in either case. */
bool tns_is_named(const char *path);
/* Fails if the path promises a format that arrays are read from, but not saved in. */
bool tns_check_saved_name(const char *path, hbltile_diag *diag);
/* Whether an array is saved there in this format: if the path says so, or if it is sparse and that does not say .npy.
 */
bool tns_suits(const char *path, bool sparse);

/* What points and commas mean in a number. With a known decimal mark, the other one may part thousands. */
typedef enum { MARKS_PLAIN, MARKS_DECIMAL_POINT, MARKS_DECIMAL_COMMA, MARKS_UNKNOWN } tns_marks;

enum { COLUMN_EMPTY = -1, COLUMN_IGNORED = -2 };

typedef struct {
    int order;
    bool finite_only; /* set it to have infinities and NaN refused */
    tns_base base;    /* final once tns_settle has seen the entries */
    bool has_pairs;   /* a line has a real and an imaginary part; the entries then come as from coo_with_parts */
    /* The rest is the reader's. */
    const char *path;
    file_bytes text;
    int64_t body; /* the offset after the header */
    bool has_header;
    int64_t shape[COO_MAX_ORDER]; /* the header's; without one, a least shape */
    int64_t count;                /* the header's, or -1 */
    bool pattern;                 /* the lines have no values, which are 1 */
    int mirror;                   /* 1 or -1 if each entry of a matrix stands for its image too, with that sign */
    bool conjugates;              /* the image is also conjugated */
    char separator;               /* of a table's cells; 0 if it is no table */
    tns_marks marks;
    int column_count;
    int16_t field_of[COO_MAX_ORDER + 1]; /* each column's mode, or the order for the value, or a COLUMN_ */
} tns_file;

/* What a part has to tell the others. Each number is combined with theirs by taking the largest, but for `count`. */
typedef struct {
    int64_t count;
    int64_t zero_at, extent_at;     /* offsets of a line with a 0, and with the header's extent; else -1 */
    int64_t above_at, below_at;     /* and of a line on each side of the diagonal, if they are mirrored */
    int64_t largest[COO_MAX_ORDER]; /* coordinates as written; -1 without entries */
} tns_summary;

/* Given the path, the text and the base that is asked for. If the text is that of a dense array, it opens `dense`. */
bool tns_read_header(tns_file *file, npy_file *dense, hbltile_diag *diag);
/* The entries, as written, whose lines start in one of `parts` equal ranges of bytes. */
bool tns_read_part(arena *a, const tns_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                   hbltile_diag *diag);
/* From the summary of all parts: gives a part its shape, and coordinates from 0. It is not yet canonical. */
bool tns_settle(tns_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag);

#endif
