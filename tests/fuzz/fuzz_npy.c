/* Any bytes are refused, or give an array that survives being written and read again. */
#include "fuzz.h"

#include "base/arena.h"
#include "io/npy.h"

#include <string.h>

/* NULL if the file is refused. */
static const void *read_array(arena *a, npy_file *file, const char *path, dtype type)
{
    hbltile_diag diag = {0};
    if (!npy_open(file, path, &diag)) {
        fuzz_require_refusal(&diag);
        return NULL;
    }
    void *elements = arena_alloc(a, (size_t)file->elements, (size_t)dtype_bytes(type));
    const bool read = npy_read(file, type, elements, &diag); /* it refuses a number that the type cannot hold */
    fuzz_require(read || strstr(diag.message, "cannot read"), "a regular file that opens has its elements",
                 diag.message);
    npy_close(file);
    return read ? elements : NULL;
}

static void read_as(const uint8_t *data, size_t size, dtype type)
{
    arena a = {0};
    const fuzz_file input = fuzz_file_of(data, size), copy = fuzz_file_of(data, 0);
    npy_file first, second;
    const void *elements = read_array(&a, &first, input.path, type);
    if (elements) {
        npy_write(copy.stream, type, first.rank, first.shape, elements);
        fflush(copy.stream);
        const void *again = read_array(&a, &second, copy.path, type);
        fuzz_require(again && second.rank == first.rank && !memcmp(first.shape, second.shape, sizeof first.shape) &&
                         !memcmp(elements, again, (size_t)first.elements * (size_t)dtype_bytes(type)),
                     "a written array reads back", dtype_name(type));
    }
    fclose(input.stream);
    fclose(copy.stream);
    arena_free(&a);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as(data, size, DTYPE_F64);
    read_as(data, size, DTYPE_F32);
    return 0;
}
