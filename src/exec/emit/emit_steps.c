/* The code that follows a plan's steps, as stepper.c does. */
#include "exec/emit/emitter.h"

#include "exec/buffer.h"
#include "exec/emit/emit_device.h"
#include "exec/emit/emit_snapshots.h"
#include "exec/plan/replay.h"
#include "exec/plan/window_layout.h"
#include "loopnest/requirement.h"
#include "loopnest/run_limit.h"

#include <inttypes.h>

static const char *first_address(const emitter *e, int buffer)
{
    const plan_buffer *b = &e->plan.buffers[buffer];
    if (b->kind == BUFFER_VIEW)
        return "NULL";
    if (b->kind == BUFFER_TEMPORARY)
        return arena_format(e->arena, "(void *)(block + %" PRId64 ")", b->offset);
    return arena_format(e->arena, "%s%d", b->kind == BUFFER_INPUT ? "(void *)in" : "(void *)out", b->place);
}

const char *emitter_address(const emitter *e, int buffer)
{
    return e->moves[buffer] ? arena_format(e->arena, "at%d", buffer) : first_address(e, buffer);
}

const char *emitter_scalar(const emitter *e, int buffer)
{
    const dtype type = e->plan.buffers[buffer].array->type;
    if (e->device)
        return arena_format(e->arena, "*(const %s *)hbl_queue_read(queue, %s, %d)", c_scalar_type(type),
                            emitter_address(e, buffer), dtype_bytes(type));
    return arena_format(e->arena, "*(%s *)%s", c_scalar_type(type), emitter_address(e, buffer));
}

static bool is_half(const emitter *e, int buffer)
{
    return dtype_is_half(e->plan.buffers[buffer].array->type);
}

/* C sees only the bits of a half, and those of -0 are not 0. */
static const char *is_zero(const emitter *e, int buffer)
{
    return arena_format(e->arena, "(%s%s) == 0", emitter_scalar(e, buffer), is_half(e, buffer) ? " & 0x7fff" : "");
}

static const char *tolerance(const emitter *e, const plan_step *loop)
{
    if (!loop->block->fixpoint->given)
        return c_number(e->arena, loop->block->fixpoint->tolerance);
    const int buffer = loop->buffers[loop->buffer_count - 1];
    return is_half(e, buffer) ? arena_format(e->arena, "hbl_half_value(%s, %d)", emitter_scalar(e, buffer),
                                             e->plan.buffers[buffer].array->type == DTYPE_F16 ? 10 : 7)
                              : emitter_scalar(e, buffer);
}

static const char *addresses(const emitter *e, const plan_step *step)
{
    text list = {.arena = e->arena};
    for (int b = 0; b < step->buffer_count; b++)
        text_add(&list, "%s%s", b ? ", " : "(void *const[]){", emitter_address(e, step->buffers[b]));
    if (step->kind == STEP_GROUP) {
        text_add(&list, ", (hbl_function *[]){");
        for (int leaf = (int)(step - e->plan.steps) + 1; leaf < step->end; leaf++)
            text_add(&list, "(hbl_function *)%s_kernel%d, ", e->prefix, e->kernels.of_step[leaf]);
        text_add(&list, "}");
    }
    text_add(&list, "}");
    return text_string(&list);
}

static void declare_moving_addresses(emitter *e)
{
    for (const plan_step *step = e->plan.steps; step < e->plan.steps + e->plan.step_count; step++) {
        if (step->kind == STEP_VIEW)
            e->moves[step->buffers[0]] = true;
        for (int k = 0; k < step->pass_copy_count; k++)
            e->moves[step->pass_copies[k].buffer] = true;
        for (int b = 0; step->kind == STEP_LOOP && b < 2 * repetition_state_count(step->block); b++)
            e->moves[step->buffers[b]] = true;
        for (int k = 0; k < step->rotation_count; k++)
            for (int b = 0; b < step->rotations[k].count; b++)
                e->moves[step->rotations[k].buffers[b]] = true;
    }
    for (int b = 0; b < e->plan.buffer_count; b++)
        if (e->moves[b])
            text_line(&e->file.functions, "__attribute__((unused)) void *at%d = %s;", b, first_address(e, b));
}

/* Before a loop that fills or copies the array. Says whether threads share it. */
static bool write_sharing(emitter *e, const array *of)
{
    if (buffer_parts(of, 2) == 1)
        return false;
    text_add(&e->file.functions, "#ifdef _OPENMP\n#pragma omp parallel for simd num_threads(HBL_THREADS)\n#endif\n");
    return true;
}

