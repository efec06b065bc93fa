/* The file holds the kernels, a table of their grids for each number of threads, `hbl_run`, which follows the plan, and
 * last the user's function. Arrays are numbered; their names appear only in a comment. */
#include "exec/emit/emit.h"

#include "base/integer.h"
#include "codegen/c/name.h"
#include "codegen/c/print.h"
#include "exec/buffer.h"
#include "exec/emit/emit_call.h"
#include "exec/emit/emit_clearing.h"
#include "exec/emit/emit_snapshots.h"
#include "exec/plan/replay.h"
#include "exec/plan/window_layout.h"
#include "loopnest/requirement.h"
#include "loopnest/run_limit.h"

#include <inttypes.h>

enum { EVERY_THREAD_COUNT = 16, MAX_THREADS = 256 };

typedef struct {
    arena *arena;
    program_plan plan;
    c_file file;
    const char *prefix; /* of the names that are this program's own */
    plan_kernels kernels;
    int grid_count, *grid_steps; /* the first step of each kernel, and then the time tiles */
    bool *moves;                 /* for each buffer, whether its address is a variable */
    const char *symmetry_tests;
    bool uses_lapack, has_fixpoint, tests_declarations, picks;
} emitter;

typedef struct {
    const char *name, *role;
    const array *array;
    bool constant;
} parameter;

static void write_kernels(emitter *e, const machine *m)
{
    e->kernels = program_plan_kernels(e->arena, &e->plan);
    for (int k = 0; k < e->kernels.count; k++)
        plan_step_write(&e->file, &e->plan.steps[e->kernels.first_step[k]],
                        arena_format(e->arena, "%s_kernel%d", e->prefix, k));
    for (int k = 0; k < e->kernels.count; k++)
        *ARENA_PUSH(e->arena, e->grid_steps, e->grid_count) = e->kernels.first_step[k];
    for (int s = 0; s < e->plan.step_count; s++)
        if (e->plan.steps[s].kind == STEP_TIME_TILE)
            *ARENA_PUSH(e->arena, e->grid_steps, e->grid_count) = s;
        else if (e->plan.steps[s].kind == STEP_CLEAR)
            emit_clearing(&e->file, e->plan.steps[s].nest, m->vector.bytes,
                          arena_format(e->arena, "%s_clear%d", e->prefix, s));
}

/* Every small number of threads, then four for each doubling, and the number tuned for. */
bool emit_has_grid(const program_plan *plan, int threads)
{
    int spacing = (1 << (31 - __builtin_clz((unsigned)threads))) / 4;
    return threads <= EVERY_THREAD_COUNT || threads == plan->threads ||
           (threads <= MAX_THREADS && threads % spacing == 0);
}

static void write_grid_table(emitter *e)
{
    text *out = &e->file.functions;
    text_line(out, "/* How the kernels share out their loops among so many threads, and the workspace that takes. */");
    text_line(out, "static const struct %s_grids { int threads, parts[%d][%d]; uint64_t workspace; } %s_grids[] = {",
              e->prefix, e->grid_count, GRID_AXES, e->prefix);
    for (int threads = PLAN_MAX_THREADS; threads >= 1; threads--) {
        if (!emit_has_grid(&e->plan, threads))
            continue;
        int64_t workspace = 0;
        text_add(out, "    {%d, {", threads);
        for (int k = 0; k < e->grid_count; k++) {
            const plan_step *step = &e->plan.steps[e->grid_steps[k]];
            thread_grid grid = plan_step_grid(step, threads);
            workspace = max64(workspace, plan_step_workspace_bytes(step, grid));
            for (int axis = 0; axis < GRID_AXES; axis++)
                text_add(out, "%s%d", axis ? ", " : k ? "}, {" : "{", grid.parts[axis]);
        }
        text_add(out, "}}, %" PRId64 "},\n", workspace);
    }
    text_add(out, "};\n\n");
}

