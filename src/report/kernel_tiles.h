/* A kernel's tiles as JSON: those of the dual LP beside those that run. */
#ifndef REPORT_KERNEL_TILES_H
#define REPORT_KERNEL_TILES_H

#include "tiler/kernel/nest_plan.h"

#include <jansson.h>

/* Adds "tiles" to a nest's entry. */
void kernel_tiles_add(const kernel_plan *k, json_t *entry);

#endif
