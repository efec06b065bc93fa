/* The file holds the kernels, a table of their grids for each number of threads, `hbl_run`, which follows the plan, and
 * last the user's function. Arrays are numbered; their names appear only in a comment. */
#include "exec/emit/emit.h"

#include "base/integer.h"
#include "codegen/c/name.h"
#include "codegen/c/print.h"
#include "exec/buffer.h"
#include "exec/emit/emit_call.h"
#include "exec/emit/emit_clearing.h"
#include "exec/emit/emit_device.h"

#include <inttypes.h>

enum { EVERY_THREAD_COUNT = 16, MAX_THREADS = 256 };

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

/* Fresh memory costs a fault for each page, which can take longer than the kernels. Strict C modes hide madvise in the
 * headers, so it is declared here. 14 is Linux's MADV_HUGEPAGE, and a refusal does not matter. */
enum { MIN_ADVISED_BYTES = 4 << 20 };
static void advise_huge_pages(text *out, int64_t bytes)
{
    text_add(out, "#ifdef __linux__\n");
    text_line(out, "extern int hbl_advise(void *, size_t, int) __asm__(\"madvise\");");
    text_line(out, "hbl_advise(memory + -(uintptr_t)memory %% 65536, UINT64_C(%" PRId64 ") - 65536, 14);", bytes);
    text_add(out, "#endif\n");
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
    if (e->plan.temporary_bytes >= MIN_ADVISED_BYTES)
        advise_huge_pages(out, e->plan.temporary_bytes);
    text_line(out, "int status = 0;");
    emitter_write_steps(e);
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

static bool make_plan(emitter *e, const program *p, const machine *m, const plan_options *options, hbltile_diag *diag)
{
    plan_options chosen = options ? *options : (plan_options){0};
    chosen.compile = COMPILE_ALWAYS;
    chosen.update_in_place = chosen.runs_once = true;
    if (!program_plan_make(e->arena, p, m, &chosen, &e->plan, diag))
        return false;
    e->moves = ARENA_NEW(e->arena, bool, e->plan.buffer_count);
    return true;
}

/* Adds a static function of this name to the emitter's file, after all that it needs. */
static bool write_routine(emitter *e, const program *p, const machine *m, const plan_options *options, const char *name,
                          hbltile_diag *diag)
{
    if (!make_plan(e, p, m, options, diag))
        return false;
    write_kernels(e, m);
    e->uses_lapack = emit_call_descriptions(&e->file.functions, &e->plan, e->prefix);
    e->symmetry_tests = emit_symmetry_runtime(&e->file.functions, &e->plan, !options || !options->trusts_symmetry);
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

/* The first comment's list of the arrays, and of the results that this program can have. */
static void describe_function(text *out, const emitter *e, const parameter *parameters, int count)
{
    for (int k = 0; k < count; k++)
        describe_parameter(out, &parameters[k]);
    if (*e->symmetry_tests || e->tests_declarations)
        text_add(out, " *\n * The result is 4 if an array is not symmetric or orthonormal as declared.\n");
    if (e->picks)
        text_add(out, " *\n * The result is 5 if a subscript is outside its axis.\n");
    if (e->has_fixpoint)
        text_add(out, " *\n * The result is 3 if a fixpoint does not converge.\n");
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
    describe_function(&out, &e, parameters, count);
    for (int k = 0; k < count; k++)
        text_add(&arguments, "%s%s", k ? ", " : "", parameters[k].name);
    text_add(&out, "%s%s%s%s", e.uses_lapack ? lapack_notes : "", general_notes, needs_infinities,
             emit_routines_text(&e.file));
    text_add(&out, "#undef %s\nint %s(%s);\nint %s(%s)\n{\n    return hbl_run(%s);\n}\n", name, name, declared, name,
             declared, text_string(&arguments));
    return text_string(&out);
}

const char *emit_for_device(arena *a, const program *p, const machine *m, const plan_options *options, device_kind kind,
                            const char *name, hbltile_diag *diag)
{
    emitter e = {.arena = a,
                 .file = {.helpers.arena = a, .functions.arena = a},
                 .symmetry_tests = "",
                 .device = kind,
                 .gpu = m->gpu};
    if (!c_name_check(name, diag) || !make_plan(&e, p, m, options, diag) ||
        !emit_device_kernels(&e, name, options->trusts_symmetry, diag))
        return NULL;
    int count;
    const parameter *parameters = list_parameters(a, p, &count);
    emit_revolve_runtime(&e.file.functions, &e.plan);
    e.has_fixpoint = emit_fixpoint_runtime(&e.file.functions, &e.plan);
    emit_device_run(&e, parameters, count);

    text out = {.arena = a};
    text_add(&out, "/* Written by hbltile, and planned for the GPU %s.\n *\n * int %s(%s);\n", m->gpu->name, name,
             emit_device_parameters(&e, parameters, count));
    describe_function(&out, &e, parameters, count);
    text_add(&out, "%s", emit_device_text(&e, name, parameters, count));
    return text_string(&out);
}
