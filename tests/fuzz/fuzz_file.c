/* Any bytes are refused, or give a dense array, or a canonical tensor: the same in parts, and the same once written and
 * read again. Each format has a target of this file, with seeds of its own. With FUZZ_PREFIX, the bytes follow that
 * text, so that no mutation loses the format. */
#include "fuzz.h"

#include "io/array_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifndef FUZZ_PREFIX
#define FUZZ_PREFIX ""
#endif

enum { PARTS = 3, MAX_ELEMENTS = 1 << 24 };

/* This takes the place of zlib's, so that the checksum 0 suits any mutation. The seeds of .npz files have it. */
#ifdef FUZZ_ANY_CHECKSUM
unsigned long crc32(unsigned long sum, const unsigned char *bytes, unsigned count);
unsigned long crc32(unsigned long sum, const unsigned char *bytes, unsigned count)
{
    return 0;
}
#endif

static void require_canonical(const coo *t)
{
    for (int64_t entry = 0; entry < t->count; entry++) {
        int64_t step = entry == 0;
        for (int mode = 0; mode < t->order; mode++) {
            const int32_t *at = &t->index[mode][entry];
            fuzz_require(*at >= 0 && *at < t->shape[mode], "coordinates are within the shape", "");
            step = step ? step : (int64_t)at[0] - at[-1];
        }
        fuzz_require(step > 0, "entries ascend", "");
    }
}

static bool same_tensor(const coo *t, const coo *u)
{
    bool same = t->order == u->order && t->count == u->count;
    for (int mode = 0; same && mode < t->order; mode++)
        same = t->shape[mode] == u->shape[mode] &&
               !memcmp(t->index[mode], u->index[mode], (size_t)t->count * sizeof **t->index);
    for (int64_t entry = 0; same && entry < t->count; entry++)
        same = t->values[entry] == u->values[entry] || (isnan(t->values[entry]) && isnan(u->values[entry]));
    return same;
}

static void require_reading_back(arena *a, const coo *t)
{
    const fuzz_file copy = fuzz_file_of((const uint8_t *)"", 0);
    tns_write(copy.stream, t, 1, false);
    fflush(copy.stream);
    coo again;
    array_file file;
    hbltile_diag diag = {0};
    fuzz_require(array_file_open(&file, copy.path, NULL, (tns_base){0}, &diag) &&
                     array_file_read_entries(a, &file, &again, 1, &diag) && same_tensor(t, &again),
                 "a written tensor reads back", diag.message);
    fclose(copy.stream);
}

/* -1 if a part is refused. */
static int64_t count_in_parts(arena *a, array_file *file, int parts)
{
    int64_t count = 0;
    for (int part = 0; part < parts; part++) {
        coo t;
        tns_summary summary;
        if (!array_file_read_part(a, file, part, parts, &t, &summary, 1, NULL))
            return -1;
        count += summary.count;
    }
    return count;
}

static bool read_sparse(arena *a, array_file *file, hbltile_diag *diag)
{
    fuzz_require(count_in_parts(a, file, PARTS) == count_in_parts(a, file, 1),
                 "the parts have the entries of the whole", "");
    coo t;
    if (!array_file_read_entries(a, file, &t, 1, diag))
        return false;
    require_canonical(&t);
    require_reading_back(a, &t);
    return true;
}

/* A compressed header can claim any size. */
static bool read_dense(arena *a, npy_file *file, hbltile_diag *diag)
{
    return file->elements > MAX_ELEMENTS || npy_read(file, DTYPE_F64, ARENA_NEW(a, double, file->elements), diag);
}

/* The sanitizer does not guard a mapping's end, so the parsers of text also run on a copy that it does guard. */
static void parse_guarded_copy(arena *a, const char *bytes, size_t size)
{
    array_file file = {.list = {.path = "copy", .text = {memcpy(malloc(size), bytes, size), (int64_t)size, false}}};
    if (tns_read_header(&file.list, &file.dense, NULL) && !file.dense.stream)
        count_in_parts(a, &file, 1);
    array_file_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    arena a = {0};
    char *bytes = ARENA_NEW(&a, char, sizeof FUZZ_PREFIX + size);
    memcpy(stpcpy(bytes, FUZZ_PREFIX), data, size);
    size += strlen(FUZZ_PREFIX);

    const fuzz_file input = fuzz_file_of((const uint8_t *)bytes, size);
    hbltile_diag diag = {0};
    array_file file;
    if (!array_file_open(&file, input.path, "A", (tns_base){0}, &diag) ||
        !(file.sparse ? read_sparse(&a, &file, &diag) : read_dense(&a, &file.dense, &diag)))
        fuzz_require_refusal(&diag);
    array_file_close(&file);
    fclose(input.stream);

    if (size)
        parse_guarded_copy(&a, bytes, size);
    arena_free(&a);
    return 0;
}
