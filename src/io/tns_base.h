/* Whether the coordinates of a .tns file start at 0 or at 1. The format starts at 1, but many programs write from 0. */
#ifndef IO_TNS_BASE_H
#define IO_TNS_BASE_H

#include "base/diag.h"

/* How the base is known, from the weakest grounds to the strongest. */
typedef enum {
    TNS_ASSUMED, /* nothing tells, so it is the format's */
    TNS_SHOWN,   /* by a coordinate of 0, a coordinate that is the header's extent, or the kind of header */
    TNS_ASKED,   /* by --index-base */
    TNS_STATED,  /* by a comment in the file */
    TNS_DEFINED  /* by a format that has only one, which says nothing of other files */
} tns_grounds;

/* Zeroed, it is the format's. */
typedef struct {
    bool from_zero;
    tns_grounds grounds;
} tns_base;

/* The files of one run. Start from a zeroed one. */
typedef struct {
    const char *from_zero, *assumed; /* the path of one such file, or NULL */
} tns_bases;

/* Fails once one file starts at 0 and another is only assumed to start at 1, since that one may well start at 0 too and
 * leave its first slices empty. The path must outlive the list. */
bool tns_bases_add(tns_bases *run, const char *path, tns_base base, hbltile_diag *diag);

#endif
