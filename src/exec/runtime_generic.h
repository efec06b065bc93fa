/* Runs a family of size-generic kernels on a box: picks the kernel for its class of sizes, shares it out among threads,
 * and adds up a split sum. The library compiles this text, and `emit` copies it into its files.
 *
 * A box is an array: the origin of each loop, then each extent, then the strides. */
#include <stdint.h>

#define HBL_RUNTIME static inline __attribute__((unused))

enum { HBL_MAX_LOOPS = 32, HBL_STACK_BYTES = 8192, HBL_PAGE = 4096 };
/* Measured on small products and sums. A team of threads takes a quarter as long to start and end as each must work.
 * A loop shorter than HBL_SHORT_LOOP takes a kernel with conditions about as long as one of that length. */
enum { HBL_CYCLES_FOR_A_CALL = 150, HBL_CYCLES_FOR_A_THREAD = 16000, HBL_SHORT_LOOP = 24 };
enum { HBL_BATCH, HBL_ROWS, HBL_COLUMNS, HBL_SUM, HBL_BUNDLES };

/* A bundle has `outer` times the extents of the `outer_loops` runs, each of `inner` times the `inner_loops`' points. */
struct hbl_bundle {
    uint32_t outer_loops, inner_loops;
    int64_t outer, inner, chunk, entries;
};

struct hbl_kernel {
    void (*leaf)(void *, int, int, int, void *const *, char *, const int *, int, const int64_t *);
    int64_t bytes; /* of one thread's workspace */
    struct hbl_bundle bundles[HBL_BUNDLES];
};

struct hbl_class {
    int kernel;
    double cycles, core_cycles; /* for a point: in all, and for the arithmetic alone */
};

/* See size_classes.h for the groups, levels and classes. */
struct hbl_family {
    int loop_count, stride_count, group_count, level_bits, level_count;
    uint32_t groups[3];
    uint32_t ungrouped; /* without groups, the open loops */
    const struct hbl_class *classes;
    const struct hbl_kernel *kernels;
    int overwrites;
    /* Only if threads may split the sum. The result's offset is the first row of `offset`, plus each further row times
     * one of the strides. A row has each loop's coefficient, and then a constant. */
    const int64_t *offset;
    int element_bytes;
    char reduction; /* + * < > */
};

struct hbl_launch {
    const struct hbl_family *family;
    const struct hbl_kernel *kernel;
    const int64_t *box;
    int threads, parts[HBL_BUNDLES];
    int64_t copy_bytes; /* of each private copy of the result */
    const struct hbl_class *sizes;
    double points, counted_points; /* the latter with short loops lengthened, as the class counts them */
    int overwrites;
};

HBL_RUNTIME int64_t hbl_lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

HBL_RUNTIME int64_t hbl_greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

HBL_RUNTIME int64_t hbl_floor(int64_t a, int64_t divisor)
{
    return a / divisor - (a % divisor < 0);
}

HBL_RUNTIME int64_t hbl_ceiling(int64_t a, int64_t divisor)
{
    return (a + divisor - 1) / divisor;
}

HBL_RUNTIME int64_t hbl_whole_lines(int64_t bytes)
{
    return hbl_ceiling(bytes, 64) * 64;
}

/* It stops at a magnitude that no array has, and of which a few can still be added up. */
HBL_RUNTIME int64_t hbl_times(int64_t a, int64_t b)
{
    const int64_t most = INT64_C(1) << 52;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > most || product < -most ? most : product;
}

/* The part of an array that some loops reach: its least and greatest offset, and the addresses between those. */
struct hbl_reach {
    int64_t least, greatest;
    uintptr_t begin, end;
    int is_modest;     /* no number has been cut short by hbl_times */
    int is_one_to_one; /* no two elements have one address */
};

/* `axes` has each axis's least and greatest subscript and its stride. Elements are apart if, of any two axes, one's
 * stride passes all that the axes with shorter strides can add. */
