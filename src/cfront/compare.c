#include "cfront/compare.h"

#include "base/integer.h"
#include "base/random.h"
#include "base/stop.h"
#include "base/text.h"
#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { ORIGINAL, TUNED, SIDES };

/* Reals are spread evenly over an interval. One scale at a time lets a share of an array's largest element be a fair
 * tolerance for all its elements. */
typedef struct {
    const char *name;
    double low, width;
    double float_low; /* in place of `low`, where the region has floats */
} input_range;

static const input_range ranges[] = {{"between 0 and 1", 0, 1, 0},
                                     {"between -200 and 200", -200, 400, -200},
                                     {"near zero", -1e-4, 2e-4, -1e-4},
                                     {"close together and far from zero", 1e8, 1, 1e3}};

/* A long sum in float, added up one by one as the original does, keeps few digits. */
static const double DOUBLE_TOLERANCE = 1e-9, FLOAT_TOLERANCE = 1e-2;
/* How far a shaken run moves each input, as a share of the tolerance times the width of its range. */
static const double SHAKE = 0.01;
/* Rounding explains a difference of up to this many times what shaking makes. */
static const double MAX_SHAKES = 16;
/* If shaking changes a result by this share of its largest element, no digit of it is steady enough to compare. */
static const double CHAOS = 0.5;

