/* Threads share the loops around a kernel if those are many, and otherwise each call of it. */
#include "exec/built_in/built_in.h"

#include "exec/runtime_generic.h"
#include "tiler/kernel/kernel_choice.h"

#include <string.h>

/* Up to so many points, no run enters OpenMP. A caller that has forked relies on that. */
enum { MAX_SERIAL_POINTS = 1 << 15 };
enum {
    OUTER_POINTS_FOR_A_THREAD = 4,
    MAX_KERNEL_LOOPS = 13,
    MAX_BOX = (2 + BUILT_IN_ARRAYS) * MAX_KERNEL_LOOPS + OPEN_BLOCK_NUMBERS
};

#define DECLARE_UNIT(unit) extern const struct hbl_family *const built_in_##unit##_f32[], *const built_in_##unit##_f64[]
DECLARE_UNIT(avx512);
DECLARE_UNIT(avx2);
DECLARE_UNIT(baseline);

/* The build makes one of each name for every vector unit and type. */
#define OF_TYPE(name, type) ((type) == DTYPE_F32 ? name##_f32 : name##_f64)
#ifdef __x86_64__
#define OF_UNIT(name, unit, type)                                                                                      \
    ((unit).bytes == 64   ? OF_TYPE(name##_avx512, type)                                                               \
     : (unit).bytes == 32 ? OF_TYPE(name##_avx2, type)                                                                 \
                          : OF_TYPE(name##_baseline, type))
#else
#define OF_UNIT(name, unit, type) OF_TYPE(name##_baseline, type)
#endif

typedef struct {
    const product_call *call;
    team_runner *run_team;
    const struct hbl_family *family;
    struct hbl_kernel kernel;       /* the family's, with the call's blocks */
    int64_t box[MAX_BOX];           /* see runtime_generic.h */
    int teams;                      /* that share the outer loops; if there are several, each is one thread */
    int64_t results, terms;         /* the points of the outer loops that are not summed, and of those that are */
    struct hbl_launch launch;       /* of the whole box */
    int64_t team_bytes, copy_bytes; /* the latter, which holds a slab's sums, is part of the former */
} sharing;

/* What the threads of a run get. */
typedef struct {
    const void *work;
    void *const *arrays;
    char *workspace;
} job;

/* The kernel's loops that are left over get an extent of 1. */
static void fill_box(sharing *s)
{
    const product_call *call = s->call;
    int64_t *extent = s->box + s->family->loop_count, *stride = extent + s->family->loop_count;
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        const strided_loop *loop = call->product.loops + call->outer_count;
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
            for (int place = 0, room = built_in_loop_count(call->kind, b); place < room; place++) {
                const strided_loop *own = place + call->counts[b] < room ? NULL : loop++;
                if (!array)
                    *extent++ = own ? own->extent : 1;
                if (built_in_takes_stride(call->kind, array, b, place))
                    *stride++ = own ? own->strides[array] : 0;
            }
    }
}

static struct hbl_launch launch_of(const sharing *s, const int64_t *box, int threads)
{
    struct hbl_launch launch = {s->family, &s->kernel, box, 1, {1, 1, 1, 1}, .points = 1};
    launch.overwrites = !s->call->product.accumulates;
    if (threads <= 1)
        return launch;

    for (int l = 0; l < s->family->loop_count; l++)
        launch.points *= (double)box[s->family->loop_count + l];
    hbl_share_out(&launch, threads);
    return launch;
}

/* Cuts each thread's part of a side evenly. Gives the elements of its panels. */
static int64_t open_side(sharing *s, int64_t *numbers, bundle_kind side, int64_t most_tiles)
{
    const struct hbl_bundle *b = &s->kernel.bundles[side];
    const int64_t tiles = ceil_div(hbl_tile_count(b, s->box + s->family->loop_count), s->launch.parts[side]);
    const int64_t block = numbers[OPEN_ROW_TILES + side - BUNDLE_ROW] = even_share(tiles, most_tiles);
    return block * numbers[OPEN_PANEL_STEPS] * b->chunk * b->entries;
}

/* Panels lie an odd number of steps apart, so that they fall into different sets of a cache, with room for a vector to
 * overshoot. */
static void open_blocks(sharing *s)
{
    const built_in_blocks *b = &s->call->blocks;
    int64_t *numbers = s->box + 2 * (ptrdiff_t)s->family->loop_count + s->family->stride_count - OPEN_BLOCK_NUMBERS;
    numbers[OPEN_RUNS] = b->runs;
    numbers[OPEN_RUN_STEPS] = b->run_steps;
    numbers[OPEN_PANEL_STEPS] = (b->runs * b->run_steps + 2) | 1;

    const int64_t bytes = dtype_bytes(s->call->product.type), rows = open_side(s, numbers, BUNDLE_ROW, b->row_tiles);
    s->kernel.bytes += hbl_whole_lines(open_side(s, numbers, BUNDLE_COLUMN, b->column_tiles) * bytes) +
                       (s->call->kind->packs_rows ? hbl_whole_lines(rows * bytes) : 0);
}

static int repaid_threads(double cycles, int threads)
{
    return cycles < (double)threads * HBL_CYCLES_FOR_A_THREAD ? (int)max64((int64_t)cycles / HBL_CYCLES_FOR_A_THREAD, 1)
                                                              : threads;
}

static const strided_loop *slabs_loop(const product_call *call)
{
    return &call->product.loops[call->product.loop_count - call->counts[BUNDLE_SUM] + call->slab_loop];
}

static void share(sharing *s, const built_in_plan *plan, const product_call *call, int threads)
{
    const strided_product *p = &call->product;
    *s = (sharing){call, plan->run_team, .teams = 1, .results = call->kind ? 1 : product_plain_units(call), .terms = 1};
    for (int l = 0; l < call->outer_count; l++)
        *(p->loops[l].strides[0] ? &s->results : &s->terms) *= p->loops[l].extent;
    if (product_points(p) <= MAX_SERIAL_POINTS)
        threads = 1;
    if (!call->kind || s->results >= (int64_t)OUTER_POINTS_FOR_A_THREAD * threads) {
        s->teams = (int)min64(repaid_threads(call->cycles, threads), s->results);
        threads = 1;
    }
    if (!call->kind)
        return;

    s->family = OF_UNIT(built_in, plan->unit, p->type)[call->kind - built_in_kinds];
    s->kernel = *s->family->kernels;
    s->kernel.bundles[BUNDLE_SUM].chunk = call->blocks.run_steps;
    fill_box(s);
    s->launch = launch_of(s, s->box, repaid_threads(call->cycles / (double)s->results / (double)s->terms, threads));
    if (call->kind->packs_columns)
        open_blocks(s);
    s->team_bytes = hbl_launch_bytes(&s->launch);
    if (call->slab_extent) { /* a slab may be shared out otherwise than the whole */
        int64_t steps[HBL_MAX_LOOPS + 1], least, greatest;
        hbl_result_steps(&s->launch, steps, &least, &greatest);
        s->copy_bytes = hbl_whole_lines((greatest - least + 1) * dtype_bytes(p->type));
        s->team_bytes = s->launch.threads * (hbl_part_bytes(&s->launch) + s->copy_bytes);
        for (int64_t slabs = ceil_div(slabs_loop(call)->extent, call->slab_extent); slabs > MAX_FLOAT_ADDITIONS;
             slabs = ceil_div(slabs, MAX_FLOAT_ADDITIONS))
            s->team_bytes += s->copy_bytes;
    }
}

static int strip_threads(const strip_plan *strips, int threads)
{
    return strips->points <= MAX_SERIAL_POINTS ? 1 : (int)min64(repaid_threads(strips->cycles, threads), strips->units);
}

/* Workspaces lie a page apart, which prefetchers do not cross. */
static int64_t strip_part_bytes(const strip_plan *strips)
{
    return round_up(strip_workspace_bytes(strips), HBL_PAGE) + HBL_PAGE;
}

static void run_strips(const built_in_plan *plan, void *const *arrays, char *workspace, int threads)
{
    const strip_plan *strips = plan->strips;
    strip_runner *const run = OF_UNIT(strips, plan->unit, strips->type);
    const int parts = strip_threads(strips, threads);
    if (parts == 1) {
        run(strips, arrays, 0, strips->units, workspace);
        return;
    }
    const int64_t share = ceil_div(strips->units, parts);
#pragma omp parallel for schedule(static) num_threads(parts)
    for (int part = 0; part < parts; part++)
        run(strips, arrays, part * share, min64((part + 1) * share, strips->units),
            workspace + part * strip_part_bytes(strips));
}

int64_t built_in_workspace_bytes(const built_in_plan *plan, int threads)
{
    int64_t bytes = plan->strips ? strip_threads(plan->strips, threads) * strip_part_bytes(plan->strips) : 0;
    for (int number = 0; number < plan->call_count; number++) {
        sharing s;
        share(&s, plan, &plan->calls[number], threads);
        bytes = max64(bytes, s.teams * s.team_bytes);
    }
    return saturating_add(plan->temporary_bytes, bytes);
}

bool built_in_rounds_as_one_thread(const built_in_plan *plan, int threads)
{
    for (const product_call *call = plan->calls; call < plan->calls + plan->call_count; call++) {
        sharing s;
        share(&s, plan, call, threads);
        if (call->slab_extent || s.launch.parts[HBL_SUM] > 1)
            return false;
    }
    return true;
}

static void run_part(const void *context, int part)
{
    const job *j = context;
    hbl_run_part(j->work, j->arrays, j->workspace, part);
}

static void run_kernel(const sharing *s, const struct hbl_launch *launch, void *const *arrays, char *workspace)
{
    if (launch->threads == 1) {
        hbl_run_kernel(launch, arrays, workspace);
        return;
    }
    s->run_team(run_part, &(job){launch, arrays, workspace}, launch->threads);
    hbl_add_copies(launch, arrays[0], workspace);
}

/* Sums a range of the slabs' loop into `sums`. Each level of the tree takes one copy from the workspace. */
static void run_slabs(const sharing *s, int64_t begin, int64_t end, char *sums, bool overwrites, void **arrays,
                      char *workspace)
{
    const product_call *call = s->call;
    if (end - begin <= call->slab_extent) {
        const int loops = s->family->loop_count, l = loops - call->counts[BUNDLE_SUM] + call->slab_loop;
        int64_t box[MAX_BOX];
        memcpy(box, s->box, sizeof box);
        box[l] = begin;
        box[loops + l] = end - begin;
        struct hbl_launch launch = launch_of(s, box, s->launch.threads);
        launch.overwrites = overwrites;
        arrays[0] = sums;
        run_kernel(s, &launch, arrays, workspace);
        return;
    }

    int64_t branch = call->slab_extent;
    while (ceil_div(end - begin, branch) > MAX_FLOAT_ADDITIONS)
        branch *= MAX_FLOAT_ADDITIONS;
    int64_t steps[HBL_MAX_LOOPS + 1] = {0}, least, greatest;
    hbl_result_steps(&s->launch, steps, &least, &greatest);
    char *const copy = workspace - least * dtype_bytes(call->product.type), *const rest = workspace + s->copy_bytes;
    run_slabs(s, begin, begin + branch, sums, overwrites, arrays, rest);
    for (int64_t from = begin + branch; from < end; from += branch) {
        run_slabs(s, from, min64(from + branch, end), copy, true, arrays, rest);
        hbl_add_copy(&s->launch, steps, 0, sums, copy);
    }
}

/* The points of the outer loops are numbered with the last loop changing fastest. */
static void run_point(const sharing *s, char *const *starts, int64_t point, char *workspace)
{
    const strided_product *p = &s->call->product;
    void *arrays[BUILT_IN_ARRAYS + 1];
    memcpy(arrays, starts, sizeof arrays);
    struct hbl_launch launch = s->launch;
    launch.overwrites &= point % s->terms == 0;
    for (int l = s->call->outer_count - 1; l >= 0; point /= p->loops[l--].extent)
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            arrays[array] =
                (char *)arrays[array] + point % p->loops[l].extent * p->loops[l].strides[array] * dtype_bytes(p->type);

    if (s->call->slab_extent)
        run_slabs(s, 0, slabs_loop(s->call)->extent, arrays[0], launch.overwrites, arrays, workspace);
    else
        run_kernel(s, &launch, arrays, workspace);
}

static void run_points(const void *context, int team)
{
    const job *j = context;
    const sharing *s = j->work;
    char *const *starts = (char *const *)j->arrays;
    const int64_t share = ceil_div(s->results, s->teams), end = min64((team + 1) * share, s->results);
    if (!s->family) {
        product_run_plain(s->call, starts, team * share, end);
        return;
    }
    for (int64_t point = team * share * s->terms; point < end * s->terms; point++)
        run_point(s, starts, point, j->workspace + team * s->team_bytes);
}

void built_in_run_call(const built_in_plan *plan, int number, void *const *arrays, char *workspace, int threads)
{
    const strided_product *p = &plan->calls[number].product;
    double doubles[] = {1, p->scale};
    float floats[] = {1, (float)p->scale};
    char *const constants = p->type == DTYPE_F32 ? (char *)floats : (char *)doubles;
    char *starts[BUILT_IN_ARRAYS + 1] = {[BUILT_IN_ARRAYS] = constants + dtype_bytes(p->type)};
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        const array_place at = p->places[array];
        starts[array] = at.array == PLACE_ONE ? constants : at.array == PLACE_TEMPORARY ? workspace : arrays[at.array];
        starts[array] += at.offset * dtype_bytes(p->type);
    }

    sharing s;
    share(&s, plan, &plan->calls[number], threads);
    const job j = {&s, (void *const *)starts, workspace + plan->temporary_bytes};
    if (s.teams == 1)
        run_points(&j, 0);
    else
        plan->run_team(run_points, &j, s.teams);
}

void built_in_run(const built_in_plan *plan, void *const *arrays, char *workspace, int threads)
{
    if (plan->strips)
        run_strips(plan, arrays, workspace, threads);
    for (int number = 0; number < plan->call_count; number++)
        built_in_run_call(plan, number, arrays, workspace, threads);
}