static const char *first_address(const emitter *e, int buffer)
{
    const plan_buffer *b = &e->plan.buffers[buffer];
    if (b->kind == BUFFER_VIEW)
        return "NULL";
    if (b->kind == BUFFER_TEMPORARY)
        return arena_format(e->arena, "(void *)(block + %" PRId64 ")", b->offset);
    return arena_format(e->arena, "%s%d", b->kind == BUFFER_INPUT ? "(void *)in" : "(void *)out", b->place);
}

static const char *address(const emitter *e, int buffer)
{
    return e->moves[buffer] ? arena_format(e->arena, "at%d", buffer) : first_address(e, buffer);
}

static const char *scalar(const emitter *e, int buffer)
{
    return arena_format(e->arena, "*(%s *)%s", c_scalar_type(e->plan.buffers[buffer].array->type), address(e, buffer));
}

static const char *addresses(const emitter *e, const plan_step *step)
{
    text list = {.arena = e->arena};
    for (int b = 0; b < step->buffer_count; b++)
        text_add(&list, "%s%s", b ? ", " : "(void *const[]){", address(e, step->buffers[b]));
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
    write_sharing(e, of);
    text_open(out, "for (int64_t e = 0; e < %" PRId64 "; e++)", array_elements(of));
    text_line(out, "((%s *)%s)[e] = %s;", c_scalar_type(of->type), address(e, step->buffers[0]),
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
    const char *to = address(e, step->buffers[0]), *source = address(e, step->buffers[1]);
    const char *type = c_scalar_type(from->array->type);
    if (write_sharing(e, from->array)) {
        text_line(out, "for (int64_t e = 0; e < %" PRId64 "; e++)", array_elements(from->array));
        text_line(out, "    ((%s *)%s)[e] = ((const %s *)%s)[e];", type, to, type, source);
    } else {
        text_line(out, "memcpy(%s, %s, %" PRId64 ");", to, source, buffer_bytes(from->array));
    }
    if (optional)
        text_close(out);
}

static void write_window(emitter *e, int s)
{
    const plan_step *step = &e->plan.steps[s];
    text at = {.arena = e->arena};
    for (int b = 1 + window_first_index(step->call); b < step->buffer_count; b++)
        text_add(&at, "%s(int64_t)%s", at.length ? ", " : "", scalar(e, step->buffers[b]));
    const char *where = arena_format(e->arena, "&%s_step%d, (const int64_t[]){%s}, %s", e->prefix, s, text_string(&at),
                                     address(e, step->buffers[1]));
    bool writes = step->call->kind == CALL_WRITE_WINDOW;
    if (step->kind == STEP_VIEW)
        text_line(&e->file.functions, "%s = hbl_window_start(%s);", address(e, step->buffers[0]), where);
    else
        text_line(&e->file.functions, "hbl_window_move(%s, %s, %d, 0);", where,
                  address(e, step->buffers[writes ? 2 : 0]), writes);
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
            text_add(&list, "(char *)%s + chunk * %" PRId64 ", ", address(e, step->buffers[b]), limit->advances[b]);

    const interval span = run_limit_span(limit);
    text_open(out,
              "for (int64_t chunk = 0, first = 0; first < %" PRId64 " && first - %" PRId64
              " <= %s; chunk++, first += %" PRId64 ")",
              limit->extent, span.high, scalar(e, position), limit->chunk);
    if (span.low != -NEST_MAX_MAGNITUDE) {
        text_line(out, "if (first - %" PRId64 " <= %s)", span.low, scalar(e, position));
        text_line(out, "    continue;");
    }
    text_line(out, "%s shifted = %s - first;", c_scalar_type(e->plan.buffers[position].array->type),
              scalar(e, position));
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
    } else if (step->kind == STEP_CLEAR) {
        text_line(out, "%s_clear%d(%s);", e->prefix, s, address(e, step->buffers[0]));
    } else if (step->kind == STEP_UNTIL) {
        text_line(out, "if (%s != 0)", scalar(e, step->buffers[0]));
        text_line(out, "    break;");
    } else if (step->kind == STEP_CALL && requirement_tests_declaration(step->call)) {
        text_line(out, "if (%s == 0) { status = 4; goto end; }", scalar(e, step->buffers[1]));
        text_line(out, "%s = 1;", scalar(e, step->buffers[0]));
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
        text_line(out, "hbl_repack(&hbl_step%d, %s, %s, HBL_THREADS);", s, address(e, step->buffers[0]),
                  address(e, step->buffers[1]));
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
    for (int c = 0; c < loop->block->carried_count; c++, pair += 2) {
        const array *of = e->plan.buffers[pair[0]].array;
        if (loop->block->carried[c].settles)
            text_line(out, "hbl_compare_%s(&rounds%d, %s, %s, %" PRId64 ", HBL_THREADS);", c_scalar_type(of->type), s,
                      address(e, pair[0]), address(e, pair[1]), array_elements(of));
    }
    text_line(out, "verdict%d = hbl_judge_round(&rounds%d, %s, %d);", s, s,
              goal->given ? scalar(e, *pair) : c_number(e->arena, goal->tolerance), goal->relative);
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
    emit_snapshots_start_pass(out, &e->plan, s);
    for (int k = 0; k < tile->pass_copy_count; k++)
        text_line(out, "at%d = (char *)%s + passes%d * %" PRId64 ";", tile->pass_copies[k].buffer,
                  address(e, tile->pass_copies[k].room), s + step->tile_offset, tile->pass_copies[k].bytes);
    if (step->block->index)
        text_line(out, "%s = %s;", scalar(e, step->buffers[step->buffer_count - 1]),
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
            text_line(out, "struct hbl_rounds rounds%d = {0}; enum hbl_verdict verdict%d = HBL_MOVING;", s, s);
        const plan_step *tile = step + step->tile_offset;
        if (step->tile_offset) {
            text_line(out, "void *noted%d[%" PRId64 "];", s + step->tile_offset,
                      (tile->time_tile->passes + 1) * tile->buffer_count);
            text_line(out, "int64_t passes%d = 0;", s + step->tile_offset);
        }
        emit_snapshots_enter(out, &e->plan, s);
        text_open(out, "for (; %s%s; pass%d++)",
                  step->block->fixpoint ? arena_format(e->arena, "verdict%d == HBL_MOVING && ", s) : "",
                  emit_snapshots_goes_on(e->arena, &e->plan, s), s);
        write_pass(e, s);
        text_close(out);
        if (step->block->fixpoint)
            text_line(out, "if (verdict%d != HBL_SETTLED) { status = 3; goto end; }", s);
        for (int k = 0; k < step->rotation_count; k++)
            write_way_home(e, s, &step->rotations[k]);
        emit_snapshots_leave(out, &e->plan, s);
        s = step->end - 1;
    }
}

static void write_run(emitter *e, const char *name, const char *declarations)
{
    text *out = &e->file.functions;
    bool allocates = e->kernels.count;
    for (const plan_step *step = e->plan.steps; step < e->plan.steps + e->plan.step_count; step++)
        for (int b = 0; b < step->buffer_count; b++) /* even an empty temporary needs an address */
            allocates |= e->plan.buffers[step->buffers[b]].kind == BUFFER_TEMPORARY;
    text_open(out, "static int %s(%s)", name, declarations);
    text_add(out, "%s", e->symmetry_tests);
    if (e->kernels.count) {
        text_line(out, "const struct %s_grids *grids = %s_grids;", e->prefix, e->prefix);
        text_line(out, "for (const int threads = HBL_THREADS; grids->threads > threads;)");
        text_line(out, "    grids++;");
    }
    if (allocates) {
        text_line(out, "char *const memory = malloc(UINT64_C(%" PRId64 ") + %s%d);", e->plan.temporary_bytes,
                  e->kernels.count ? "grids->workspace + " : "", BUFFER_ALIGNMENT);
        text_line(out, "if (!memory)");
        text_line(out, "    return 1;");
        text_line(out, "char *const block = memory + -(uintptr_t)memory %% %d;", BUFFER_ALIGNMENT);
    }
    text_line(out, "int status = 0;");
    declare_moving_addresses(e);
    write_steps(e, 0, e->plan.step_count);
    if (e->uses_lapack || e->has_fixpoint || e->tests_declarations || e->picks)
        text_add(out, "end:\n");
    if (allocates)
        text_line(out, "free(memory);");
    text_line(out, "return status;");
    text_close(out);
}

static parameter *list_parameters(arena *a, const program *p, int *count)
{
    parameter *list = ARENA_NEW(a, parameter, p->output_count + p->input_count);
    bool *updated = ARENA_NEW(a, bool, p->input_count);
    *count = 0;
    for (int o = 0; o < p->output_count; o++) {
        int i = program_updated_input(p, o);
        if (i >= 0)
            updated[i] = true;
        list[(*count)++] = (parameter){arena_format(a, "out%d", o), i >= 0 ? "updated in place" : "output",
                                       p->outputs[o]->array, false};
    }
    for (int i = 0; i < p->input_count; i++)
        if (!updated[i])
            list[(*count)++] =
                (parameter){arena_format(a, "in%d", i), p->inputs[i].optional ? "input or NULL" : "input",
                            p->inputs[i].value->array, true};
    return list;
}

static void describe_parameter(text *out, const parameter *p)
{
    text_add(out, " *   %-6s ", p->name);
    for (const char *c = p->array->name; *c; c++) /* nothing that could end the comment */
        text_add(out, "%c", c_name_character(*c) ? *c : '_');
    for (int axis = 0; axis < p->array->rank; axis++)
        text_add(out, "[%" PRId64 "]", p->array->shape[axis]);
    text_add(out, ", %s%s\n", p->role, p->array->has_pairs ? ", complex: the last axis has the two parts" : "");
}

static const char lapack_notes[] = " *\n"
                                   " * Link with -llapacke too. The result is 2 if a matrix is singular, and 3 if a "
                                   "factorization does not converge.\n";

static const char general_notes[] =
    " *\n"
    " * Arrays are dense, row-major, and do not overlap. The result is 0, or 1 if there is no memory.\n"
    " * Build with: cc -O2 -march=native -fopenmp -c FILE, and link with -fopenmp -lm.\n"
    " */\n";

static const char preamble[] =
    "#include <math.h>\n"
    "#include <stdint.h>\n"
    "#include <stdlib.h>\n"
    "#include <string.h>\n"
    "#pragma GCC diagnostic ignored \"-Wpsabi\" /* vectors pass only between static functions */\n"
    "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-but-set-parameter\"\n"
    "#ifdef _OPENMP\n"
    "#include <omp.h>\n"
    "#define HBL_THREADS (omp_in_parallel() ? 1 : omp_get_max_threads())\n"
    "#else\n"
    "#define HBL_THREADS 1\n"
    "#endif\n";

/* The series need each rounding where it stands, so the kernels opt out of -ffast-math and its parts. */
static const char exact_arithmetic[] = "#ifdef __clang__\n"
                                       "#pragma clang diagnostic ignored \"-Wignored-pragmas\"\n"
                                       "#pragma float_control(precise, on, push)\n"
                                       "#elif __GCC_IEC_559 == 0\n"
                                       "#pragma GCC push_options\n"
                                       "#pragma GCC optimize(\"no-fast-math\")\n"
                                       "#define HBL_PUSHED_OPTIONS\n"
                                       "#endif\n";

static const char users_arithmetic[] = "#ifdef __clang__\n"
                                       "#pragma float_control(pop)\n"
                                       "#elif defined HBL_PUSHED_OPTIONS\n"
                                       "#pragma GCC pop_options\n"
                                       "#endif\n";

/* No pragma gives Clang back the infinity from which a maximum starts. */
static const char needs_infinities[] = "#if defined __clang__ && __FINITE_MATH_ONLY__\n"
                                       "#error \"this file needs infinities and NaN: add -fno-finite-math-only\"\n"
                                       "#endif\n";

const char *emit_parameters(arena *a, const program *p, bool has_names)
{
    int count;
    const parameter *parameters = list_parameters(a, p, &count);
    text list = {.arena = a};
    for (const parameter *each = parameters; each < parameters + count; each++)
        text_add(&list, "%s%s%s *%s", each > parameters ? ", " : "", each->constant ? "const " : "",
                 c_scalar_type(each->array->type), has_names ? each->name : "");
    return count ? text_string(&list) : "void";
}

/* Adds a static function of this name to the emitter's file, after all that it needs. */
static bool write_routine(emitter *e, const program *p, const machine *m, const plan_options *options, const char *name,
                          hbltile_diag *diag)
{
    plan_options chosen = options ? *options : (plan_options){0};
    chosen.compile = COMPILE_ALWAYS;
    chosen.update_in_place = chosen.runs_once = true;
    if (!program_plan_make(e->arena, p, m, &chosen, &e->plan, diag))
        return false;
    e->moves = ARENA_NEW(e->arena, bool, e->plan.buffer_count);
    write_kernels(e, m);
    e->uses_lapack = emit_call_descriptions(&e->file.functions, &e->plan, e->prefix);
    e->symmetry_tests = emit_symmetry_runtime(&e->file.functions, &e->plan, !chosen.trusts_symmetry);
    emit_revolve_runtime(&e->file.functions, &e->plan);
    e->has_fixpoint = emit_fixpoint_runtime(&e->file.functions, &e->plan);
    if (e->kernels.count)
        write_grid_table(e);
    write_run(e, name, emit_parameters(e->arena, p, true));
    return true;
}

bool emit_routine(c_file *file, const program *p, const machine *m, const plan_options *options, const char *name,
                  program_plan *plan, hbltile_diag *diag)
{
    emitter e = {.arena = file->functions.arena, .file = *file, .prefix = name};
    const bool written = write_routine(&e, p, m, options, name, diag);
    *file = e.file;
    *plan = e.plan;
    return written;
}

const char *emit_routines_text(const c_file *file)
{
    return arena_format(file->functions.arena, "%s%s%s\n%s%s\n", preamble, exact_arithmetic,
                        text_string(&file->helpers), text_string(&file->functions), users_arithmetic);
}

const char *emit_program(arena *a, const program *p, const machine *m, const plan_options *options, const char *name,
                         hbltile_diag *diag)
{
    emitter e = {.arena = a, .file = {.helpers.arena = a, .functions.arena = a}, .prefix = "hbl"};
    if (!c_name_check(name, diag) || !write_routine(&e, p, m, options, "hbl_run", diag))
        return NULL;
    int count;
    const parameter *parameters = list_parameters(a, p, &count);
    const char *declared = emit_parameters(a, p, true);
    text arguments = {.arena = a}, out = {.arena = a};
    text_add(&out, "/* Written by hbltile, and tuned for %s. It runs on any processor.\n *\n * int %s(%s);\n",
             m->vector.name, name, declared);
    for (int k = 0; k < count; k++) {
        describe_parameter(&out, &parameters[k]);
        text_add(&arguments, "%s%s", k ? ", " : "", parameters[k].name);
    }
    if (*e.symmetry_tests || e.tests_declarations)
        text_add(&out, " *\n * The result is 4 if an array is not symmetric or orthonormal as declared.\n");
    if (e.picks)
        text_add(&out, " *\n * The result is 5 if a subscript is outside its axis.\n");
    if (e.has_fixpoint)
        text_add(&out, " *\n * The result is 3 if a fixpoint does not converge.\n");
    text_add(&out, "%s%s%s%s", e.uses_lapack ? lapack_notes : "", general_notes, needs_infinities,
             emit_routines_text(&e.file));
    text_add(&out, "#undef %s\nint %s(%s);\nint %s(%s)\n{\n    return hbl_run(%s);\n}\n", name, name, declared, name,
             declared, text_string(&arguments));
    return text_string(&out);
}