static const char *source_of(arena *a, const c_file_plan *file, const char *routines, int side)
{
    text out = {.arena = a};
    text_add(&out, "#include <math.h>\n#include <stdlib.h>\n#include <string.h>\n%s%s", file->prelude,
             side == TUNED ? routines : "");
    for (int r = 0; r < file->region_count; r++) {
        const c_region *region = &file->regions[r];
        text_add(&out, "static __attribute__((__noinline__)) void hbl_region%d(void *const *hbl_operands)\n{\n%s}\n", r,
                 region->follows_data ? ""
                 : side == ORIGINAL   ? region->original
                 : region->tuned      ? region->tuned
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

typedef struct {
    const cached_kernel *kernels;
    int repeat;
    int64_t memory_bytes;
    const c_region *region;
    int number;
    bool has_floats;
    void **data[SIDES];
} trial;

static double tolerance_of(const trial *t)
{
    return t->has_floats ? FLOAT_TOLERANCE : DOUBLE_TOLERANCE;
}

/* Integers are from 1 to 4. `shake` is 0, or the seed of the small moves. */
static void fill(const trial *t, int operand, void *data, const input_range *range, uint64_t shake)
{
    const c_operand *o = &t->region->operands[operand];
    const double low = t->has_floats ? range->float_low : range->low, reach = shake ? SHAKE * tolerance_of(t) : 0;
    uint64_t seed = (uint64_t)operand + 1;
    shake = random_hash(shake, seed);
    for (int64_t at = 0; at < o->elements; at++) {
        const double uniform = 1 - random_unit(&seed), moved = uniform * (1 - (reach * random_unit(&shake)));
        const double real = o->has_value ? o->value : low + (range->width * moved);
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

typedef struct {
    double seconds;
    bool overflows;
} outcome;

/* Runs a side on the arrays of `owner`. */
static outcome run(const trial *t, int side, int owner, const input_range *range, int rounding)
{
    for (int k = 0; k < t->region->operand_count; k++)
        fill(t, k, t->data[owner][k], range, rounding == FE_TONEAREST ? 0 : (uint64_t)rounding + 1);

    fenv_t hosts;
    feholdexcept(&hosts);
    fesetround(rounding);
    const double start = omp_get_wtime();
    t->kernels[side].function(t->data[owner], NULL, &t->number);
    const bool overflows = fetestexcept(FE_OVERFLOW);
    fesetenv(&hosts);
    return (outcome){omp_get_wtime() - start, overflows};
}

/* The largest between the two sides' arrays, as a share of the original's largest element. Where the original
 * overflows, the order of a sum decides which elements are finite. */
static double difference(const trial *t, int operand, bool overflows)
{
    const c_operand *o = &t->region->operands[operand];
    double largest = (t->has_floats ? FLT_MIN : DBL_MIN) / tolerance_of(t), worst = 0;
    for (int64_t at = 0; o->is_result && at < o->elements; at++) {
        const double wanted = element(o, t->data[ORIGINAL][operand], at), got = element(o, t->data[TUNED][operand], at);
        if (isfinite(wanted))
            largest = fmax(largest, fabs(wanted));
        if (isfinite(wanted) && isfinite(got))
            worst = fmax(worst, fabs(got - wanted));
        else if (isfinite(wanted) != isfinite(got) && !overflows)
            worst = INFINITY;
    }
    return worst / largest;
}

/* Both sides have run. Loops may magnify rounding, so a difference counts only if the original is steadier than that
 * when it is shaken: run with its inputs moved a little, and every operation rounded up, or down. Gives the largest. */
static double judge(arena *a, const trial *t, const input_range *range, bool overflows, c_comparison *found)
{
    const int count = t->region->operand_count;
    double *errors = ARENA_NEW(a, double, count), *spreads = ARENA_NEW(a, double, count), largest = 0;
    for (int k = 0; k < count; k++) {
        errors[k] = difference(t, k, overflows);
        largest = fmax(largest, errors[k]);
    }

    static const int roundings[] = {FE_UPWARD, FE_DOWNWARD};
    for (size_t r = 0; largest > tolerance_of(t) && r < sizeof roundings / sizeof *roundings; r++) {
        run(t, ORIGINAL, TUNED, range, roundings[r]);
        for (int k = 0; k < count; k++)
            spreads[k] = fmax(spreads[k], difference(t, k, true));
    }

    for (int k = 0; k < count && !found->differing; k++)
        if (spreads[k] >= CHAOS) {
            found->unsteady = errors[k] > tolerance_of(t) ? &t->region->operands[k] : found->unsteady;
        } else if (errors[k] > tolerance_of(t) + (MAX_SHAKES * spreads[k])) {
            found->differing = &t->region->operands[k];
            found->inputs = range->name;
            found->error = errors[k];
        }
    return largest;
}

/* A first call also binds symbols, starts threads and faults pages in, which would hide the gain of short loops. */
static bool needs_round(const trial *t, int done, double seconds)
{
    enum { MAX_ROUNDS = 20 };
    static const double enough_seconds = 0.1;
    return t->repeat ? done < t->repeat : done < MAX_ROUNDS && seconds < enough_seconds;
}

static bool run_sides(arena *a, const trial *t, c_comparison *found, hbltile_diag *diag)
{
    *found = (c_comparison){INFINITY, INFINITY, .differing = NULL};
    const size_t range_count = t->region->tuned ? sizeof ranges / sizeof *ranges : 1;
    for (const input_range *range = ranges; range < ranges + range_count && !found->differing; range++) {
        const bool is_timed = range == ranges;
        outcome original = {0};
        const double start = omp_get_wtime();
        for (int round = 0; round == 0 || (is_timed && needs_round(t, round, omp_get_wtime() - start)); round++) {
            if (!stop_check(diag))
                return false;
            original = run(t, ORIGINAL, ORIGINAL, range, FE_TONEAREST);
            const outcome tuned = t->region->tuned ? run(t, TUNED, TUNED, range, FE_TONEAREST) : original;
            if (is_timed) {
                found->original_seconds = fmin(found->original_seconds, original.seconds);
                found->tuned_seconds = fmin(found->tuned_seconds, tuned.seconds);
            }
        }

        const double error = t->region->tuned ? judge(a, t, range, original.overflows, found) : 0;
        if (is_timed && !found->differing)
            found->error = error;
    }
    return true;
}

static bool compare_region(arena *a, trial t, c_comparison *found, hbltile_diag *diag)
{
    const c_region *region = t.region;
    int64_t bytes = 0;
    if (region->follows_data)
        return true;
    for (const c_operand *o = region->operands; o < region->operands + region->operand_count; o++) {
        bytes = saturating_add(bytes, saturating_mul(o->elements, (int64_t)SIDES * o->bytes));
        t.has_floats |= o->kind == C_TYPE_REAL && o->bytes == sizeof(float);
    }
    for (int side = 0; side < SIDES; side++)
        t.data[side] = ARENA_NEW(a, void *, region->operand_count);

    bool has_room = bytes <= t.memory_bytes;
    for (int k = 0; has_room && k < SIDES * region->operand_count; k++) {
        const c_operand *o = &region->operands[k / SIDES];
        t.data[k % SIDES][k / SIDES] = malloc((size_t)(o->elements * o->bytes)); /* as a caller's would be */
        has_room = t.data[k % SIDES][k / SIDES];
    }
    const bool compared = has_room
                              ? run_sides(a, &t, found, diag)
                              : DIAG_FAIL(diag, HBLTILE_NO_MEMORY, region->at,
                                          "two copies of the arrays take %" PRId64 " bytes, more than there is", bytes);
    for (int k = 0; k < SIDES * region->operand_count; k++)
        free(t.data[k % SIDES][k / SIDES]);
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
    const int hosts_threads = omp_get_max_threads();
    omp_set_num_threads(threads);
    bool compared = true;
    for (int r = 0; r < file->region_count && compared; r++)
        compared = compare_region(a, (trial){kernels, repeat, m->memory_bytes, &file->regions[r], .number = r},
                                  &found[r], diag);
    omp_set_num_threads(hosts_threads);
    kernel_cache_unload(SIDES, kernels);
    return compared;
}
