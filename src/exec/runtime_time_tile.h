/* Runs the loops of a time tile around its leaves; tiler/schedule.h says what P, Q, skews and lags are. The library
 * compiles this text, and `emit` copies it into its files. */
#include <stdint.h>

enum { HBL_TILE_INDICES = 3, HBL_TILE_LOOPS = 32, HBL_TILE_REFERENCES = 256 };

#define HBL_UNBOUNDED (INT64_C(1) << 60)

/* A leaf is loaded as any kernel is, but has the second type. */
typedef void hbl_loaded_kernel(void *const *, void *, const int *);
typedef void hbl_tile_kernel(void *result, int overwrites, int completes, int moved, void *const *arrays,
                             char *workspace, const int *parts, int part, const int64_t *box);

struct hbl_tile_leaf {
    int loop_count, reference_count, overwrites;
    const int64_t *extents;
    const int *arrays;
    struct hbl_lag {
        int loop;
        int64_t stride, forward, backward;
    } lags[HBL_TILE_INDICES];
};

struct hbl_time_tile {
    int index_count, leaf_count, array_count;
    int64_t part_bytes; /* of the workspace */
    struct hbl_skew {
        int64_t step, forward, backward, first, end, width;
    } skews[HBL_TILE_INDICES];
    const struct hbl_tile_leaf *leaves;
};

struct hbl_tile_run {
    const struct hbl_time_tile *tile;
    hbl_loaded_kernel *const *kernels; /* for each leaf */
    void *const *arrays;               /* for each pass, the address of each array */
    int64_t passes;
    char *workspace;
    const int *parts; /* for each index */
};

/* For each index, the P and the Q of some points: from the first of each pair to before the second. */
struct hbl_slabs {
    int64_t p[HBL_TILE_INDICES][2], q[HBL_TILE_INDICES][2];
};

static inline int64_t hbl_tile_clamp(int64_t x, int64_t least, int64_t greatest)
{
    return x < least ? least : x > greatest ? greatest : x;
}

static inline void hbl_tile_call(const struct hbl_tile_run *r, const struct hbl_slabs *at, int64_t pass, int number)
{
    const struct hbl_tile_leaf *leaf = &r->tile->leaves[number];
    int64_t box[2 * HBL_TILE_LOOPS];
    for (int l = 0; l < leaf->loop_count; l++) {
        box[l] = 0;
        box[leaf->loop_count + l] = leaf->extents[l];
    }

    for (int index = 0; index < r->tile->index_count; index++) {
        const struct hbl_lag *lag = &leaf->lags[index];
        const int64_t forward = lag->forward + pass * r->tile->skews[index].forward;
        const int64_t backward = lag->backward + pass * r->tile->skews[index].backward;
        const int64_t stride = lag->loop < 0 ? 1 : lag->stride;
        int64_t begin = 0, end = lag->loop < 0 ? 1 : leaf->extents[lag->loop] * stride;
        begin = hbl_tile_clamp(at->p[index][0] - forward, begin, end);
        begin = hbl_tile_clamp(at->q[index][0] + backward, begin, end);
        end = hbl_tile_clamp(at->p[index][1] - forward, begin, end);
        end = hbl_tile_clamp(at->q[index][1] + backward, begin, end);
        if (stride > 1) {
            begin = (begin + stride - 1) / stride;
            end = (end + stride - 1) / stride;
        }
        if (begin == end)
            return;
        if (lag->loop >= 0) {
            box[lag->loop] = begin;
            box[leaf->loop_count + lag->loop] = end - begin;
        }
    }

    static const int alone[] = {1, 1, 1, 1};
    void *const *all = r->arrays + pass * r->tile->array_count, *arrays[HBL_TILE_REFERENCES];
    for (int k = 0; k < leaf->reference_count; k++)
        arrays[k] = all[leaf->arrays[k]];
    hbl_tile_kernel *const kernel = (hbl_tile_kernel *)(void (*)(void))r->kernels[number];
    kernel(all[leaf->arrays[0]], leaf->overwrites, 1, -1, arrays, r->workspace, alone, 0, box);
}

/* The loops from this index inward. Slabs start at multiples of the step. */
static inline void hbl_tile_loops(const struct hbl_tile_run *r, struct hbl_slabs at, int index)
{
    if (index == r->tile->index_count) {
        for (int64_t pass = 0; pass < r->passes; pass++)
            for (int number = 0; number < r->tile->leaf_count; number++)
                hbl_tile_call(r, &at, pass, number);
        return;
    }
    const int64_t step = r->tile->skews[index].step, end = at.p[index][1];
    for (int64_t from = at.p[index][0]; from < end; from = at.p[index][1]) {
        at.p[index][0] = from;
        at.p[index][1] = hbl_tile_clamp(from + step - (from % step + step) % step, from, end);
        hbl_tile_loops(r, at, index + 1);
    }
}

/* One part's points in a phase. Along an index whose bit is not in the phase, it takes those between two bounds, which
 * shrink from pass to pass. Else it takes the seam that grows around a bound; the first part has both half seams at the
 * ends, so that all have as much to do. */
static inline void hbl_tile_part(const struct hbl_tile_run *r, struct hbl_slabs at, int phase, int part, int index)
{
    if (index == r->tile->index_count) {
        hbl_tile_loops(r, at, 0);
        return;
    }
    const struct hbl_skew *s = &r->tile->skews[index];
    const int parts = r->parts[index];
    const int64_t spread = s->width + (r->passes - 1) * (s->forward + s->backward);
    const int is_seam = phase >> index & 1;
    for (int k = part % parts; k < parts + is_seam; k += parts) {
        const int64_t bound = s->first + (s->end - s->first) * k / parts;
        const int64_t next = s->first + (s->end - s->first) * (k + 1) / parts;
        at.p[index][0] = bound;
        at.p[index][1] = is_seam ? bound + spread : next + (parts == 1 ? spread : 0);
        at.q[index][0] = is_seam || parts == 1 ? -HBL_UNBOUNDED : bound;
        at.q[index][1] = is_seam ? bound : HBL_UNBOUNDED;
        hbl_tile_part(r, at, phase, part / parts, index + 1);
    }
}

/* A phase needs only those whose bits are among its own. */
static inline void hbl_run_time_tile(const struct hbl_tile_run *r)
{
    int count = 1, seamed = 0;
    for (int index = 0; index < r->tile->index_count; index++) {
        const struct hbl_skew *s = &r->tile->skews[index];
        count *= r->parts[index];
        if (r->parts[index] > 1 && s->width + s->forward + s->backward > 0)
            seamed |= 1 << index;
    }

    for (int phase = 0; phase <= seamed; phase++) {
        if (phase & ~seamed)
            continue;
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(count) if (count > 1)
#endif
        for (int part = 0; part < count; part++) {
            struct hbl_tile_run own = *r;
            own.workspace += part * r->tile->part_bytes;
            hbl_tile_part(&own, (struct hbl_slabs){{{0}}, {{0}}}, phase, part, 0);
        }
    }
}
