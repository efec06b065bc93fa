#include "fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>

void fuzz_require(bool holds, const char *promise, const char *detail)
{
    if (holds)
        return;
    fprintf(stderr, "It should hold that %s.\n%s\n", promise, detail);
    abort();
}

void fuzz_require_refusal(const hbltile_diag *diag)
{
    fuzz_require(diag->status != HBLTILE_OK && *diag->message, "a refusal says why", diag->message);
}

fuzz_file fuzz_file_of(const uint8_t *data, size_t size)
{
    const int descriptor = memfd_create("input", MFD_CLOEXEC);
    fuzz_file file = {.stream = fdopen(descriptor, "wb")};
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", descriptor);
    fuzz_require(file.stream && fwrite(data, 1, size, file.stream) == size && fflush(file.stream) == 0,
                 "the input fits in memory", file.path);
    return file;
}
