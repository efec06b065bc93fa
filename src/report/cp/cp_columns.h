/* A sketch of a decomposition's largest components, small enough to draw whatever the extents. */
#ifndef REPORT_CP_CP_COLUMNS_H
#define REPORT_CP_CP_COLUMNS_H

#include "decompose/decomposition.h"

#include <jansson.h>

/* Adds the key "columns". Over ranks it is collective. */
void cp_columns_write(cp *d, json_t *root);

#endif
