#include "exec/device/routine.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/device/writer.h"
#include "exec/plan/window_layout.h"
#include "exec/reference/plain_order.h"
#include "exec/runtime_window.h"
#include "loopnest/picking.h"
#include "loopnest/requirement.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static void write_fill(routine_writer *w)
{
    const int threads = writer_threads(w->gpu);
    writer_add_array(w, "to", 0);
    writer_add_number(w, "count");
    writer_add_number(w, "bytes");
    writer_add_number(w, "bits");
    w->name = ROUTINE_FILL_NAME;
    writer_open_kernel(w, "", 1);
    text_open(w->out, "for (int64_t e = HBL_BLOCK * %d + HBL_THREAD; e < count; e += %" PRId64 ")", threads,
              writer_blocks(w->gpu, NEST_MAX_MAGNITUDE) * threads);
    for (int bytes = 8; bytes; bytes /= 2)
        text_line(w->out, "if (bytes == %d) %s[e] = (%s)bits;", bytes, writer_elements(w, writer_word(bytes), "to"),
                  writer_word(bytes));
    writer_close_each(w);
}

/* Only an array of BUFFER_ALIGNMENT bytes or more is known to be aligned for words wider than its elements. */
routine_fill routine_fill_of(const gpu *g, const array *of, double number)
{
    int64_t count = array_elements(of), bytes = dtype_bytes(of->type);
    uint64_t bits = writer_bits(of->type, number);
    for (; count * bytes >= BUFFER_ALIGNMENT && bytes < 8 && count % 2 == 0; count /= 2, bytes *= 2)
        bits |= bits << 8 * bytes;
    return (routine_fill){writer_blocks(g, count), writer_threads(g), {count, bytes, (int64_t)bits}};
}

/* Of the coordinates i0, i1 and so on. */
static const char *affine_text(arena *a, const affine *f)
{
    text sum = {.arena = a};
    text_add(&sum, "%" PRId64 "L", f->constant);
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        if (f->coefficient[l])
            text_add(&sum, " + i%d * %" PRId64 "L", l, f->coefficient[l]);
    return text_string(&sum);
}

/* Goes on from `offset` and `is_inside` to the next axis. The offset is unsigned, since it may wrap round outside. */
static void write_axis(routine_writer *w, int axis, const char *subscript, int64_t extent)
{
    text_line(w->out, "const int64_t at%d = %s;", axis, subscript);
    text_line(w->out, "is_inside &= at%d >= 0 && at%d < %" PRId64 ";", axis, axis, extent);
    text_line(w->out, "offset = offset * %" PRId64 " + (uint64_t)at%d;", extent, axis);
}

static void write_clearing(routine_writer *w, const nest *given)
{
    arena *a = w->out->arena;
    const nest *n = plain_clearing_nest(a, given);
    const array *of = n->references[0].value->array;
    int64_t extents[NEST_MAX_LOOPS];
    for (int l = 0; l < n->loop_count; l++)
        extents[l] = n->loops[l].extent;

    writer_add_array(w, "to", 0);
    writer_open_each(w, "", nest_box_points(n));
    writer_coordinates(w, "e", n->loop_count, extents);
    text_line(w->out, "uint64_t offset = 0; int is_inside = 1;");
    for (int axis = 0; axis < of->rank; axis++)
        write_axis(w, axis, affine_text(a, &n->references[0].subscripts[axis]), of->shape[axis]);
    for (int c = 0; c < n->constraint_count; c++)
        text_line(w->out, "is_inside &= %s >= 0;", affine_text(a, &n->constraints[c]));
    text_line(w->out, "if (is_inside) %s[offset] = %#" PRIx64 "UL;",
              writer_elements(w, writer_word(dtype_bytes(of->type)), "to"),
              writer_bits(of->type, reduction_identity(n->reduce)));
    writer_close_each(w);
}

