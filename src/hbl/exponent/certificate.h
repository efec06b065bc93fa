/* The exponent together with what the explanation needs. */
#ifndef HBL_EXPONENT_CERTIFICATE_H
#define HBL_EXPONENT_CERTIFICATE_H

#include "hbl/exponent/system.h"

typedef struct {
    hbl_exponent exponent;
    hbl_system system;
    weighting weights;
    const inequality *dual; /* of each of the exponent's subgroups */
} certificate;

certificate certificate_of(arena *a, const nest *n);
/* "A", or "A#2" for the second of several references to A. */
const char *certificate_reference_name(arena *a, const nest *n, int r);

#endif