HBL_RUNTIME __attribute__((always_inline)) struct hbl_reach hbl_reach_of(const void *array, int element_bytes, int rank,
                                                                         const int64_t *axes)
{
    struct hbl_reach reach = {0, 0, 0, 0, 1, 1};
    const int64_t most = INT64_C(1) << 46;
#pragma GCC unroll 8
    for (const int64_t *axis = axes; axis < axes + 3 * (int64_t)rank; axis += 3) {
        const int64_t first = hbl_times(axis[0], axis[2]), last = hbl_times(axis[1], axis[2]);
        reach.least += hbl_lesser(first, last);
        reach.greatest += hbl_greater(first, last);
        reach.is_modest &= hbl_lesser(first, last) > -most && hbl_greater(first, last) < most;

        const int64_t stride = hbl_greater(axis[2], -axis[2]);
        int64_t spanned = 0;
#pragma GCC unroll 8
        for (const int64_t *other = axes; other < axes + 3 * (int64_t)rank; other += 3)
            if (other != axis && hbl_greater(other[2], -other[2]) <= stride)
                spanned += hbl_times(other[1] - other[0], hbl_greater(other[2], -other[2]));
        reach.is_one_to_one &= axis[0] == axis[1] || spanned < stride;
    }
    reach.begin = (uintptr_t)array + (uintptr_t)(reach.least * element_bytes);
    reach.end = (uintptr_t)array + (uintptr_t)((reach.greatest + 1) * element_bytes);
    return reach;
}

HBL_RUNTIME int hbl_reaches_apart(struct hbl_reach one, struct hbl_reach other)
{
    return one.end <= other.begin || other.end <= one.begin;
}

HBL_RUNTIME __attribute__((always_inline)) int64_t hbl_points(const int64_t *extents, uint32_t loops)
{
    int64_t points = 1;
    if (!(loops & (loops - 1)))
        return loops ? extents[__builtin_ctz(loops)] : 1;
    for (; loops; loops &= loops - 1)
        points = hbl_times(points, extents[__builtin_ctz(loops)]);
    return points;
}

/* The result's step along each loop. Gives the offset of the box's first point, and the reach of the others from it. */
HBL_RUNTIME int64_t hbl_result_steps(const struct hbl_launch *call, int64_t *steps, int64_t *least, int64_t *greatest)
{
    const int loops = call->family->loop_count;
    const int64_t *const extents = call->box + loops, *const strides = extents + loops;
    for (int l = 0; l <= loops; l++) {
        steps[l] = call->family->offset[l];
        for (int s = 0; s < call->family->stride_count; s++)
            steps[l] += call->family->offset[(s + 1) * (loops + 1) + l] * strides[s];
    }

    int64_t first = steps[loops];
    *least = *greatest = 0;
    for (int l = 0; l < loops; l++) {
        first += steps[l] * call->box[l];
        *(steps[l] < 0 ? least : greatest) += steps[l] * (extents[l] - 1);
    }
    return first;
}

HBL_RUNTIME int64_t hbl_tile_count(const struct hbl_bundle *own, const int64_t *extents)
{
    const int64_t length = own->inner * hbl_points(extents, own->inner_loops);
    return hbl_ceiling(own->outer * hbl_points(extents, own->outer_loops) * hbl_ceiling(length, own->chunk),
                       own->entries);
}

/* The points of the busiest part, and the elements that it reads and writes, each at the price of several points. Those
 * of the columns count twice, since they are mostly packed. */
HBL_RUNTIME double hbl_part_cost(const int64_t *tiles, const double *points, const int *parts)
{
    const double points_for_an_element = 24;
    double own[HBL_BUNDLES];
    for (int b = 0; b < HBL_BUNDLES; b++)
        own[b] = points[b] * (double)hbl_ceiling(tiles[b], parts[b]) / (double)tiles[b];
    const double results = own[HBL_ROWS] * own[HBL_COLUMNS];
    const double elements = (own[HBL_ROWS] + 2 * own[HBL_COLUMNS]) * own[HBL_SUM] + results * (4 * parts[HBL_SUM] - 3);
    return own[HBL_BATCH] * (results * own[HBL_SUM] + points_for_an_element * elements);
}

