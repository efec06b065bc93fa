#include "exec/emit/emit_device.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/plan/window_layout.h"
#include "loopnest/call.h"
#include "loopnest/requirement.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

static const char *const cuda_lines[] = {
#include "exec/runtime_cuda_lines.h"
    NULL};
static const char *const opencl_lines[] = {
#include "exec/runtime_opencl_lines.h"
    NULL};

/* Beyond those of C. */
static const char *const taken_in_cuda[] = {
    "and",       "and_eq",   "bitand",   "bitor",    "catch",    "class",      "compl",       "concept",  "consteval",
    "constinit", "co_*",     "*_cast",   "decltype", "delete",   "explicit",   "export",      "friend",   "mutable",
    "namespace", "new",      "noexcept", "not",      "not_eq",   "operator",   "or",          "or_eq",    "private",
    "protected", "public",   "requires", "template", "this",     "throw",      "try",         "typeid",   "typename",
    "using",     "virtual",  "xor",      "xor_eq",   "std",      "cuda*",      "dim3",        "min",      "max",
    "threadIdx", "blockIdx", "blockDim", "gridDim",  "warpSize", "float[1-4]", "double[1-4]", "int[1-4]", NULL};
static const char *const taken_in_opencl[] = {"cl[A-Z_]*", "CL_*", "pthread_*", NULL};

static bool check(const emitter *e, const char *name, bool trusts_symmetry, hbltile_diag *diag)
{
    const char *kind = device_kind_name(e->device);
    for (const char *const *taken = e->device == DEVICE_CUDA ? taken_in_cuda : taken_in_opencl; *taken; taken++)
        if (fnmatch(*taken, name, 0) == 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%s' cannot name the function: %s reserves it", name,
                             e->device == DEVICE_CUDA ? "CUDA or C++" : "OpenCL");

    const program *p = e->plan.program;
    for (int i = 0; i < p->input_count && !trusts_symmetry; i++)
        if (p->inputs[i].value->array->symmetry)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                             "a file for --device %s cannot test the symmetry of '%s'; add --trust-symmetry", kind,
                             p->inputs[i].value->array->name);
    for (const plan_step *step = e->plan.steps; step < e->plan.steps + e->plan.step_count; step++) {
        if (step->kind == STEP_CALL && !requirement_tests_declaration(step->call))
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, step->call->at,
                             "the %s that gives '%s' runs on the host, so a file for --device %s cannot hold it",
                             call_function_name(step->call->kind), step->call->name, kind);
        if (step->kind == STEP_REFERENCE)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, step->nest->at, "'%s' has no kernel for a device",
                             step->nest->name);
    }
    return true;
}

bool emit_device_kernels(emitter *e, const char *name, bool trusts_symmetry, hbltile_diag *diag)
{
    if (!check(e, name, trusts_symmetry, diag) || !routines_make(e->arena, &e->plan, e->gpu, &e->routines, diag))
        return false;
    e->device_file = (c_file){.helpers.arena = e->arena, .functions.arena = e->arena};
    c_require_device_prelude(&e->device_file);
    for (int k = 0; k < e->routines.source_count; k++)
        routines_write(&e->device_file, &e->plan, e->gpu, e->routines.first_step[k],
                       arena_format(e->arena, PLAN_KERNEL_NAME "%d", k));
    return true;
}

static const char *workspace(const emitter *e)
{
    return arena_format(e->arena, "block + %" PRId64, e->plan.temporary_bytes);
}

static void write_fill(emitter *e, const array *of, const char *address, double number, const char *bits)
{
    const routine_fill fill = routine_fill_of(e->gpu, of, number);
    text_line(&e->file.functions,
              "HBL_LAUNCH(" ROUTINE_FILL_NAME ", %" PRId64 ", %d, 0, 1, (%s), 3, (%" PRId64 ", %" PRId64 ", %s));",
              fill.blocks, fill.threads, address, fill.numbers[0], fill.numbers[1],
              bits ? bits : arena_format(e->arena, "(int64_t)%#" PRIx64 "UL", (uint64_t)fill.numbers[2]));
}