static void write_fill(emitter *e, const plan_step *step)
{
    const array *of = e->plan.buffers[step->buffers[0]].array;
    text *out = &e->file.functions;
    if (e->device) {
        emit_device_fill(e, step);
        return;
    }
    write_sharing(e, of);
    text_open(out, "for (int64_t e = 0; e < %" PRId64 "; e++)", array_elements(of));
    text_line(out, "((%s *)%s)[e] = %s;", c_scalar_type(of->type), emitter_address(e, step->buffers[0]),
              c_element(e->arena, of->type, step->number));
    text_close(out);
}

static void write_copy(emitter *e, const plan_step *step)
{
    const plan_buffer *from = &e->plan.buffers[step->buffers[1]];
    text *out = &e->file.functions;
    bool optional = from->kind == BUFFER_INPUT && e->plan.program->inputs[from->place].optional;
    if (optional) {
        text_open(out, "if (!in%d)", from->place);
        write_fill(e, step);
        text_close(out);
        text_open(out, "else");
    }
    const char *to = emitter_address(e, step->buffers[0]), *source = emitter_address(e, step->buffers[1]);
    const char *type = c_scalar_type(from->array->type);
    if (!e->device && write_sharing(e, from->array)) {
        text_line(out, "for (int64_t e = 0; e < %" PRId64 "; e++)", array_elements(from->array));
        text_line(out, "    ((%s *)%s)[e] = ((const %s *)%s)[e];", type, to, type, source);
    } else {
        text_line(out, "%s%s, %s, %" PRId64 ");", emit_copy_call(e->device), to, source, buffer_bytes(from->array));
    }
    if (optional)
        text_close(out);
}

static void write_window(emitter *e, int s)
{
    const plan_step *step = &e->plan.steps[s];
    text at = {.arena = e->arena};
    for (int b = 1 + window_first_index(step->call); b < step->buffer_count; b++)
        text_add(&at, "%s(int64_t)%s", at.length ? ", " : "", emitter_scalar(e, step->buffers[b]));
    const char *where = arena_format(e->arena, "&%s_step%d, (const int64_t[]){%s}, %s", e->prefix, s, text_string(&at),
                                     emitter_address(e, step->buffers[1]));
    bool writes = step->call->kind == CALL_WRITE_WINDOW;
    if (step->kind == STEP_VIEW)
        text_line(&e->file.functions, "%s = hbl_window_start(%s);", emitter_address(e, step->buffers[0]), where);
    else
        text_line(&e->file.functions, "hbl_window_move(%s, %s, %d, 0);", where,
                  emitter_address(e, step->buffers[writes ? 2 : 0]), writes);
}

/* As run_chunks in stepper.c has it. */
static void write_chunks(emitter *e, int s)
{
    const plan_step *step = &e->plan.steps[s];
    const run_limit *limit = step->limit;
    const int position = step->buffers[limit->scalar], kernel = e->kernels.of_step[s];
    text *out = &e->file.functions, list = {.arena = e->arena};
    for (int b = 0; b < step->buffer_count; b++)
        if (b == limit->scalar)
            text_add(&list, "&shifted, ");
        else
            text_add(&list, "(char *)%s + chunk * %" PRId64 ", ", emitter_address(e, step->buffers[b]),
                     limit->advances[b]);

    const interval span = run_limit_span(limit);
    text_open(out,
              "for (int64_t chunk = 0, first = 0; first < %" PRId64 " && first - %" PRId64
              " <= %s; chunk++, first += %" PRId64 ")",
              limit->extent, span.high, emitter_scalar(e, position), limit->chunk);
    if (span.low != -NEST_MAX_MAGNITUDE) {
        text_line(out, "if (first - %" PRId64 " <= %s)", span.low, emitter_scalar(e, position));
        text_line(out, "    continue;");
    }
    text_line(out, "%s shifted = %s - first;", c_scalar_type(e->plan.buffers[position].array->type),
              emitter_scalar(e, position));
    text_line(out, "%s_kernel%d((void *const[]){%s}, block + %" PRId64 ", grids->parts[%d]);", e->prefix, kernel,
              text_string(&list), e->plan.temporary_bytes, kernel);
    text_close(out);
}

