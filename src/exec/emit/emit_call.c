#include "exec/emit/emit_call.h"

#include "base/integer.h"
#include "codegen/c/print.h"
#include "exec/matrix_call.h"
#include "exec/mirror.h"
#include "exec/picking.h"
#include "exec/plan/time_tile_layout.h"
#include "exec/plan/window_layout.h"
#include "exec/repack.h"
#include "exec/runtime_matrix.h"
#include "exec/runtime_time_tile.h"
#include "exec/runtime_window.h"
#include "loopnest/requirement.h"

#include <inttypes.h>
#include <string.h>

static const char *const matrix_lines[] = {
#include "exec/runtime_matrix_lines.h"
    NULL};
static const char *const symmetry_lines[] = {
#include "exec/runtime_symmetry_lines.h"
    NULL};
static const char *const window_lines[] = {
#include "exec/runtime_window_lines.h"
    NULL};

static const char *const fixpoint_lines[] = {
#include "exec/runtime_fixpoint_lines.h"
    NULL};

static const char *const revolve_lines[] = {
#include "exec/runtime_revolve_lines.h"
    NULL};

static const char *const time_tile_lines[] = {
#include "exec/runtime_time_tile_lines.h"
    NULL};

static const char *const generic_lines[] = {
#include "exec/runtime_generic_lines.h"
    NULL};

static void add_lines(text *out, const char *const *lines)
{
    text_add(out, "\n");
    for (; *lines; lines++)
        text_add(out, "%s\n", *lines);
}

static void add_list(text *out, const int64_t *list, int64_t count)
{
    for (int64_t k = 0; k < count; k++)
        text_add(out, "%s%" PRId64, k ? ", " : ", (const int64_t[]){", list[k]);
    text_add(out, "}");
}

static void add_element(text *out, const unsigned char *bytes, int count)
{
    for (int k = 0; k < count; k++)
        text_add(out, "%s%d", k ? ", " : ", {", bytes[k]);
    text_add(out, "}");
}

static void describe_window(text *out, const call *c, const char *prefix, int s)
{
    const struct hbl_window *w = window_layout(out->arena, c);
    text_add(out, "static const struct hbl_window %s_step%d = {%d, %d, %d, %" PRId64, prefix, s, w->rank, w->indices,
             w->element_bytes, w->cell);
    add_element(out, w->pad, w->element_bytes);
    add_list(out, w->axes, (int64_t)w->rank * (3 + w->indices));
    text_add(out, "};\n");
}

static void describe_matrices(text *out, const call *c, int s)
{
    static const char *const functions[] = {"HBL_INVERSE", "HBL_SOLVE", "HBL_EIGH", "HBL_SVD", "HBL_QR", "HBL_FACTOR"};
    const struct hbl_call *layout = matrix_call_layout(out->arena, c);
    text_add(out,
             "static const struct hbl_call hbl_step%d = {%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
             ", %d, %d, %d, %d, %d, {\n",
             s, functions[layout->function], layout->batch, layout->rows, layout->columns, layout->extra,
             layout->results, layout->count, layout->factored, layout->transposed, layout->is_complex);
    for (const struct hbl_operand *o = layout->operands; o < layout->operands + layout->count; o++) {
        text_add(out, "    {%d", o->narrow);
        add_list(out, o->batch, 1 + 2 * o->batch[0]);
        add_list(out, o->down, 1 + 2 * o->down[0]);
        add_list(out, o->across, 1 + 2 * o->across[0]);
        text_add(out, "},\n");
    }
    text_add(out, "}};\n");
}

static void describe_leaf(text *out, const struct hbl_tile_leaf *leaf)
{
    text_add(out, "    {%d, %d, %d", leaf->loop_count, leaf->reference_count, leaf->overwrites);
    add_list(out, leaf->loop_count ? leaf->extents : &(int64_t){0}, max64(leaf->loop_count, 1));
    for (int r = 0; r < leaf->reference_count; r++)
        text_add(out, "%s%d", r ? ", " : ", (const int[]){", leaf->arrays[r]);
    for (const struct hbl_lag *lag = leaf->lags; lag < leaf->lags + HBL_TILE_INDICES; lag++)
        text_add(out, "%s{%d, %" PRId64 ", %" PRId64 ", %" PRId64 "}", lag > leaf->lags ? ", " : "}, {", lag->loop,
                 lag->stride, lag->forward, lag->backward);
    text_add(out, "}},\n");
}