void emit_device_fill(emitter *e, const plan_step *step)
{
    write_fill(e, e->plan.buffers[step->buffers[0]].array, emitter_address(e, step->buffers[0]), step->number, NULL);
}

void emit_device_index(emitter *e, int buffer, const char *value)
{
    text *out = &e->file.functions;
    const array *of = e->plan.buffers[buffer].array;
    text_line(out, "const int64_t index%d = %s; (void)index%d;", buffer, value, buffer);
    if (!e->routines.is_read_index[buffer])
        return;
    const char *type = c_scalar_type(of->type);
    text_line(out, "const %s number%d = (%s)index%d; int%d_t bits%d;", type, buffer, type, buffer,
              8 * dtype_bytes(of->type), buffer);
    text_line(out, "memcpy(&bits%d, &number%d, sizeof bits%d);", buffer, buffer, buffer);
    write_fill(e, of, emitter_address(e, buffer), 0, arena_format(e->arena, "bits%d", buffer));
}

void emit_device_view(emitter *e, const plan_step *step)
{
    const affine start = window_offset(step->call);
    const int first = 1 + window_first_index(step->call);
    text bytes = {.arena = e->arena};
    for (int b = first; b < step->buffer_count; b++)
        text_add(&bytes, " + index%d * %" PRId64, step->buffers[b], start.coefficient[b - first]);
    text_line(&e->file.functions, "%s = (char *)%s + (%" PRId64 "%s);", emitter_address(e, step->buffers[0]),
              emitter_address(e, step->buffers[1]), start.constant, text_string(&bytes));
}

void emit_device_routine(emitter *e, int s)
{
    static const array flag = {.type = DTYPE_I32};
    const plan_step *step = &e->plan.steps[s];
    const device_routine *r = &e->routines.of_step[s];
    text *out = &e->file.functions, arrays = {.arena = e->arena}, indices = arrays;
    for (int k = 0; k < r->array_count; k++)
        text_add(&arrays, "%s%s", k ? ", " : "", emitter_address(e, step->buffers[r->arrays[k]]));
    if (r->workspace_bytes)
        text_add(&arrays, "%s%s", arrays.length ? ", " : "", workspace(e));
    for (int b = step->buffer_count - r->index_count; b < step->buffer_count; b++)
        text_add(&indices, "index%d, ", step->buffers[b]);

    if (r->tests_positions)
        write_fill(e, &flag, workspace(e), 0, NULL);
    for (const routine_launch *l = r->launches; l < r->launches + r->launch_count; l++)
        text_line(out, "HBL_LAUNCH(" PLAN_KERNEL_NAME "%d%s, %" PRId64 ", %d, %d, %d, (%s), %d, (%s%" PRId64 "));",
                  r->source, l->suffix, l->blocks, l->threads, l->shared_bytes,
                  r->array_count + (r->workspace_bytes > 0), text_string(&arrays), r->index_count + r->takes_round,
                  text_string(&indices), l->round);
    if (r->tests_positions)
        text_line(out, "if (*(const int32_t *)hbl_queue_read(queue, %s, 4)) { status = 5; goto end; }", workspace(e));
    e->picks |= r->tests_positions;
    if (step->kind == STEP_LOOP)
        text_line(out, "hbl_merge_%s(&rounds%d, hbl_queue_read(queue, %s, %" PRId64 "), %" PRId64 ", %a);",
                  c_scalar_type(r->compared), s, workspace(e), r->workspace_bytes, r->launches[0].blocks, r->epsilon);
}

const char *emit_device_parameters(const emitter *e, const parameter *list, int count)
{
    text declared = {.arena = e->arena};
    for (const parameter *p = list; p < list + count; p++)
        if (e->device == DEVICE_CUDA)
            text_add(&declared, "%s%s *%s, ", p->constant ? "const " : "", c_scalar_type(p->array->type), p->name);
        else
            text_add(&declared, "cl_mem %s, ", p->name);
    text_add(&declared, e->device == DEVICE_CUDA ? "cudaStream_t stream" : "cl_command_queue commands");
    return text_string(&declared);
}