/* Each prime factor of the threads cuts the bundle that leaves the least cost. No part is empty. */
HBL_RUNTIME void hbl_share_out(struct hbl_launch *call, int threads)
{
    const int64_t *const extents = call->box + call->family->loop_count;
    int64_t tiles[HBL_BUNDLES];
    double points[HBL_BUNDLES];
    for (int b = 0; b < HBL_BUNDLES; b++) {
        const struct hbl_bundle *own = &call->kernel->bundles[b];
        tiles[b] = hbl_tile_count(own, extents);
        points[b] = (double)(own->outer * hbl_points(extents, own->outer_loops)) *
                    (double)(own->inner * hbl_points(extents, own->inner_loops));
    }

    const double points_for_a_copied_element = 64;
    int64_t steps[HBL_MAX_LOOPS + 1], least = 0, greatest = 0;
    if (call->family->offset)
        hbl_result_steps(call, steps, &least, &greatest);
    const int may_split =
        call->family->offset && (double)(greatest - least + 1) * threads * points_for_a_copied_element < call->points;

    for (int left = threads, factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor) {
            int best = -1;
            double lowest = hbl_part_cost(tiles, points, call->parts);
            for (int b = 0; b < HBL_SUM + may_split; b++) {
                call->parts[b] *= factor;
                const double cost = hbl_part_cost(tiles, points, call->parts);
                call->parts[b] /= factor;
                best = cost < lowest ? b : best;
                lowest = cost < lowest ? cost : lowest;
            }
            if (best >= 0)
                call->parts[best] *= factor;
        }

    for (int b = 0; b < HBL_BUNDLES; b++) {
        call->parts[b] = (int)hbl_ceiling(tiles[b], hbl_ceiling(tiles[b], call->parts[b]));
        call->threads *= call->parts[b];
    }
    if (call->parts[HBL_SUM] > 1)
        call->copy_bytes = hbl_whole_lines((greatest - least + 1) * call->family->element_bytes);
}

/* Workspaces lie a page apart, which prefetchers do not cross. */
HBL_RUNTIME int64_t hbl_part_bytes(const struct hbl_launch *call)
{
    return (hbl_ceiling(call->kernel->bytes, HBL_PAGE) + 1) * HBL_PAGE;
}

HBL_RUNTIME int64_t hbl_launch_bytes(const struct hbl_launch *call)
{
    return call->threads * hbl_part_bytes(call) + (call->parts[HBL_SUM] - 1) * call->copy_bytes;
}

/* Fills in the call, and raises `*workspace_bytes` to what the call needs. The box's origins may change before it runs.
 */
HBL_RUNTIME __attribute__((always_inline)) void hbl_prepare(struct hbl_launch *call, const struct hbl_family *family,
                                                            const int64_t *box, int (*most_threads)(void),
                                                            int64_t *workspace_bytes)
{
    const int64_t *const extents = box + family->loop_count;
    double points = 1;
#pragma GCC unroll 32
    for (int l = 0; l < family->loop_count; l++)
        points *= (double)extents[l];

    int number = 0;
    double counted = family->group_count ? points : 1;
#pragma GCC unroll 3
    for (int g = 0; g < family->group_count; g++) {
        const int64_t own = hbl_points(extents, family->groups[g]), first_level = INT64_C(1) << family->level_bits;
        const int bits = 63 - __builtin_clzll((uint64_t)(own - 1) | 1);
        number = number * family->level_count + (int)hbl_lesser(bits / family->level_bits, family->level_count - 1);
        if (own < first_level)
            counted *= (double)first_level / (double)own;
    }
    for (int l = 0; !family->group_count && l < family->loop_count; l++)
        counted *= (double)(family->ungrouped >> l & 1 ? hbl_greater(extents[l], HBL_SHORT_LOOP) : extents[l]);

    const struct hbl_class *const sizes = &family->classes[number];
    const double repaid = counted * sizes->cycles / HBL_CYCLES_FOR_A_THREAD;
    *call = (struct hbl_launch){
        family, &family->kernels[sizes->kernel], box, 1, {1, 1, 1, 1}, 0, sizes, points, counted, family->overwrites};
    int64_t bytes = call->kernel->bytes;
    if (repaid >= 2) {
        const int threads = most_threads();
        hbl_share_out(call, repaid < threads ? (int)repaid : threads);
        bytes = hbl_launch_bytes(call);
    }
    *workspace_bytes = hbl_greater(*workspace_bytes, bytes);
}

/* The cycles that the call saves over plain loops whose arithmetic takes so many. They wait for memory no less than the
 * kernel does, so it gains if its arithmetic is shorter, or if enough threads share the waiting. */
