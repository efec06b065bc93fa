/* Parts of .tns files. */
#ifndef DIST_TNS_PART_H
#define DIST_TNS_PART_H

#include "dist/comm.h"
#include "io/tns.h"

/* Makes one rank's summary that of all. Collective. */
void tns_part_combine(comm *c, tns_summary *summary, int order);
/* The entries in this rank's share of the bytes, in the whole shape and not yet canonical. `lines` gets the count of
 * all, and `base` is as for tns_read. Collective; the ranks agree. */
bool tns_part_read(arena *a, comm *c, const char *path, tns_base *base, int threads, coo *t, int64_t *lines,
                   hbltile_diag *diag);

#endif
