/* A plan owns its results whole: it may copy one away and back, or add a thread's partial sums to all of it. Where it
 * does so to an array that the loops write only in part, it runs on a private copy. */
#include "cfront/routine.h"

#include "base/integer.h"
#include "codegen/c/print.h"
#include "exec/buffer.h"
#include "exec/emit/emit.h"
#include "loopnest/counting/count.h"
#include "loopnest/timeline.h"
#include "tiler/kernel/kernel_plan.h"

#include <inttypes.h>

enum { ALWAYS = 1, NEVER = PLAN_MAX_THREADS + 1 }; /* as numbers of threads */

/* The fewest threads with which the step sums into whole copies of its result. */
static int threads_for_partial_sums(const program_plan *plan, const plan_step *step)
{
    for (int threads = 1; threads < NEVER; threads++) {
        if (!emit_has_grid(plan, threads))
            continue;
        const thread_grid grid =
            step->kind == STEP_LEAF ? (thread_grid){{1, 1, 1, threads}} : plan_step_grid(step, threads);
        if (step->kernel ? kernel_partial_count(step->kernel, grid) : plan_step_workspace_bytes(step, grid))
            return threads;
    }
    return NEVER;
}

/* At least the elements that the step stores to. Where a condition only masks its terms, it adds zeros. */
static int64_t stored_elements(const plan_step *step)
{
    nest stores = *step->nest;
    const loop_set summed = (LOOP_BIT(stores.loop_count) - 1) & ~reference_loops(&stores.references[0]);
    if (step->kernel ? step->kernel->shape->constraints.count > 0 : summed != 0)
        stores.constraint_count = 0;
    return count_footprint(&stores, 0).high;
}

static bool trades(const plan_step *loop, int buffer)
{
    for (int k = 0; k < loop->rotation_count; k++)
        for (int b = 0; b < loop->rotations[k].count; b++)
            if (loop->rotations[k].buffers[b] == buffer)
                return true;
    return false;
}

/* The fewest threads with which the plan stores to an element of the output that no statement names. */
static int threads_to_stray(arena *a, const program_plan *plan, int output)
{
    const timeline t = timeline_of(a, plan->program);
    int64_t *stored = ARENA_NEW(a, int64_t, t.count); /* by each statement's steps */
    int fewest = NEVER;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind == STEP_LOOP && trades(step, output))
            return ALWAYS;
        if (step->end || step->buffers[0] != output || step->kind == STEP_CLEAR)
            continue;
        if (!step->nest || step->sparse || !event_nest(&t.events[step->statement]))
            return ALWAYS;

        /* A statement that names all the elements is the one that makes the array an input. */
        const int64_t named = count_footprint(event_nest(&t.events[step->statement]), 0).low;
        stored[step->statement] = saturating_add(stored[step->statement], stored_elements(step));
        if (stored[step->statement] > named || named == array_elements(plan->buffers[output].array))
            return ALWAYS;
        fewest = (int)min64(fewest, threads_for_partial_sums(plan, step));
    }
    return fewest;
}

static int threads_to_copy(arena *a, const c_routine *routine, const program *runs, const program_plan *plan,
                           int output)
{
    const c_result *result = &routine->results[output];
    if (!result->stores)
        return NEVER;
    if (result->is_conditional ||
        (result->is_partial && runs != routine->program)) /* optimized, it may name any element */
        return ALWAYS;
    if (routine->may_meet_nan && (result->is_partial || program_updated_input(runs, output) >= 0))
        return ALWAYS;
    return result->is_partial ? threads_to_stray(a, plan, output) : NEVER;
}

static void write_moves(text *out, const char *condition, const char *move, const char *loops)
{
    text_open(out, "if (%s)", condition);
    text_add(out, "#define HBL_MOVE(e) %s\n%s#undef HBL_MOVE\n", move, loops);
    text_close(out);
}

/*   double *const own0 = HBL_THREADS >= 4 ? malloc(…) : out0;
 *   int status = !own0;
 *   if (!status && own0 != out0) { own0 gets the elements that the loops reach }
 *   status = status || inner(own0, in1);
 *   if (!status && own0 != out0) { out0 gets those that they write }
 *   if (own0 != out0) free(own0); */
static void write_wrapper(text *out, const c_routine *routine, const program *p, const int *threads, const char *inner)
{
    arena *a = out->arena;
    text lacks = {.arena = a}, arguments = lacks, before = {.arena = a, .depth = 1}, after = before;
    text_open(out, "static int %s(%s)", routine->name, emit_parameters(a, p, true));
    for (int o = 0; o < p->output_count; o++) {
        text_add(&arguments, "%s%s%d", o ? ", " : "", threads[o] == NEVER ? "out" : "own", o);
        if (threads[o] == NEVER)
            continue;
        const c_result *result = &routine->results[o];
        const array *of = p->outputs[o]->array;
        text_line(out, "%s *const own%d = HBL_THREADS >= %d ? malloc(%" PRId64 ") : out%d;", c_scalar_type(of->type), o,
                  threads[o], buffer_bytes(of), o);
        text_add(&lacks, "!own%d || ", o);

        const char *is_copied = arena_format(a, "!status && own%d != out%d", o, o);
        const char *store = arena_format(a, "out%d[e] = own%d[e]", o, o);
        if (result->is_conditional)
            store = arena_format(a, "(HBL_DIFFER(out%d[e], own%d[e]) ? %s : 0)", o, o, store);
        write_moves(&before, is_copied, arena_format(a, "own%d[e] = out%d[e]", o, o), result->loads);
        write_moves(&after, is_copied, store, result->stores);
        text_line(&after, "if (own%d != out%d)", o, o);
        text_line(&after, "    free(own%d);", o);
    }
    for (int i = 0; i < p->input_count; i++) {
        bool is_updated = false;
        for (int o = 0; o < p->output_count; o++)
            is_updated |= program_updated_input(p, o) == i;
        if (!is_updated)
            text_add(&arguments, ", in%d", i);
    }

    text_line(out, "int status = %s0;", text_string(&lacks));
    text_add(out, "%s", text_string(&before));
    text_line(out, "status = status || %s(%s);", inner, text_string(&arguments));
    if (routine->may_meet_nan)
        text_line(out, "status = status || *out%d != 0;", p->output_count - 1);
    text_add(out, "%s", text_string(&after));
    text_line(out, "return status;");
    text_close(out);
}

bool c_routine_write(c_file *file, const c_routine *routine, const program *runs, const machine *m,
                     const plan_options *options, hbltile_diag *diag)
{
    arena *a = file->functions.arena;
    const char *inner = arena_format(a, "%s_run", routine->name);
    program_plan plan;
    if (!emit_routine(file, runs, m, options, inner, &plan, diag))
        return false;

    int *threads = ARENA_NEW(a, int, runs->output_count);
    for (int o = 0; o < runs->output_count; o++)
        threads[o] = threads_to_copy(a, routine, runs, &plan, o);
    write_wrapper(&file->functions, routine, runs, threads, inner);
    return true;
}
