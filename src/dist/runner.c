#include "dist/runner.h"

#include "base/integer.h"
#include "base/random.h"
#include "dist/matrix/spread_call.h"
#include "exec/buffer.h"
#include "exec/compiler/kernel_cache.h"
#include "exec/sparse/data.h"
#include "opt/pipeline.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The mapping only estimates what a rank holds. While the plan holds too much, it is made again with this share of the
 * memory, the first time without copies that outlive their statements. */
static const double memory_shares[] = {1, 1, 0.9, 0.75, 0.5, 0};

static const double recomputing_share = 0.7; /* of the memory for temporaries; the rest is for panels */

static void most(const team *t, double *numbers, int count)
{
    comm_all_reduce(((const ranks_runner *)t)->comm, numbers, count, REDUCE_MAX);
}

static bool check_memory(ranks_runner *r, int64_t array_bytes, hbltile_diag *diag)
{
    const int64_t held = -comm_least(r->comm, -saturating_add(array_bytes, post_bytes(r->post)));
    r->held_bytes = r->held_bytes ? min64(r->held_bytes, held) : held; /* a refusal names the best attempt */
    r->too_large = held > r->limit_bytes;
    return !r->too_large ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "a rank needs %s in the leanest plan that was found, but has %s; use more %s",
                     executor_size_text(&r->arena, r->held_bytes), executor_size_text(&r->arena, r->limit_bytes),
                     r->limit_bytes < r->machine.memory_bytes ? "ranks or more --memory" : "nodes");
}

static uint64_t hash_of(const char *source)
{
    uint64_t state = 0;
    for (; *source; source++)
        state = random_bits(&state) + (unsigned char)*source;
    return state;
}

/* Ranks with parts of one shape need the same kernel. Of those that need it, one compiles it into the cache, where the
 * others then find it. A clash of hashes, or a cache that they do not share, only costs a second compilation. */
static void compile_own_share(ranks_runner *r, const plan_kernels *kernels)
{
    comm *c = r->comm;
    enum { SLOTS = 1 << 12 };
    double *claims = ARENA_NEW(&r->arena, double, SLOTS);
    int *slots = ARENA_NEW(&r->arena, int, kernels->count);
    for (int k = 0; k < kernels->count; k++) {
        slots[k] = (int)(hash_of(kernels->sources[k]) % SLOTS);
        claims[slots[k]] = 1 + (c->rank + slots[k]) % c->size; /* so that the ranks take turns */
    }
    double *winners = ARENA_COPY(&r->arena, claims, SLOTS);
    comm_all_reduce(c, winners, SLOTS, REDUCE_MAX);
    int count = 0;
    cached_kernel *own = ARENA_NEW(&r->arena, cached_kernel, kernels->count);
    for (int k = 0; k < kernels->count; k++)
        if (winners[slots[k]] == claims[slots[k]])
            own[count++].source = kernels->sources[k];
    const char *notice;
    hbltile_diag ignored; /* the executor will meet the same trouble */
    if (count && kernel_cache_load(&r->arena, &r->machine, count, own, PLAN_KERNEL_NAME, &notice, &ignored))
        kernel_cache_unload(count, own);
}

static bool admit(const team *t, const program_plan *plan, const plan_kernels *kernels, hbltile_diag *diag)
{
    ranks_runner *r = (ranks_runner *)t;
    if (!comm_agree(r->comm, true, diag) ||
        !check_memory(r, saturating_add(plan->temporary_bytes, executor_operand_bytes(plan->program)), diag))
        return false;
    if (r->comm->size > 1)
        compile_own_share(r, kernels);
    return comm_agree(r->comm, true, diag);
}

/* Ranks that mpirun has bound to the same cores, or to none, share them. */
int runner_default_threads(const comm *c, const machine *m)
{
    cpu_set_t allowed;
    const int64_t processors = sysconf(_SC_NPROCESSORS_ONLN);
    const int64_t own = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : processors;
    machine share = *m;
    share.cores = (int)max64(m->cores / ceil_div(c->node_size * own, processors), 1);
    return plan_default_threads(&share);
}

/* It is looked for only if the program has a use for it. */
static bool finds_scalapack(ranks_runner *r, const program *p)
{
    const timeline t = timeline_of(&r->arena, p);
    bool wanted = false;
    for (const event *e = t.events; e < t.events + t.count; e++)
        wanted |= e->statement.kind == STATEMENT_CALL && spread_call_suits(e->statement.call, r->comm->size);
    const bool found = comm_least(r->comm, wanted && r->comm->transport->scalapack());
    if (wanted && !found)
        r->notice = "no ScaLAPACK was found for this MPI, so each matrix of a solver goes whole to one rank";
    return found;
}

