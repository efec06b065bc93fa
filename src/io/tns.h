/* .tns files: one entry a line, as its coordinates and then its value. Every message names the file, and the line. */
#ifndef IO_TNS_H
#define IO_TNS_H

#include "base/dtype.h"
#include "io/coo.h"
#include "io/tns_base.h"

#include <stdio.h>

/* Gives a canonical tensor. The path may be a pipe. `base` holds what the user asks for, and gets the file's. */
bool tns_read(arena *a, coo *t, const char *path, tns_base *base, int threads, hbltile_diag *diag);
/* Refuses a finite value that would be infinite in this type. */
bool tns_check_range(const coo *t, dtype type, const char *path, hbltile_diag *diag);

/* Coordinates start at `base`, 0 or 1. Comments that other programs skip give that and the shape, so the file reads
 * back exactly. A failure stays in the stream's error flag, which output_finish reports. */
void tns_write(FILE *stream, const coo *t, int base);
/* Its two steps, for those who write a file in parts. */
void tns_write_header(FILE *stream, int order, const int64_t *shape, int base);
void tns_write_entries(FILE *stream, const coo *t, int base);

/* Whether the path ends in .tns, in either case. */
bool tns_is_named(const char *path);
/* Whether an array is saved there in this format: if the path says so, or if it is sparse and that does not say .npy.
 */
bool tns_suits(const char *path, bool sparse);

/* The steps of tns_read, for those who read a file in parts. */
typedef struct {
    int order;
    bool finite_only; /* set it to have infinities and NaN refused */
    tns_base base;    /* final once tns_settle has seen the entries */
    /* The rest is the reader's. */
    const char *path, *bytes;
    int64_t size, body; /* the offset after the header */
    bool mapped, has_header;
    int64_t shape[COO_MAX_ORDER]; /* the header's; without one, a least shape */
    int64_t count;                /* the header's, or -1 */
} tns_file;

/* What a part has to tell the others. Each number is combined with theirs by taking the largest, but for `count`. */
typedef struct {
    int64_t count;
    int64_t zero_at, extent_at;     /* offsets of a line with a 0, and with the header's extent; else -1 */
    int64_t largest[COO_MAX_ORDER]; /* coordinates as written; -1 without entries */
} tns_summary;

/* Reads the header only. The path must outlive the reader. On failure there is nothing to close. */
bool tns_open(tns_file *file, const char *path, tns_base asked, hbltile_diag *diag);
/* The entries, as written, whose lines start in one of `parts` equal ranges of bytes. */
bool tns_read_part(arena *a, const tns_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                   hbltile_diag *diag);
/* From the summary of all parts: gives a part its shape, and coordinates from 0. It is not yet canonical. */
bool tns_settle(tns_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag);
/* Closing a zeroed or closed reader does nothing. */
void tns_close(tns_file *file);

#endif
