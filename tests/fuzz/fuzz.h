/* What the libFuzzer targets share. `./dev fuzz` builds and runs them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "base/diag.h"

#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise is a find, like a crash. */
void fuzz_require(bool holds, const char *promise, const char *detail);
/* A refusal has a status and a message. */
void fuzz_require_refusal(const hbltile_diag *diag);

/* A regular file in memory. Closing the stream removes it. */
typedef struct {
    FILE *stream;
    char path[32];
} fuzz_file;

fuzz_file fuzz_file_of(const uint8_t *data, size_t size);

#endif