static void write_window(routine_writer *w, const call *c)
{
    arena *a = w->out->arena;
    const struct hbl_window *layout = window_layout(a, c);
    const bool reads = c->kind == CALL_READ_WINDOW;
    const array *whole = c->arguments[0].value->array, *part = (reads ? c->results[0] : c->arguments[1]).value->array;
    if (!array_elements(part))
        return;
    writer_add_array(w, "whole", reads ? 1 : 0);
    writer_add_array(w, "part", reads ? 0 : 2);
    w->routine.index_count = layout->indices;
    for (int k = 0; k < layout->indices; k++)
        writer_add_number(w, arena_format(a, "index%d", k));

    writer_open_each(w, "", array_elements(part));
    writer_coordinates(w, arena_format(a, "e / %" PRId64, layout->cell), layout->rank, part->shape);
    text_line(w->out, "uint64_t offset = 0; int is_inside = 1;");
    for (int axis = 0; axis < layout->rank; axis++) {
        text subscript = {.arena = a};
        text_add(&subscript, "i%d + %" PRId64 "L", axis, c->corner[axis].constant);
        for (int k = 0; k < layout->indices; k++)
            text_add(&subscript, " + index%d * %" PRId64 "L", k, c->corner[axis].coefficient[k]);
        write_axis(w, axis, text_string(&subscript), whole->shape[axis]);
    }

    const char *word = writer_word(layout->element_bytes), *inner = writer_elements(w, word, "part");
    const char *outer = arena_format(a, "%s[offset * %" PRId64 " + e %% %" PRId64 "]",
                                     writer_elements(w, word, "whole"), layout->cell, layout->cell);
    if (reads)
        text_line(w->out, "%s[e] = is_inside ? %s : (%s)%#" PRIx64 "UL;", inner, outer, word,
                  writer_bits(whole->type, whole->pad));
    else
        text_line(w->out, "if (is_inside) %s = %s[e];", outer, inner);
    writer_close_each(w);
}

/* The arithmetic of hbl_compare in runtime_fixpoint.h. */
static void write_changes(routine_writer *w, const array *of, int pair)
{
    const char *type = c_scalar_type(of->type);
    const char *largest = of->type == DTYPE_F32 ? "3.40282346638528859812e38f" : "1.79769313486231570815e308";
    writer_open_loop(w, array_elements(of));
    text_line(w->out, "const %s x = ((HBL_GLOBAL %s *)old%d)[e], y = ((HBL_GLOBAL %s *)now%d)[e];", type, type, pair,
              type, pair);
    text_line(w->out, "const %s own = y < 0 ? -y : y, gap = y < x ? x - y : y - x, largest = %s;", type, largest);
    text_line(w->out, "const %s moved = x == y ? 0 : gap <= largest ? gap : largest;", type);
    text_line(w->out, "change = HBL_MAX(moved, change);");
    text_line(w->out, "if (own <= largest) size = HBL_MAX(own, size); else lost = HBL_MAX(moved, lost);");
    text_close(w->out);
}

/* Each block leaves the greatest of its threads' three figures. */
static void write_comparison(routine_writer *w, const program_plan *plan, const plan_step *loop)
{
    arena *a = w->out->arena;
    device_routine *r = &w->routine;
    int64_t most = 0;
    r->compared = DTYPE_F32;
    for (int c = 0, b = 0; c < loop->block->carried_count; c++, b += 2) {
        const array *of = plan->buffers[loop->buffers[b]].array;
        if (!loop->block->carried[c].settles || !array_elements(of))
            continue;
        writer_add_array(w, arena_format(a, "old%d", c), b);
        writer_add_array(w, arena_format(a, "now%d", c), b + 1);
        most = max64(most, array_elements(of));
        r->compared = of->type == DTYPE_F64 ? DTYPE_F64 : r->compared;
        r->epsilon = of->type == DTYPE_F32 || r->epsilon == FLT_EPSILON ? FLT_EPSILON : DBL_EPSILON;
    }
    const int64_t blocks = min64(writer_blocks(w->gpu, most), ROUTINE_COMPARING_BLOCKS);
    const int threads = writer_threads(w->gpu);
    const char *type = c_scalar_type(r->compared);
    writer_add_workspace(w, 3 * blocks * dtype_bytes(r->compared));

    writer_open_kernel(w, "", blocks);
    text_line(w->out, "HBL_SHARED %s seen[%d][3];", type, threads);
    text_line(w->out, "%s change = 0, size = 0, lost = 0;", type);
    for (int k = 0; k < r->array_count; k += 2)
        write_changes(w, plan->buffers[loop->buffers[r->arrays[k]]].array, r->arrays[k] / 2);
    text_line(w->out, "seen[HBL_THREAD][0] = change; seen[HBL_THREAD][1] = size; seen[HBL_THREAD][2] = lost;");
    text_line(w->out, "HBL_BARRIER();");
    text_open(w->out, "for (int k = HBL_THREAD; k < 3; k += %d)", threads);
    text_line(w->out, "%s most = 0;", type);
    text_line(w->out, "for (int t = 0; t < %d; t++) most = HBL_MAX(seen[t][k], most);", threads);
    text_line(w->out, "%s[3 * HBL_BLOCK + k] = most;", writer_elements(w, type, "workspace"));
    writer_close_each(w);
}

