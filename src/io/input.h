/* The bytes of a file that an array is read from. It may be a pipe, or compressed. */
#ifndef IO_INPUT_H
#define IO_INPUT_H

#include "base/diag.h"

#include <stdint.h>
#include <stdio.h>

enum { GZIP_FIRST_BYTE = 0x1f };

/* A stream whose reads go to `functions`. Closing it closes the cookie, as does a failure, which gives NULL. A read
 * that meets damaged data fails with EBADMSG. */
FILE *input_stream(void *cookie, cookie_io_functions_t functions);
/* The stream, decompressed. It takes over the other. */
FILE *input_gunzip(FILE *compressed);
/* The length of a regular file; else -1. */
int64_t input_size(FILE *stream);
/* Fails with what errno says. */
bool input_failure(const char *path, hbltile_diag *diag);

/* Zeroed, it is empty. No 0 follows the bytes. */
typedef struct {
    const char *bytes;
    int64_t size;
    bool mapped;
} file_bytes;

/* All of a stream that holds text or a zip archive. Any other kind is refused by its first bytes, and named. Text comes
 * as UTF-8, with LF at the end of its lines. The bytes need file_bytes_free whatever happens. */
bool file_bytes_read(file_bytes *all, FILE *stream, const char *path, hbltile_diag *diag);
bool file_bytes_are_zip(const file_bytes *all);
void file_bytes_free(file_bytes *all);

#endif
