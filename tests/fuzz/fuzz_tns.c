/* Any bytes are refused, or give a canonical tensor: the same in parts, and the same once written and read again. */
#include "fuzz.h"

#include "io/tns.h"

#include <math.h>
#include <string.h>

enum { PARTS = 3 };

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
    tns_write(copy.stream, t, 1);
    fflush(copy.stream);
    coo again;
    hbltile_diag diag = {0};
    fuzz_require(tns_read(a, &again, copy.path, &(tns_base){0}, 1, &diag) && same_tensor(t, &again),
                 "a written tensor reads back", diag.message);
    fclose(copy.stream);
}

/* -1 if a part is refused. The parts are read from the fuzzer's bytes: the sanitizer does not guard a mapping's end. */
static int64_t count_in_parts(arena *a, tns_file file, const uint8_t *data, int parts)
{
    file.bytes = (const char *)data;
    file.mapped = false;
    int64_t count = 0;
    for (int part = 0; part < parts; part++) {
        coo t;
        tns_summary summary;
        if (!tns_read_part(a, &file, part, parts, &t, &summary, 1, NULL))
            return -1;
        count += summary.count;
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    arena a = {0};
    const fuzz_file input = fuzz_file_of(data, size);
    hbltile_diag diag = {0};
    coo t;
    if (tns_read(&a, &t, input.path, &(tns_base){0}, 1, &diag)) {
        require_canonical(&t);
        require_reading_back(&a, &t);
    } else {
        fuzz_require_refusal(&diag);
    }
    tns_file file;
    if (tns_open(&file, input.path, (tns_base){0}, NULL)) {
        fuzz_require(count_in_parts(&a, file, data, PARTS) == count_in_parts(&a, file, data, 1),
                     "the parts have the entries of the whole", "");
        tns_close(&file);
    }
    fclose(input.stream);
    arena_free(&a);
    return 0;
}
