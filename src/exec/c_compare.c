#include "exec/c_compare.h"

#include "base/integer.h"
#include "base/random.h"
#include "base/stop.h"
#include "exec/buffer.h"
#include "exec/kernel_cache.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { ORIGINAL, TUNED, SIDES };

static const char *source_of(arena *a, const c_file_plan *file, const char *routines, int side)
{
    text out = {.arena = a};
    text_add(&out, "#include <math.h>\n#include <stdlib.h>\n%s%s", file->prelude, side == TUNED ? routines : "");
    for (int r = 0; r < file->region_count; r++) {
        const c_region *region = &file->regions[r];
        text_add(&out, "static __attribute__((noinline)) void hbl_region%d(void *const *hbl_operands)\n{\n%s}\n", r,
                 side == ORIGINAL ? region->original
                 : region->tuned  ? region->tuned
                                  : "");
    }
    text_add(&out, "static void hbl_regions(void *const *operands, void *unused, const int *region)\n{\n");
    for (int r = 0; r < file->region_count; r++)
        text_add(&out, "    if (*region == %d)\n        hbl_region%d(operands);\n", r, r);
    text_add(&out, "} /* side %d */\n", side);
    return text_string(&out);
}

static double element(const c_operand *o, const void *data, int64_t at)
{
    if (o->kind == C_TYPE_REAL)
        return buffer_get(o->bytes == 4 ? DTYPE_F32 : DTYPE_F64, data, at);
    return o->bytes == 8   ? (double)((const int64_t *)data)[at]
           : o->bytes == 4 ? ((const int32_t *)data)[at]
           : o->bytes == 2 ? ((const int16_t *)data)[at]
                           : ((const int8_t *)data)[at];
}

/* Reals are in (0, 1], and integers from 1 to 4. */
static void fill(const c_operand *o, void *data, uint64_t seed)
{
    for (int64_t at = 0; at < o->elements; at++) {
        const double uniform = 1 - random_unit(&seed), real = o->has_value ? o->value : uniform;
        const int64_t whole = o->has_value ? (int64_t)o->value : (int64_t)ceil(4 * uniform);
        if (o->kind == C_TYPE_REAL)
            buffer_set(o->bytes == 4 ? DTYPE_F32 : DTYPE_F64, data, at, real);
        else if (o->bytes == 8)
            ((int64_t *)data)[at] = whole;
        else if (o->bytes == 4)
            ((int32_t *)data)[at] = (int32_t)whole;
        else if (o->bytes == 2)
            ((int16_t *)data)[at] = (int16_t)whole;
        else
            ((int8_t *)data)[at] = (int8_t)whole;
    }
}

static double difference(const c_operand *o, const void *original, const void *tuned)
{
    double largest = 0, worst = 0;
    for (int64_t at = 0; at < o->elements; at++) {
        const double wanted = element(o, original, at), got = element(o, tuned, at);
        largest = isfinite(wanted) ? fmax(largest, fabs(wanted)) : largest;
        if (got != wanted && (isfinite(wanted) || isfinite(got))) /* an overflow may end as either infinity, or NaN */
            worst = fmax(worst, isfinite(got - wanted) ? fabs(got - wanted) : INFINITY);
    }
    return worst > 0 ? worst / largest : 0;
}

/* A long sum in float, added up one by one as the original does, keeps few digits. */
static void judge(const c_region *region, void **const *data, c_comparison *found)
{
    double tolerance = 1e-9;
    for (const c_operand *o = region->operands; o < region->operands + region->operand_count; o++)
        tolerance = o->kind == C_TYPE_REAL && o->bytes == 4 ? 1e-2 : tolerance;
    for (int k = 0; k < region->operand_count; k++) {
        const c_operand *o = &region->operands[k];
        const double error = o->is_result ? difference(o, data[ORIGINAL][k], data[TUNED][k]) : 0;
        found->worst = error > found->error ? o : found->worst;
        found->error = fmax(found->error, error);
    }
    found->agrees = found->error <= tolerance;
}

typedef struct {
    const cached_kernel *kernels;
    int repeat;
    int64_t memory_bytes;
} trial;

static bool time_sides(const trial *t, const c_region *region, int number, void **const *data, c_comparison *found,
                       hbltile_diag *diag)
{
    double best[SIDES] = {INFINITY, INFINITY};
    for (int round = 0; round < t->repeat * SIDES; round++) {
        const int side = round % SIDES;
        if (!stop_check(diag))
            return false;
        if (side == TUNED && !region->tuned)
            continue;
        for (int k = 0; k < region->operand_count; k++)
            fill(&region->operands[k], data[side][k], (uint64_t)k + 1);
        const double start = omp_get_wtime();
        t->kernels[side].function(data[side], NULL, &number);
        best[side] = fmin(best[side], omp_get_wtime() - start);
    }
    *found = (c_comparison){best[ORIGINAL], best[region->tuned ? TUNED : ORIGINAL], .agrees = true};
    if (region->tuned)
        judge(region, data, found);
    return true;
}

static bool compare_region(arena *a, const trial *t, const c_region *region, int number, c_comparison *found,
                           hbltile_diag *diag)
{
    void **data[SIDES] = {ARENA_NEW(a, void *, region->operand_count), ARENA_NEW(a, void *, region->operand_count)};
    int64_t bytes = 0;
    for (const c_operand *o = region->operands; o < region->operands + region->operand_count; o++)
        bytes = saturating_add(bytes, saturating_mul(o->elements, (int64_t)SIDES * o->bytes));
    bool has_room = bytes <= t->memory_bytes;
    for (int k = 0; has_room && k < SIDES * region->operand_count; k++) {
        const c_operand *o = &region->operands[k / SIDES];
        data[k % SIDES][k / SIDES] = malloc((size_t)(o->elements * o->bytes)); /* as a caller's would be */
        has_room = data[k % SIDES][k / SIDES];
    }
    const bool compared = has_room
                              ? time_sides(t, region, number, data, found, diag)
                              : DIAG_FAIL(diag, HBLTILE_NO_MEMORY, region->at,
                                          "two copies of the arrays take %" PRId64 " bytes, more than there is", bytes);
    for (int k = 0; k < SIDES * region->operand_count; k++)
        free(data[k % SIDES][k / SIDES]);
    return compared;
}

bool c_compare(arena *a, const c_file_plan *file, const char *routines, const machine *m, int threads, int repeat,
               c_comparison *found, hbltile_diag *diag)
{
    cached_kernel kernels[SIDES] = {{.source = source_of(a, file, routines, ORIGINAL), .is_users = true},
                                    {.source = source_of(a, file, routines, TUNED), .is_users = true}};
    const char *notice = NULL;
    if (!kernel_cache_load(a, m, SIDES, kernels, "hbl_regions", &notice, diag))
        return false;
    const trial t = {kernels, repeat, m->memory_bytes};
    const int hosts_threads = omp_get_max_threads();
    omp_set_num_threads(threads);
    bool compared = true;
    for (int r = 0; r < file->region_count && compared; r++)
        compared = compare_region(a, &t, &file->regions[r], r, &found[r], diag);
    omp_set_num_threads(hosts_threads);
    kernel_cache_unload(SIDES, kernels);
    return compared;
}
