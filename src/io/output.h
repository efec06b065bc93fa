/* Output files that are replaced only by complete ones. Open, write and finish each; then commit them all. */
#ifndef IO_OUTPUT_H
#define IO_OUTPUT_H

#include "base/diag.h"

#include <stdio.h>

typedef struct {
    FILE *stream;
    const char *path;          /* as the caller gave it; it must outlive this */
    char *staged, *final_path; /* NULL for a device, pipe or open descriptor, which is written directly */
} output_file;

/* Whether output_open is likely to succeed. Changes nothing, so it suits a test before long work. */
bool output_check(const char *path, hbltile_diag *diag);
/* Starts a temporary file beside the path, or beside the file that it links to, with that file's permissions. */
bool output_open(output_file *file, const char *path, hbltile_diag *diag);
/* Closes the stream. False if any write to it failed. */
bool output_finish(output_file *file, hbltile_diag *diag);
/* Puts finished files in their places. */
bool output_commit(output_file *files, int count, hbltile_diag *diag);
/* Removes what was not committed. Call it last, whatever happened; a zeroed file is valid. */
void output_release(output_file *file);

/* All of the above, for one file. */
bool output_save(const char *path, const void *bytes, size_t count, hbltile_diag *diag);

#endif