static void write_step(emitter *e, int s)
{
    const plan_step *step = &e->plan.steps[s];
    text *out = &e->file.functions;
    if (step->kind == STEP_FILL) {
        write_fill(e, step);
    } else if (step->kind == STEP_COPY) {
        write_copy(e, step);
    } else if (e->device && routine_runs_on_device(step)) {
        emit_device_routine(e, s);
    } else if (e->device && step->kind == STEP_VIEW) {
        emit_device_view(e, step);
    } else if (step->kind == STEP_CLEAR) {
        text_line(out, "%s_clear%d(%s);", e->prefix, s, emitter_address(e, step->buffers[0]));
    } else if (step->kind == STEP_UNTIL) {
        text_line(out, "if (!(%s))", is_zero(e, step->buffers[0]));
        text_line(out, "    break;");
    } else if (step->kind == STEP_CALL && requirement_tests_declaration(step->call)) {
        text_line(out, "if (%s) { status = 4; goto end; }", is_zero(e, step->buffers[1]));
        write_fill(e, &(plan_step){.buffers = step->buffers, .number = 1});
        e->tests_declarations = true;
    } else if (step->kind == STEP_CALL) {
        text_line(out, "status = hbl_run_call(&hbl_step%d, &hbl_lapack, %s, HBL_THREADS, &(int64_t){0});", s,
                  addresses(e, step));
        text_line(out, "if (status)");
        text_line(out, "    goto end;");
    } else if (step->kind == STEP_PICK) {
        text_line(out, "status = hbl_pick(&%s_step%d, %s, HBL_THREADS);", e->prefix, s, addresses(e, step));
        text_line(out, "if (status)");
        text_line(out, "    goto end;");
        e->picks = true;
    } else if (step->limit) {
        write_chunks(e, s);
    } else if (step->kind == STEP_REPACK) {
        text_line(out, "hbl_repack(&hbl_step%d, %s, %s, HBL_THREADS);", s, emitter_address(e, step->buffers[0]),
                  emitter_address(e, step->buffers[1]));
    } else if (step->call) {
        write_window(e, s);
    } else if (step->kind != STEP_LEAF) {
        text_line(out, "%s_kernel%d(%s, block + %" PRId64 ", grids->parts[%d]);", e->prefix, e->kernels.of_step[s],
                  addresses(e, step), e->plan.temporary_bytes, e->kernels.of_step[s]);
    }
}

/* As many turns as so many passes make. */
static void write_rotation(emitter *e, const rotation *cycle, int passes)
{
    text before = {.arena = e->arena}, after = before;
    for (int k = 0; k < cycle->count; k++) {
        text_add(&before, "at%d, ", cycle->buffers[k]);
        text_add(&after, " at%d = was[%d];", cycle->buffers[k], (k + passes) % cycle->count);
    }
    text_line(&e->file.functions, "{ void *const was[] = {%s};%s }", text_string(&before), text_string(&after));
}

static void write_way_home(emitter *e, int s, const rotation *cycle)
{
    text *out = &e->file.functions;
    for (int passes = 1; passes < cycle->count; passes++) {
        text_open(out, "if (pass%d %% %d == %d)", s, cycle->count, passes);
        write_rotation(e, cycle, cycle->count - passes);
        for (int k = 0; k < cycle->homeward[passes].count; k++) {
            const buffer_copy_pair copy = cycle->homeward[passes].copies[k];
            write_copy(e, &(plan_step){.buffers = (int[]){copy.to, copy.from}});
        }
        text_close(out);
    }
}

/* Of a pass of a fixpoint, before its buffers trade places. */
static void write_judgement(emitter *e, int s)
{
    const plan_step *loop = &e->plan.steps[s];
    const convergence *goal = loop->block->fixpoint;
    text *out = &e->file.functions;
    const int *pair = loop->buffers;
    if (e->device)
        emit_device_routine(e, s);
    for (int c = 0; c < loop->block->carried_count; c++, pair += 2) {
        const array *of = e->plan.buffers[pair[0]].array;
        if (loop->block->carried[c].settles && !e->device)
            text_line(out, "hbl_compare_%s(&rounds%d, %s, %s, %" PRId64 ", HBL_THREADS);", c_scalar_type(of->type), s,
                      emitter_address(e, pair[0]), emitter_address(e, pair[1]), array_elements(of));
    }
    text_line(out, "verdict%d = hbl_judge_round(&rounds%d, %s, %d);", s, s, tolerance(e, loop), goal->relative);
}

static void write_steps(emitter *e, int first, int end);

static void write_noting(emitter *e, int tile)
{
    const plan_step *step = &e->plan.steps[tile];
    text_line(&e->file.functions, "memcpy(noted%d + passes%d * %d, (%s), sizeof(void *[%d]));", tile, tile,
              step->buffer_count, addresses(e, step), step->buffer_count);
}

