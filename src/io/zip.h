/* Zip archives, as which .npz files are stored. A member's name is given without any ".npy" at its end. */
#ifndef IO_ZIP_H
#define IO_ZIP_H

#include "io/input.h"

enum { ZIP_NAME_BYTES = 512 };

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct {
    const char *path;
    file_bytes all;
    void *reader;
    int64_t count;              /* of its files */
    char names[ZIP_NAME_BYTES]; /* the first few, with commas between them */
} zip_archive;

/* Takes over the bytes, and needs zip_close whatever happens. It refuses documents that are stored as zip archives. */
bool zip_open(zip_archive *z, file_bytes all, const char *path, hbltile_diag *diag);
bool zip_has(zip_archive *z, const char *name);
/* The member of that name, or for NULL the first. One can be open at a time. `size` gets its length. */
FILE *zip_member(zip_archive *z, const char *name, int64_t *size, hbltile_diag *diag);
void zip_close(zip_archive *z);

#endif
