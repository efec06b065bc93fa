/* How much of its box a kernel with limits works on, for the time model. */
#ifndef TILER_KERNEL_KERNEL_DOMAIN_H
#define TILER_KERNEL_KERNEL_DOMAIN_H

#include "tiler/kernel/kernel_plan.h"

/* Shares of the box, when it is cut into equal cells. */
typedef struct {
    double touched; /* in cells with a point of the domain */
    double checked; /* in those where the sum ends in some rows */
    double masked;  /* or in some lanes */
} domain_shares;

/* For cells of so many points along each bundle. */
domain_shares kernel_domain_shares(const kernel_plan *k, const double points[BUNDLE_COUNT]);

#endif
