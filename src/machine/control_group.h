/* The limits that Linux's control groups, of version 1 or 2, put on this process. */
#ifndef MACHINE_CONTROL_GROUP_H
#define MACHINE_CONTROL_GROUP_H

#include <stdint.h>

/* INT64_MAX where there is none. */
typedef struct {
    int64_t memory_bytes;
    int64_t cores; /* the quota of processor time, rounded up */
} group_limits;

/* The tightest limits of the groups that the file `membership` lists and of their ancestors, mounted under `root`. */
group_limits control_group_limits(const char *membership, const char *root);
/* Those of this process. They are read once, since that opens a dozen files. */
group_limits control_group_own_limits(void);

#endif