static void describe_time_tile(text *out, const schedule *root, const char *prefix, int s)
{
    if (!strstr(text_string(out), "hbl_run_time_tile("))
        add_lines(out, time_tile_lines);

    const struct hbl_time_tile *tile = time_tile_layout(out->arena, root);
    text_add(out, "static const struct hbl_time_tile %s_step%d = {%d, %d, %d, %" PRId64 ", {\n", prefix, s,
             tile->index_count, tile->leaf_count, tile->array_count, tile->part_bytes);
    for (const struct hbl_skew *k = tile->skews; k < tile->skews + tile->index_count; k++)
        text_add(out, "    {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "},\n", k->step,
                 k->forward, k->backward, k->first, k->end, k->width);
    text_add(out, "}, (const struct hbl_tile_leaf[]){\n");
    for (int leaf = 0; leaf < tile->leaf_count; leaf++)
        describe_leaf(out, &tile->leaves[leaf]);
    text_add(out, "}};\n");
}

bool emit_call_descriptions(text *out, const program_plan *plan, const char *prefix)
{
    bool has_windows = strstr(text_string(out), "hbl_window_move("), has_matrices = false;
    for (int s = 0; s < plan->step_count; s++) {
        const plan_step *step = &plan->steps[s];
        if (step->kind == STEP_CALL && !requirement_tests_declaration(step->call)) {
            if (!has_matrices) {
                add_lines(out, matrix_lines);
                text_add(out, "\n#define HBL_ROUTINE(name) LAPACKE_##name##_work,\n"
                              "static const struct hbl_lapack hbl_lapack = {HBL_ROUTINES(HBL_ROUTINE)};\n");
            }
            has_matrices = true;
            describe_matrices(out, step->call, s);
        } else if (step->kind == STEP_WINDOW || step->kind == STEP_VIEW) {
            if (!has_windows)
                add_lines(out, window_lines);
            has_windows = true;
            describe_window(out, step->call, prefix, s);
        } else if (step->kind == STEP_PICK) {
            picking_describe(out, step->call, arena_format(out->arena, "%s_step%d", prefix, s));
        } else if (step->kind == STEP_TIME_TILE) {
            describe_time_tile(out, step->time_tile, prefix, s);
        }
    }
    return has_matrices;
}

bool emit_fixpoint_runtime(text *out, const program_plan *plan)
{
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind == STEP_LOOP && step->block->fixpoint) {
            add_lines(out, fixpoint_lines);
            return true;
        }
    return false;
}

static const char *symmetry_test(arena *a, const program *p, int input)
{
    const array *of = p->inputs[input].value->array;
    if (!of->symmetry || !array_elements(of))
        return NULL;
    const char *address = arena_format(a, "in%d", input);
    for (int o = 0; o < p->output_count; o++)
        if (program_updated_input(p, o) == input)
            address = arena_format(a, "out%d", o);
    const char *condition = mirror_condition(a, of, address);
    return p->inputs[input].optional ? arena_format(a, "%s && (%s)", address, condition) : condition;
}

const char *emit_symmetry_runtime(text *out, const program_plan *plan, bool tests_inputs)
{
    text tests = {.arena = out->arena}, layouts = {.arena = out->arena};
    for (int i = 0; tests_inputs && i < plan->program->input_count; i++) {
        const char *condition = symmetry_test(out->arena, plan->program, i);
        if (condition)
            text_add(&tests, "    if (%s)\n        return 4;\n", condition);
    }
    for (int s = 0; s < plan->step_count; s++)
        if (plan->steps[s].kind == STEP_REPACK)
            repack_describe(&layouts, plan->steps[s].call, arena_format(out->arena, "hbl_step%d", s));
    if (tests.length || layouts.length) {
        add_lines(out, symmetry_lines);
        text_add(out, "%s", text_string(&layouts));
    }
    return text_string(&tests);
}

void emit_revolve_runtime(text *out, const program_plan *plan)
{
    if (plan->store_count)
        add_lines(out, revolve_lines);
}

void emit_generic_runtime(text *out)
{
    add_lines(out, generic_lines);
    text_add(out, "HBL_RUNTIME int hbl_threads(void) { return HBL_THREADS; }\n");
}