HBL_RUNTIME double hbl_saving(const struct hbl_launch *call, double plain_cycles)
{
    const double least_share = 0.6; /* of one thread's time in the kernel, that plain loops take */
    const double own_points = call->threads > 1 ? call->counted_points / call->threads : call->counted_points;
    const double arithmetic = plain_cycles - own_points * call->sizes->core_cycles;
    const double waiting = (least_share * call->points - own_points) * call->sizes->cycles;
    return (arithmetic > waiting ? arithmetic : waiting) -
           (call->threads > 1 ? HBL_CYCLES_FOR_A_THREAD / 4 : HBL_CYCLES_FOR_A_CALL);
}

/* A NaN wins an extreme, as in the kernels. */
HBL_RUNTIME double hbl_reduced(char reduction, double x, double y)
{
    if (reduction == '+' || reduction == '*')
        return reduction == '+' ? x + y : x * y;
    return (reduction == '<' ? x < y : x > y) || __builtin_isnan(x) ? x : y;
}

/* Reduces a private copy into the result, over the loops from `l` on. */
HBL_RUNTIME void hbl_add_copy(const struct hbl_launch *call, const int64_t *steps, int l, char *result,
                              const char *copy)
{
    const struct hbl_family *const family = call->family;
    if (l == family->loop_count && family->element_bytes == sizeof(float))
        *(float *)result = (float)hbl_reduced(family->reduction, *(float *)result, *(const float *)copy);
    else if (l == family->loop_count)
        *(double *)result = hbl_reduced(family->reduction, *(double *)result, *(const double *)copy);
    else
        for (int64_t i = 0; i < (steps[l] ? call->box[family->loop_count + l] : 1); i++) {
            const int64_t moved = i * steps[l] * family->element_bytes;
            hbl_add_copy(call, steps, l + 1, result + moved, copy + moved);
        }
}

/* Where a split sum's private copy has the box's first point. The first part of the sum has none. */
HBL_RUNTIME char *hbl_copy_of(const struct hbl_launch *call, char *workspace, int sum_part, int64_t least)
{
    return workspace + call->threads * hbl_part_bytes(call) + (sum_part - 1) * call->copy_bytes -
           least * call->family->element_bytes;
}

HBL_RUNTIME void hbl_run_part(const struct hbl_launch *call, void *const *arrays, char *workspace, int part)
{
    const int sum_part = part % call->parts[HBL_SUM];
    uintptr_t result = (uintptr_t)arrays[0];
    if (sum_part) {
        int64_t steps[HBL_MAX_LOOPS + 1] = {0}, least, greatest;
        const int64_t first = hbl_result_steps(call, steps, &least, &greatest);
        result =
            (uintptr_t)hbl_copy_of(call, workspace, sum_part, least) - (uintptr_t)(first * call->family->element_bytes);
    }
    call->kernel->leaf((void *)result, // NOLINT(performance-no-int-to-ptr): it may be out of bounds
                       sum_part || call->overwrites, 1, -1, arrays, workspace + part * hbl_part_bytes(call),
                       call->parts, part, call->box);
}

/* The first part of a sum goes to the result, and the others are added to it in order, so a rerun gives the same bits.
 */
HBL_RUNTIME void hbl_add_copies(const struct hbl_launch *call, void *result, char *workspace)
{
    for (int sum_part = 1; sum_part < call->parts[HBL_SUM]; sum_part++) {
        int64_t steps[HBL_MAX_LOOPS + 1] = {0}, least, greatest;
        const int64_t first = hbl_result_steps(call, steps, &least, &greatest);
        hbl_add_copy(call, steps, 0, (char *)result + first * call->family->element_bytes,
                     hbl_copy_of(call, workspace, sum_part, least));
    }
}

HBL_RUNTIME void hbl_run_parts(const struct hbl_launch *call, void *const *arrays, char *workspace)
{
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(call->threads)
#endif
    for (int part = 0; part < call->threads; part++)
        hbl_run_part(call, arrays, workspace, part);
    hbl_add_copies(call, arrays[0], workspace);
}

/* The workspace is aligned to 64 bytes. */
HBL_RUNTIME __attribute__((always_inline)) void hbl_run_kernel(const struct hbl_launch *call, void *const *arrays,
                                                               char *workspace)
{
    if (call->threads > 1)
        hbl_run_parts(call, arrays, workspace);
    else
        call->kernel->leaf(arrays[0], call->overwrites, 1, -1, arrays, workspace, call->parts, 0, call->box);
}