static void write_planned(routine_writer *w, c_file *file, const plan_step *step)
{
    const device_code code = plan_step_write_device(file, step, w->name);
    device_routine *r = &w->routine;
    r->array_count = code.array_count;
    r->arrays = ARENA_COPY(w->arena, code.arrays, code.array_count);
    r->workspace_bytes = code.workspace_bytes;
    for (const device_launch *l = code.launches; l < code.launches + code.launch_count; l++)
        *ARENA_PUSH(w->arena, r->launches, r->launch_count) = (routine_launch){
            arena_format(w->arena, "%s", l->name + strlen(w->name)), l->blocks, l->threads, (int)l->shared_bytes, 0};
}

bool routine_runs_on_device(const plan_step *step)
{
    return step->kind == STEP_TUNED || step->kind == STEP_GROUP || step->kind == STEP_CLEAR ||
           step->kind == STEP_WINDOW || step->kind == STEP_PICK || (step->kind == STEP_LOOP && step->block->fixpoint);
}

/* Of the step of this number, or for -1 the fill. The routine is in `a`. */
static device_routine write_routine(arena *a, c_file *file, const program_plan *plan, const gpu *g, int s,
                                    const char *name)
{
    arena *scratch = file->functions.arena;
    routine_writer w = {a, &file->functions, g, name, .parameters.arena = scratch, .starts.arena = scratch};
    const plan_step *step = s < 0 ? NULL : &plan->steps[s];
    c_require_device_prelude(file);
    if (!step)
        write_fill(&w);
    else if (step->kind == STEP_CLEAR)
        write_clearing(&w, step->nest);
    else if (step->kind == STEP_WINDOW)
        write_window(&w, step->call);
    else if (step->kind == STEP_PICK)
        writer_pick(&w, step->call);
    else if (step->kind == STEP_LOOP)
        write_comparison(&w, plan, step);
    else
        write_planned(&w, file, step);
    return w.routine;
}

void routines_write(c_file *file, const program_plan *plan, const gpu *g, int first_step, const char *name)
{
    write_routine(file->functions.arena, file, plan, g, first_step, name);
}

bool routine_runs_on_host(const plan_step *step)
{
    return step->kind == STEP_CALL || step->kind == STEP_REFERENCE;
}

/* Its place among the step's buffers, from which on the host alone reads them. */
static int first_host_buffer(const plan_step *step)
{
    if (step->kind == STEP_WINDOW || step->kind == STEP_VIEW)
        return 1 + window_first_index(step->call);
    return step->kind == STEP_LOOP ? 0 : step->buffer_count;
}

static bool check_step(arena *a, const program_plan *plan, const gpu *g, const plan_step *step, hbltile_diag *diag)
{
    if (step->kind == STEP_PICK && !writer_can_pick(a, step->call))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, step->call->at,
                         "the scatter into '%s' has too many terms for a device", step->call->picking->array_name);
    int compared = 0;
    for (int c = 0; step->kind == STEP_LOOP && c < step->block->carried_count; c++)
        compared += step->block->carried[c].settles;
    if (2 * compared > ROUTINE_MAX_ARRAYS)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "a fixpoint has %d arrays, but a device compares at most %d", compared,
                         ROUTINE_MAX_ARRAYS / 2);
    if (g->f64_lanes)
        return true;

    for (int b = 0;
         (step->kind == STEP_TUNED || step->kind == STEP_GROUP || step->kind == STEP_PICK) && b < step->buffer_count;
         b++)
        if (plan->buffers[step->buffers[b]].array->type == DTYPE_F64)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, step->nest ? step->nest->at : NOWHERE,
                             "'%s' is f64, which the device lacks; use --dtype f32",
                             plan->buffers[step->buffers[b]].array->name);
    if (step->kernel && nest_compute_type(step->nest) == DTYPE_F64)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, step->nest->at, "'%s' is computed in f64, which the device lacks",
                         step->nest->name);
    return true;
}