/* The end of a pass of loop s, as run_time_tile in stepper.c has it. */
static void write_time_tile(emitter *e, int s)
{
    text *out = &e->file.functions;
    const int tile = s + e->plan.steps[s].tile_offset;
    const plan_step *step = &e->plan.steps[tile];
    text_line(out, "if (++passes%d < %" PRId64 " && !(%s))", tile, step->time_tile->passes,
              emit_snapshots_end_tile(e->arena, &e->plan, s));
    text_line(out, "    continue;");

    text leaves = {.arena = e->arena};
    for (int leaf = tile + 1; leaf < step->end; leaf++)
        text_add(&leaves, "(hbl_loaded_kernel *)(void (*)(void))%s_kernel%d, ", e->prefix, e->kernels.of_step[leaf]);
    int grid = e->kernels.count;
    while (e->grid_steps[grid] != tile)
        grid++;
    text_line(out, "hbl_loaded_kernel *const leaves[] = {%s};", text_string(&leaves));
    text_line(out,
              "hbl_run_time_tile(&(struct hbl_tile_run){&%s_step%d, leaves, noted%d, passes%d, block + %" PRId64
              ", grids->parts[%d]});",
              e->prefix, tile, tile, tile, e->plan.temporary_bytes, grid);

    write_noting(e, tile);
    text_open(out, "for (int64_t pass = 0;; pass++)");
    for (int b = 0; b < step->buffer_count; b++)
        if (e->moves[step->buffers[b]])
            text_line(out, "at%d = noted%d[pass * %d + %d];", step->buffers[b], tile, step->buffer_count, b);
    text_line(out, "if (pass == passes%d)", tile);
    text_line(out, "    break;");
    write_steps(e, step->end, e->plan.steps[s].end);
    text_close(out);
    text_line(out, "passes%d = 0;", tile);
}

static void write_pass(emitter *e, int s)
{
    text *out = &e->file.functions;
    const plan_step *step = &e->plan.steps[s], *tile = step + step->tile_offset;
    emit_snapshots_start_pass(out, &e->plan, s, e->device);
    for (int k = 0; k < tile->pass_copy_count; k++)
        text_line(out, "at%d = (char *)%s + passes%d * %" PRId64 ";", tile->pass_copies[k].buffer,
                  emitter_address(e, tile->pass_copies[k].room), s + step->tile_offset, tile->pass_copies[k].bytes);
    if (step->block->index && e->device)
        emit_device_index(e, step->buffers[step->buffer_count - 1], emit_snapshots_index(e->arena, &e->plan, s));
    else if (step->block->index)
        text_line(out, "%s = %s;", emitter_scalar(e, step->buffers[step->buffer_count - 1]),
                  emit_snapshots_index(e->arena, &e->plan, s));

    write_steps(e, s + 1, step->tile_offset ? s + step->tile_offset : step->end);
    if (step->block->fixpoint)
        write_judgement(e, s);
    if (step->tile_offset)
        write_noting(e, s + step->tile_offset);
    for (int k = 0; k < step->rotation_count; k++)
        write_rotation(e, &step->rotations[k], 1);
    if (step->tile_offset)
        write_time_tile(e, s);
}

static void write_steps(emitter *e, int first, int end)
{
    text *out = &e->file.functions;
    for (int s = first; s < end; s++) {
        const plan_step *step = &e->plan.steps[s];
        if (step->kind != STEP_LOOP) {
            write_step(e, s);
            continue;
        }
        text_line(out, "int64_t pass%d = 0;", s);
        if (step->block->fixpoint)
            text_line(out,
                      "struct hbl_rounds rounds%d = {0, 0, 0, 0, 0, 0, 0}; enum hbl_verdict verdict%d = HBL_MOVING;", s,
                      s);
        const plan_step *tile = step + step->tile_offset;
        if (step->tile_offset) {
            text_line(out, "void *noted%d[%" PRId64 "];", s + step->tile_offset,
                      (tile->time_tile->passes + 1) * tile->buffer_count);
            text_line(out, "int64_t passes%d = 0;", s + step->tile_offset);
        }
        emit_snapshots_enter(out, &e->plan, s, e->device);
        text_open(out, "for (; %s%s; pass%d++)",
                  step->block->fixpoint ? arena_format(e->arena, "verdict%d == HBL_MOVING && ", s) : "",
                  emit_snapshots_goes_on(e->arena, &e->plan, s), s);
        write_pass(e, s);
        text_close(out);
        if (step->block->fixpoint)
            text_line(out, "if (verdict%d != HBL_SETTLED) { status = 3; goto end; }", s);
        for (int k = 0; k < step->rotation_count; k++)
            write_way_home(e, s, &step->rotations[k]);
        emit_snapshots_leave(out, &e->plan, s, e->device);
        s = step->end - 1;
    }
}

void emitter_write_steps(emitter *e)
{
    declare_moving_addresses(e);
    write_steps(e, 0, e->plan.step_count);
}
