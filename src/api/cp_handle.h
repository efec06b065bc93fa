/* The handle of a CP or Tucker decomposition. */
#ifndef API_CP_HANDLE_H
#define API_CP_HANDLE_H

#include "api/program.h"
#include "decompose/cp_files.h"

struct hbltile_cp {
    cp decomposition;
    cp_files files;
    hbltile_comm *session;      /* of a spread tensor; else NULL */
    const char *init, *out;     /* folders, or NULL */
    const tns_base *index_base; /* NULL unless the tensor is from a list of entries in a file */
    bool describes;
    double setup_seconds;
    described_array *arrays;
};

#endif
