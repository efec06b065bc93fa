/* The files of a decomposition: its tensor, and folders of mode1.npy, mode2.npy, ... and weights.npy or core.npy. All
 * ranks call each function, and read or write only their part. */
#ifndef DECOMPOSE_CP_FILES_H
#define DECOMPOSE_CP_FILES_H

#include "decompose/decomposition.h"
#include "io/array_file.h"
#include "io/output.h"

/* What is open, for the caller to release whatever happens. Zeroed, it holds nothing. */
typedef struct {
    npy_file npy;
    array_file tensor;
    tns_base asked_base; /* the caller's to set */
    tns_bases bases;
    int output_count;
    output_file outputs[COO_MAX_ORDER + 1];
    int made_count;
    const char **made; /* the folders made for them, outermost first */
    arena names;
} cp_files;

/* From the file d->name, whose shape the decomposition gets. */
bool cp_files_read_tensor(cp *d, cp_files *files, cp_tensor *tensor, hbltile_diag *diag);
/* For a tensor whose shape the decomposition has. That becomes the shape of both. */
bool cp_files_read_mask(cp *d, cp_files *files, const char *path, const cp_tensor *tensor, cp_tensor *mask,
                        hbltile_diag *diag);
/* Gives a mode's block, in d->scratch; NULL on failure. */
double *cp_files_read_block(cp *d, cp_files *files, const char *folder, int mode, hbltile_diag *diag);
/* Whether saving is likely to succeed. These two change nothing, and are not collective. */
bool cp_files_check_room(const cp *d, hbltile_diag *diag);
bool cp_files_probe(arena *a, const char *folder, hbltile_diag *diag);
/* Whether the folder has a factor of a mode past the last. Not collective. */
bool cp_files_has_stray_factor(arena *a, const cp *d, const char *folder);
/* Makes the folder if need be, and replaces no file until all are complete. The paths live in the arena. */
bool cp_files_save(arena *a, cp *d, cp_files *files, const char *folder, hbltile_diag *diag);
void cp_files_release(cp_files *files);

#endif