typedef struct {
    arena *arena;
    const program_plan *plan;
    const gpu *gpu;
    plan_routines *routines;
    table by_kernel, by_source; /* to the first routine that had the key */
} routine_search;

static void find_routine(routine_search *search, int s, device_routine *routine)
{
    plan_routines *all = search->routines;
    const kernel_plan *kernel = s < 0 ? NULL : search->plan->steps[s].kernel;
    void **of_kernel = table_slot(&search->by_kernel, (const void *)&kernel, sizeof(const kernel_plan *));
    if (kernel && *of_kernel) {
        *routine = *(device_routine *)*of_kernel;
        return;
    }
    *of_kernel = routine;

    arena scratch = {0};
    c_file file = {.helpers.arena = &scratch, .functions.arena = &scratch};
    *routine = write_routine(search->arena, &file, search->plan, search->gpu, s, PLAN_KERNEL_NAME);
    if (routine->launch_count) {
        const char *source = arena_format(&scratch, "%s\n%s", text_string(&file.helpers), text_string(&file.functions));
        void **of_source = table_slot(&search->by_source, source, strlen(source));
        if (!*of_source) {
            *of_source = routine;
            all->sources[all->source_count] = ARENA_COPY(search->arena, source, strlen(source) + 1);
            all->first_step[all->source_count] = s;
            routine->source = all->source_count++;
        }
        routine->source = ((device_routine *)*of_source)->source;
    }
    arena_free(&scratch);
}

static bool needs_fill(const program_plan *plan, const plan_routines *all)
{
    for (int s = 0; s < plan->step_count; s++) {
        const plan_step *step = &plan->steps[s];
        const plan_buffer *from = step->kind == STEP_COPY ? &plan->buffers[step->buffers[1]] : NULL;
        if (step->kind == STEP_FILL || (step->kind == STEP_CALL && requirement_tests_declaration(step->call)) ||
            all->of_step[s].tests_positions ||
            (from && from->kind == BUFFER_INPUT && plan->program->inputs[from->place].optional) ||
            (step->kind == STEP_LOOP && step->block->index &&
             all->is_read_index[step->buffers[step->buffer_count - 1]]))
            return true;
    }
    return false;
}

bool routines_make(arena *a, const program_plan *plan, const gpu *g, plan_routines *all, hbltile_diag *diag)
{
    const int steps = plan->step_count;
    *all = (plan_routines){.of_step = ARENA_NEW(a, device_routine, steps),
                           .sources = ARENA_NEW(a, const char *, steps + 1),
                           .first_step = ARENA_NEW(a, int, steps + 1),
                           .fill_source = -1,
                           .is_read_index = ARENA_NEW(a, bool, plan->buffer_count)};
    for (const plan_step *step = plan->steps; step < plan->steps + steps; step++) {
        if (!check_step(a, plan, g, step, diag))
            return false;
        for (int b = 0; b < first_host_buffer(step); b++)
            all->is_read_index[step->buffers[b]] = true;
    }

    arena scratch = {0};
    routine_search search = {a, plan, g, all, .by_kernel.arena = &scratch, .by_source.arena = &scratch};
    for (int s = 0; s < steps; s++) {
        if (routine_runs_on_device(&plan->steps[s]))
            find_routine(&search, s, &all->of_step[s]);
        all->workspace_bytes = max64(all->workspace_bytes, all->of_step[s].workspace_bytes);
    }
    device_routine fill;
    if (needs_fill(plan, all)) {
        find_routine(&search, -1, &fill);
        all->fill_source = fill.source;
    }
    arena_free(&scratch);
    return true;
}