static bool needs_block(const emitter *e)
{
    for (const plan_step *step = e->plan.steps; step < e->plan.steps + e->plan.step_count; step++)
        for (int b = 0; b < step->buffer_count; b++)
            if (e->plan.buffers[step->buffers[b]].kind == BUFFER_TEMPORARY)
                return true;
    return e->routines.workspace_bytes;
}

/* The steps have braces of their own, since C++ lets no goto pass a declaration. */
void emit_device_run(emitter *e, const parameter *list, int count)
{
    text *out = &e->file.functions, declared = {.arena = e->arena};
    for (const parameter *p = list; p < list + count; p++)
        text_add(&declared, ", const void *%s", p->name);
    text_open(out, "\nstatic int hbl_run(struct hbl_queue *queue%s)", text_string(&declared));
    for (const parameter *p = list; p < list + count; p++)
        text_line(out, "if ((uintptr_t)%s %% %d) return HBL_MISALIGNED;", p->name,
                  buffer_bytes(p->array) < BUFFER_ALIGNMENT ? dtype_bytes(p->array->type) : GPU_VECTOR_BYTES);
    if (needs_block(e)) {
        text_line(out, "char *const block = hbl_queue_allocate(queue, %" PRId64 "UL);",
                  max64(saturating_add(e->plan.temporary_bytes, e->routines.workspace_bytes), 1));
        text_line(out, "if (queue->status) return queue->status;");
    }

    text_line(out, "int status = 0;");
    for (int k = 0; k < e->plan.store_count; k++) {
        text_line(out, "int64_t *const stack%d = (int64_t *)calloc(%" PRId64 ", sizeof(int64_t));", k,
                  e->plan.stores[k].snapshots + 1);
        text_line(out, "status = stack%d ? status : HBL_NO_MEMORY;", k);
    }
    text_line(out, "if (status) goto end;");
    text_open(out, "/* the steps */");
    emitter_write_steps(e);
    text_close(out);

    text_add(out, "end:\n");
    for (int k = 0; k < e->plan.store_count; k++)
        text_line(out, "free(stack%d);", k);
    if (needs_block(e))
        text_line(out, "hbl_queue_release(queue, block);");
    text_line(out, "return queue->status ? queue->status : status;");
    text_close(out);
}

static const char cuda_notes[] =
    " *\n"
    " * Arrays are dense, row-major, on the current device, and do not overlap. The function returns once its work is\n"
    " * in the stream. The result is 0, or 1 if there is no memory, 6 if CUDA fails, and 7 if an array of 64 bytes or\n"
    " * more does not start at a multiple of 16.\n"
    " * Build with: nvcc -arch=native -c FILE.cu, and without --use_fast_math.\n";

static const char opencl_notes[] = " *\n"
                                   " * Arrays are dense, row-major, and do not overlap. The queue runs in order, and "
                                   "the function returns once its work\n"
                                   " * is there. The first call builds the kernels. The result is 0, or 1 if there is "
                                   "no memory, and 6 if OpenCL fails.\n"
                                   " * Build with: cc -O2 -c FILE.c, and link with -lOpenCL -lm.\n"
                                   " */\n";

static const char host_preamble[] =
    "#include <stdint.h>\n"
    "#include <stdlib.h>\n"
    "#include <string.h>\n"
    "\n"
    "enum { HBL_NO_MEMORY = 1, HBL_DEVICE_FAILED = 6, HBL_MISALIGNED = 7 };\n"
    "#define HBL_LIST(...) {__VA_ARGS__}\n"
    "#define HBL_LAUNCH(kernel, blocks, threads, shared, array_count, arrays, number_count, numbers) do { \\\n"
    "    void *hbl_arrays[] = HBL_LIST arrays; \\\n"
    "    int64_t hbl_numbers[] = HBL_LIST numbers; \\\n"
    "    hbl_queue_launch(queue, HBL_NAMED(kernel), blocks, threads, shared, array_count, hbl_arrays, number_count, "
    "hbl_numbers); \\\n"
    "} while (0)\n";

