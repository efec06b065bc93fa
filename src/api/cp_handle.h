/* The handle of a CP decomposition. */
#ifndef API_CP_HANDLE_H
#define API_CP_HANDLE_H

#include "api/program.h"
#include "decompose/cp_files.h"

struct hbltile_cp {
    cp decomposition;
    cp_files files;
    const char *init, *out; /* folders, or NULL */
    double setup_seconds;
    described_array *arrays;
};

#endif
