/* How a failure travels to the caller: a function returns false (or NULL) after it has filled in a diagnostic. */
#ifndef BASE_DIAG_H
#define BASE_DIAG_H

#include "hbltile.h"

#include <stdbool.h>

typedef struct {
    int line, column; /* from 1; 0 when there is no position */
} position;

#define NOWHERE ((position){0, 0})

void diag_set(hbltile_diag *diag, hbltile_status status, position at, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* For `return DIAG_FAIL(diag, HBLTILE_INVALID, at, "...")`. A macro, so that analysers see the false. */
#define DIAG_FAIL(...) (diag_set(__VA_ARGS__), false)

#endif