/* All ranks must find one mapping, so they plan for the least of them, on the first one's model. */
static mapping_request settle_request(ranks_runner *r, const program *p, const runner_options *options)
{
    comm *c = r->comm;
    const int64_t asked = options->plan.memory_bytes;
    r->machine.memory_bytes = comm_least(c, r->machine.memory_bytes / c->node_size);
    r->limit_bytes = comm_least(c, asked ? min64(asked, r->machine.memory_bytes) : r->machine.memory_bytes);
    const int threads =
        (int)comm_least(c, options->plan.threads ? options->plan.threads : runner_default_threads(c, &r->machine));
    r->machine.cores = (int)min64(r->machine.cores, threads);
    mapping_request request = {.cluster = {network_of(&r->arena, &r->machine), c->size, threads},
                               .chunk_bytes =
                                   options->chunk_bytes ? options->chunk_bytes : post_chunk_bytes(r->limit_bytes),
                               .has_scalapack = finds_scalapack(r, p),
                               .input_homes = options->input_homes,
                               .grid = options->grid,
                               .choose = options->choose};
    comm_broadcast(c, &request.cluster.network, sizeof request.cluster.network, 0);
    return request;
}

/* The ranks replay passes together, so all keep as many snapshots as the fullest can. */
static int settle_snapshots(ranks_runner *r, const program *local, plan_options options)
{
    const int64_t left = r->limit_bytes - post_bytes(r->post) - executor_operand_bytes(local);
    options.memory_bytes = options.memory_bytes ? max64(left, 1) : 0;
    program_plan plan;
    hbltile_diag ignored; /* the plan that runs will meet the same trouble */
    const bool planned = program_plan_make(&r->arena, local, &r->machine, &options, &plan, &ignored);
    int64_t own = planned ? INT_MAX : 1;
    for (int k = 0; planned && k < plan.store_count; k++)
        if (plan.stores[k].slot_bytes && plan.stores[k].snapshots < plan.stores[k].block->passes - 1)
            own = min64(own, plan.stores[k].snapshots);
    return (int)comm_least(r->comm, own);
}

static bool map_and_compile(ranks_runner *r, const program *p, const mapping_request *request, plan_options options,
                            hbltile_diag *diag)
{
    comm *c = r->comm;
    const bool failed_before = r->too_large;
    r->too_large = false;
    if (!comm_agree(c, mapping_make(&r->arena, p, request, &r->mapping, diag), diag))
        return false;
    const int64_t fingerprint = mapping_fingerprint(&r->mapping);
    const bool same = comm_least(c, fingerprint) == fingerprint ||
                      DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                "the ranks differ in their programs, their options or the shapes of their files");
    if (!comm_agree(c, same, diag))
        return false;
    if (failed_before && fingerprint == r->fingerprint)
        return check_memory(r, r->held_bytes - post_bytes(r->post), diag);
    r->fingerprint = fingerprint;
    r->local = local_program_make(&r->arena, &r->mapping, r->post);
    options.threads = request->cluster.threads;
    options.team = &r->team;
    const program *local = pipeline_run(&r->arena, &r->local->program, 0, PASS_LAST,
                                        &(pipeline_options){.target = TARGET_RANK_SHARE}, diag);
    if (!options.snapshots && r->mapping.store_count)
        options.snapshots = settle_snapshots(r, local, options);
    r->executor = executor_make(&r->arena, local, &r->machine, &options, diag);
    return r->executor != NULL;
}

static bool fit_in_memory(ranks_runner *r, const program *p, mapping_request request, const plan_options *options,
                          hbltile_diag *diag)
{
    bool fine = false;
    for (size_t k = 0; k < sizeof memory_shares / sizeof *memory_shares && (k == 0 || r->too_large); k++) {
        request.keeps_copies = k == 0;
        request.memory_bytes = max64((int64_t)(memory_shares[k] * (double)(r->limit_bytes - post_bytes(r->post))), 1);
        fine = map_and_compile(r, p, &request, *options, diag);
    }
    return fine;
}

/* Packed is fastest, but holds inputs twice. Recomputing is the last resort. A user's grid is of the loops as written.
 */