/* A string for each line, since C promises no long ones. */
static void add_quoted(text *out, const char *source)
{
    text_add(out, "static const char *hbl_source[] = {\n");
    for (const char *c = source; *c; c += *c == '\n') {
        text_add(out, "\"");
        for (size_t plain; *c && *c != '\n'; c += plain ? plain : 1) {
            plain = strcspn(c, "\n\"\\?");
            text_add(out, "%s%.*s", plain ? "" : "\\", plain ? (int)plain : 1, c);
        }
        text_add(out, "\\n\",\n");
    }
    text_add(out, "};\n");
}

static void add_entry(text *out, const emitter *e, const parameter *list, int count)
{
    text_add(out, "    struct hbl_queue queue;\n    memset(&queue, 0, sizeof queue);\n");
    if (e->device == DEVICE_CUDA) {
        text_add(out, "    queue.stream = stream;\n    return hbl_run(&queue");
        for (int k = 0; k < count; k++)
            text_add(out, ", %s", list[k].name);
        text_add(out, ");\n");
        return;
    }

    text_add(out, "    cl_mem buffers[] = {NULL, NULL");
    for (int k = 0; k < count; k++)
        text_add(out, ", %s", list[k].name);
    text_add(out, "};\n    queue.commands = commands;\n    queue.buffers = buffers;\n"
                  "    return !hbl_queue_open(&queue) ? queue.status : hbl_run(&queue");
    for (int k = 0; k < count; k++)
        text_add(out, ", hbl_queue_address(&queue, %d)", 2 + k);
    text_add(out, ");\n");
}

/* What the plan asks of a GPU that not every one has. */
static void add_demands(const emitter *e, text *out)
{
    int shared_bytes = 0;
    for (int s = 0; s < e->plan.step_count; s++) {
        const device_routine *r = &e->routines.of_step[s];
        for (int l = 0; l < r->launch_count; l++)
            shared_bytes = (int)max64(shared_bytes, r->launches[l].shared_bytes);
    }
    if (shared_bytes > GPU_USUAL_SHARED)
        text_add(out, " * A block needs %d bytes of shared memory. For a GPU with less, emit with --gpu.\n",
                 shared_bytes);
    text_add(out, " */\n");
}

const char *emit_device_text(const emitter *e, const char *name, const parameter *list, int count)
{
    const bool is_cuda = e->device == DEVICE_CUDA;
    const char *kernels =
        arena_format(e->arena, "%s\n%s", text_string(&e->device_file.helpers), text_string(&e->device_file.functions));
    text out = {.arena = e->arena};
    text_add(&out, "%s", is_cuda ? cuda_notes : opencl_notes);
    if (is_cuda) {
        add_demands(e, &out);
        text_add(&out, "%s", kernels);
    } else {
        add_quoted(&out, kernels);
    }

    text_add(&out, "\n%s", host_preamble);
    text_add(&out, "union hbl_seen { double f64[%d]; float f32[%d]; int64_t i64; int32_t i32; int16_t i16; };\n\n",
             3 * ROUTINE_COMPARING_BLOCKS, 3 * ROUTINE_COMPARING_BLOCKS);
    for (const char *const *line = is_cuda ? cuda_lines : opencl_lines; *line; line++)
        text_add(&out, "%s\n", *line);
    text_add(&out, "%s\n#undef %s\n", text_string(&e->file.functions), name);

    const char *heading = arena_format(e->arena, "%sint %s(%s)", is_cuda ? "extern \"C\" " : "", name,
                                       emit_device_parameters(e, list, count));
    text_add(&out, "%s;\n%s\n{\n", heading, heading);
    add_entry(&out, e, list, count);
    text_add(&out, "}\n");
    return text_string(&out);
}