static bool fit_some_form(ranks_runner *r, const program *p, const mapping_request *request,
                          const runner_options *given, hbltile_diag *diag)
{
    const plan_options *options = &given->plan;
    const program *with_packed_operands =
        given->packed.inputs || given->packed.outputs ? pack_symmetric_with(&r->arena, p, given->packed) : p;
    if (with_packed_operands != p)
        return fit_in_memory(r, with_packed_operands, *request, options, diag);

    const int64_t operand_bytes = executor_operand_bytes(p) / r->comm->size;
    if (operand_bytes > r->limit_bytes - post_bytes(r->post))
        return check_memory(r, operand_bytes, diag);

    pipeline_options passes = {.target = TARGET_RANKS, .keeps_loops = request->grid != NULL};
    const program *packed = pipeline_run(&r->arena, p, PASS_PACK, PASS_LAST, &passes, diag);
    bool fine = fit_in_memory(r, packed, *request, options, diag);
    if (r->too_large && packed != p)
        fine = fit_in_memory(r, p, *request, options, diag);
    if (!r->too_large)
        return fine;

    passes.recompute_bytes = fmax(recomputing_share * (double)(r->limit_bytes - operand_bytes) * r->comm->size, 1);
    const program *leaner = pipeline_run(&r->arena, p, PASS_RECOMPUTE, PASS_RECOMPUTE, &passes, diag);
    return leaner != p && fit_in_memory(r, leaner, *request, options, diag);
}

/* The memory is touched, so that no run pays for its first use. */
static bool allocate_part(const value *local, void **data, hbltile_diag *diag)
{
    *data = local->array->sparse_axes ? calloc(1, sizeof(sparse_data)) : buffer_alloc(buffer_bytes(local->array));
    if (*data)
        memset(*data, 0xff, (size_t)buffer_bytes(local->array));
    return *data || DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "no memory for a part of '%s'", local->array->name);
}

static bool allocate_parts(ranks_runner *r, hbltile_diag *diag)
{
    const program *local = &r->local->program;
    r->outputs = ARENA_NEW(&r->arena, void *, local->output_count);
    r->inputs = ARENA_NEW(&r->arena, void *, local->input_count);
    if (!r->owns_parts)
        return true;

    bool fine = true;
    for (int i = 0; fine && i < local->input_count; i++)
        fine = allocate_part(local->inputs[i].value, &r->inputs[i], diag);
    for (int o = 0; fine && o < local->output_count; o++)
        fine = allocate_part(local->outputs[o], &r->outputs[o], diag);
    return fine;
}

bool runner_prepare(ranks_runner *r, comm *c, const program *p, const machine *m, const runner_options *options,
                    hbltile_diag *diag)
{
    *r = (ranks_runner){.team = {most, admit}, .comm = c, .machine = *m, .owns_parts = !options->input_homes};
    if (!comm_agree(c, program_plan_check_for_ranks(&r->arena, p, diag), diag))
        return false;
    const mapping_request request = settle_request(r, p, options);
    if (options->post && options->post->chunk_bytes == request.chunk_bytes) {
        post *shared = ARENA_COPY(&r->arena, options->post, 1);
        shared->threads = request.cluster.threads;
        r->post = shared;
    } else {
        r->post = post_make(&r->arena, c, request.cluster.threads, request.chunk_bytes);
    }
    const bool fine = fit_some_form(r, p, &request, options, diag);
    return comm_agree(c, fine && allocate_parts(r, diag), diag);
}

bool runner_run(ranks_runner *r, double *seconds, hbltile_diag *diag)
{
    comm *c = r->comm;
    if (!comm_agree(c, true, diag))
        return false;
    comm_least(c, 0); /* a rank that has waited long is asleep, and would start late */
    c->sent_bytes = c->received_bytes = 0;
    const double start = omp_get_wtime();
    const bool ran = executor_run(r->executor, (const void *const *)r->inputs, r->outputs, diag);
    const int64_t nanoseconds = llround(1e9 * (omp_get_wtime() - start));
    if (!comm_agree(c, ran, diag))
        return false;
    *seconds = -1e-9 * (double)comm_least(c, -nanoseconds);
    return true;
}

void runner_finish(ranks_runner *r)
{
    executor_free(r->executor);
    r->executor = NULL;
}

static void free_part(const value *local, void *data)
{
    if (data && local->array->sparse_axes)
        sparse_clear(data);
    free(data);
}

void runner_free(ranks_runner *r)
{
    runner_finish(r);
    for (int i = 0; r->owns_parts && r->inputs && i < r->local->program.input_count; i++)
        free_part(r->local->program.inputs[i].value, r->inputs[i]);
    for (int o = 0; r->owns_parts && r->outputs && o < r->local->program.output_count; o++)
        free_part(r->local->program.outputs[o], r->outputs[o]);
    array_file_close(&r->file);
    arena_free(&r->arena);
    *r = (ranks_runner){0};
}

const division *runner_layout(const ranks_runner *r, const value *v)
{
    return &r->mapping.homes[v->id];
}

array_part runner_part(const ranks_runner *r, const value *v, void *data)
{
    return (array_part){r->post, v->array, runner_layout(r, v), data};
}

void runner_move(ranks_runner *r, const value *v, const void *source, const division *layout, void *target)
{
    const array_part part = runner_part(r, v, (void *)source); /* it is only read */
    part_move(&part, layout, target);
}
