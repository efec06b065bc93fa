#include "api/spread/plans.h"

#include "api/call.h"
#include "api/mpi_run.h"
#include "api/options.h"
#include "api/spread/storage.h"
#include "dist/runner_symmetry.h"
#include "exec/buffer.h"
#include "exec/sparse/filling.h"
#include "loopnest/support.h"
#include "loopnest/symmetry.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_BYTES = 256 << 20, LETTERS = 26 };

typedef struct spread_plan {
    arena arena;
    const char *key;
    hbltile_program *parsed;
    const program *runs; /* with whole operands */
    ranks_runner runner;
    bool ready;
    struct spread_plan *next;
} spread_plan;

/* One run. The lists are numbered as the program's inputs, once that is known. */
typedef struct {
    spread_job *job;
    const hbltile_spread_program *program;
    int count;
    const char *const *names;
    const hbltile_spread *const *given;
    spread_plan *plan;
} running;

static void free_plan(spread_plan *plan)
{
    runner_free(&plan->runner);
    hbltile_program_free(plan->parsed);
    arena_free(&plan->arena);
    free(plan);
}

void plans_trim(hbltile_comm *session, int most)
{
    int64_t bytes = 0;
    int kept = 0;
    for (spread_plan **link = &session->plans, *plan; (plan = *link);) {
        const int64_t own = plan->ready ? executor_plan(plan->runner.executor)->temporary_bytes : 0;
        if (plan->ready && kept < most && (!kept || bytes + own <= KEPT_BYTES)) {
            bytes += kept++ ? own : 0; /* the last that was used stays, whatever its size */
            link = &plan->next;
        } else {
            *link = plan->next;
            free_plan(plan);
        }
    }
}

/* One that f32 would turn into 0 or an infinity is never rounded. */
static bool is_roundable(const hbltile_spread *number)
{
    const double *parts = number->part.data, size = hypot(parts[0], number->whole.has_pairs ? parts[1] : 0);
    return !(size > 0 && size < FLT_MIN) && !(size > FLT_MAX && isfinite(size));
}

/* A plan serves any number of entries, and suits those within a factor of two. */
static const char *describe_inputs(const running *r)
{
    text t = {.arena = r->job->arena};
    for (int k = 0; k < r->count; k++) {
        const hbltile_spread *s = r->given[k];
        text_add(&t, "\n%s %s %d", r->names[k], spread_describe(t.arena, s),
                 s->is_number ? is_roundable(s) : ilogb(s->whole.entries + 1));
    }
    return text_string(&t);
}

/* A rank that has also worked on other communicators may have lost a plan that the rest have. */
static spread_plan *find_plan(spread_job *job, const char *key)
{
    spread_plan **link = &job->session->plans;
    while (*link && (!(*link)->ready || strcmp((*link)->key, key) != 0))
        link = &(*link)->next;
    spread_plan *plan = *link;
    if (plan)
        *link = plan->next;
    if (!comm_least(job->comm, plan != NULL) || !plan) {
        if (plan)
            free_plan(plan);
        plan = calloc(1, sizeof *plan);
    }
    if (!plan)
        arena_exhausted();

    plan->next = job->session->plans;
    job->session->plans = plan;
    plan->key = plan->key ? plan->key : arena_format(&plan->arena, "%s", key);
    return plan;
}

/* The type is f32 if that of all arrays is. */
static hbltile_options options_for_inputs(const running *r)
{
    hbltile_options o = *options_or_defaults(r->program->options);
    int narrow = 0, wide = 0;
    for (int k = 0; k < r->count; k++) {
        const hbltile_spread *s = r->given[k];
        narrow += s->whole.type == DTYPE_F32;
        wide += s->whole.type != DTYPE_F32 && (!s->is_number || (s->whole.has_pairs && !is_roundable(s)));
    }
    if (!options_has(&o, "dtype"))
        o.type = narrow && !wide ? DTYPE_F32 : DTYPE_F64;

    o.shape_count = r->count;
    o.shapes = ARENA_NEW(r->job->arena, shape_binding, r->count);
    for (int k = 0; k < r->count; k++) {
        const hbltile_spread *s = r->given[k];
        const bool is_real_number = s->is_number && !s->whole.has_pairs;
        const bool narrows = is_real_number && dtype_real(o.type) == DTYPE_F32;
        o.shapes[k] = (shape_binding){.name = r->names[k],
                                      .rank = spread_axes(&s->whole),
                                      .shape = s->whole.shape,
                                      .sparse = s->whole.sparse_axes != 0,
                                      .entries = (int64_t)s->whole.entries,
                                      .typed = narrows || s->whole.has_pairs,
                                      .type = s->whole.has_pairs ? dtype_complex(dtype_real(o.type)) : DTYPE_F64,
                                      .weak = narrows && is_roundable(s)};
    }
    return o;
}

static const hbltile_spread *given_for(const running *r, const char *name)
{
    for (int k = 0; k < r->count; k++)
        if (strcmp(r->names[k], name) == 0)
            return r->given[k];
    return NULL;
}

static bool check_arrays(const running *r, const hbltile_program *p)
{
    hbltile_diag *diag = r->job->diag;
    const hbltile_array *a;
    for (int i = 0; (a = hbltile_program_input(p, i)); i++) {
        const hbltile_spread *s = given_for(r, a->name);
        if (!s && !a->optional)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the input '%s' is missing", a->name);
        if (s && memcmp(s->whole.shape, a->shape, (size_t)a->rank * sizeof *a->shape) != 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%s' has the shape %s, but needs %s", a->name,
                             spread_shape_text(r->job->arena, a->rank, s->whole.shape),
                             spread_shape_text(r->job->arena, a->rank, a->shape));
        if (!storage_check_type(array_behind(a), diag))
            return false;
    }
    for (int o = 0; (a = hbltile_program_output(p, o)); o++)
        if (!storage_check_type(array_behind(a), diag))
            return false;
    return true;
}

/* As the caller holds it: with a symmetry only if it is packed. */
static array held_as(const value *v, bool packed)
{
    array of = *v->array;
    of.symmetry = packed ? symmetry_of_value(v) : NULL;
    return of;
}

/* Each in the type and the storage that the program takes; NULL for one that is not given. */
static const hbltile_spread **convert_inputs(const running *r)
{
    const program *p = r->plan->runs;
    const hbltile_spread **inputs = ARENA_NEW(r->job->arena, const hbltile_spread *, p->input_count);
    for (int i = 0; i < p->input_count; i++) {
        const array wanted = held_as(p->inputs[i].value, !r->program->tests_symmetry);
        const hbltile_spread *given = given_for(r, wanted.name);
        inputs[i] = given ? storage_convert(r->job, given, &wanted) : NULL;
        if (given && !inputs[i])
            return NULL;
    }
    return inputs;
}

/* What is said of lines and names means nothing for a program that the library wrote. */
static void leave_notices(const running *r, const char *filled)
{
    text notice = {.arena = r->job->arena};
    text_add(&notice, "%s", r->job->session->notice);
    const hbltile_diag *warning;
    for (int k = 0; r->program->number && (warning = hbltile_program_warning(r->plan->parsed, k)); k++)
        text_add(&notice, "%sline %d: %s", notice.length ? "\n" : "", warning->line, warning->message);
    mpi_add_notices(&notice, &r->plan->runner, r->program->number ? filled : NULL);
    snprintf(r->job->session->notice, sizeof r->job->session->notice, "%s", text_string(&notice));
}

/* Gives the inputs, as convert_inputs does. */
static const hbltile_spread **make_plan(const running *r)
{
    spread_job *job = r->job;
    spread_plan *plan = r->plan;
    const hbltile_options o = options_for_inputs(r);
    const bool parsed = !hbltile_program_parse(&plan->parsed, r->program->source, r->program->length, &o, job->diag);
    if (!comm_agree(job->comm, parsed && check_arrays(r, plan->parsed), job->diag))
        return NULL;

    machine m;
    runner_options options;
    const char *filled = NULL;
    plan->runs = mpi_program_to_run(&plan->arena, job->comm, plan->parsed, &o, &m, &options, job->diag);
    if (!plan->runs || !filling_check(job->arena, plan->runs, &filled, job->diag))
        return NULL;
    const hbltile_spread **inputs = convert_inputs(r);
    if (!inputs)
        return NULL;

    const division **homes = ARENA_NEW(&plan->arena, const division *, plan->runs->input_count);
    for (int i = 0; i < plan->runs->input_count; i++)
        homes[i] = inputs[i] ? ARENA_COPY(&plan->arena, &inputs[i]->layout, 1) : NULL;
    options.input_homes = homes;
    options.post = job->session->post;
    options.packed = (packed_operands){.inputs = !r->program->tests_symmetry, .outputs = true};
    plan->ready = runner_prepare(&plan->runner, job->comm, plan->runs, &m, &options, job->diag);
    if (plan->ready)
        leave_notices(r, filled);
    return plan->ready ? inputs : NULL;
}

/* The plan takes most inputs where they lie, but not one that every rank needs for the test of a block. */
static bool bind_input(const running *r, int i, const hbltile_spread *input)
{
    ranks_runner *runner = &r->plan->runner;
    const program_input *wanted = &r->plan->runs->inputs[i];
    const division *home = runner_layout(runner, runner->mapping.program->inputs[i].value);
    if (!input || !division_equal(&input->layout, home)) {
        const array whole = held_as(wanted->value, !r->program->tests_symmetry);
        const hbltile_spread *placed = spread_new(r->job, &whole, home);
        if (!placed)
            return false;
        if (input)
            part_move(&input->part, home, placed->part.data);
        else
            buffer_fill(part_array(r->job->arena, &placed->part), placed->part.data, wanted->initial,
                        runner->post->threads);
        input = placed;
    }

    runner->inputs[i] = input->part.data;
    return !r->program->tests_symmetry || runner_test_symmetry(runner, i, r->job->diag);
}

static hbltile_spread **run_plan(const running *r, const hbltile_spread *const *inputs)
{
    ranks_runner *runner = &r->plan->runner;
    const program *p = r->plan->runs;
    for (int i = 0; i < p->input_count; i++)
        if (!bind_input(r, i, inputs[i]))
            return NULL;

    hbltile_spread **outputs = ARENA_NEW(r->job->arena, hbltile_spread *, p->output_count + 1);
    for (int o = 0; o < p->output_count; o++) {
        array whole = held_as(p->outputs[o], true);
        whole.name = hbltile_program_output(r->plan->parsed, o)->name;
        outputs[o] = spread_new(r->job, &whole, runner_layout(runner, runner->mapping.program->outputs[o]));
        if (!outputs[o])
            return NULL;
        runner->outputs[o] = outputs[o]->part.data;
    }

    const bool ran = executor_run(runner->executor, (const void *const *)runner->inputs, runner->outputs, r->job->diag);
    if (!comm_agree(r->job->comm, ran, r->job->diag))
        return NULL;
    for (int o = 0; o < p->output_count; o++)
        if (!(outputs[o] = storage_settle_output(r->job, outputs[o])))
            return NULL;
    return outputs;
}

hbltile_spread **plans_run(spread_job *job, const hbltile_spread_program *p, int count, const char *const *names,
                           const hbltile_spread *const *inputs)
{
    running r = {job, p, count, names, inputs, NULL};
    if (!spread_check_operands(job, count, inputs))
        return NULL;
    const char *account = arena_format(job->arena, "%.*s%s", (int)p->length, p->source, describe_inputs(&r));
    if (!spread_begin(job, "%s", account))
        return NULL;

    const hbltile_options *o = options_or_defaults(p->options);
    r.plan = find_plan(job, arena_format(job->arena, "%" PRId64 " %d %d %" PRId64 " %d %s", p->number,
                                         p->tests_symmetry, options_has(o, "dtype") ? (int)o->type : -1,
                                         o->settings.memory_bytes, o->settings.threads, account));
    const hbltile_spread **converted = r.plan->ready ? convert_inputs(&r) : make_plan(&r);
    return converted ? run_plan(&r, converted) : NULL;
}

const char *plans_operand_name(arena *a, int number)
{
    return number < LETTERS ? arena_format(a, "%c", 'a' + number) : arena_format(a, "a%d", number);
}

hbltile_spread *plans_run_formula(spread_job *job, hbltile_spread_program p, int count,
                                  const hbltile_spread *const *inputs)
{
    const char **names = ARENA_NEW(job->arena, const char *, count);
    for (int k = 0; k < count; k++)
        names[k] = plans_operand_name(job->arena, k);
    p.length = strlen(p.source);
    hbltile_spread **outputs = plans_run(job, &p, count, names, inputs);
    return outputs ? outputs[0] : NULL;
}

hbltile_status hbltile_spread_program_new(hbltile_spread_program **program, const char *source, size_t length,
                                          const hbltile_options *options, hbltile_diag *diag)
{
    static atomic_llong made;
    *program = NULL;
    const hbltile_status status = hbltile_program_check_syntax(source, length, diag);
    hbltile_spread_program *p = status ? NULL : malloc(sizeof *p + length);
    if (!p)
        return status ? status : api_no_memory(diag);
    *p = (hbltile_spread_program){memcpy(p + 1, source, length), length, options, ++made, false};
    *program = p;
    return HBLTILE_OK;
}

void hbltile_spread_program_free(hbltile_spread_program *program)
{
    free(program);
}

typedef struct {
    running run;
    hbltile_spread ***outputs;
} program_call;

static bool run_program(spread_job *job, void *context)
{
    const program_call *c = context;
    hbltile_spread **made = plans_run(job, c->run.program, c->run.count, c->run.names, c->run.given);
    if (!made)
        return false;

    size_t count = 0;
    while (made[count])
        count++;
    hbltile_spread **list = *c->outputs = calloc(count + 1, sizeof(hbltile_spread *));
    if (!list)
        arena_exhausted();
    for (size_t o = 0; o < count; o++)
        spread_hand_over(job, made[o], &list[o]);
    return true;
}

hbltile_status hbltile_spread_program_run(hbltile_spread ***outputs, const hbltile_spread_program *program,
                                          hbltile_comm *comm, int count, const char *const *names,
                                          const hbltile_spread *const *inputs, hbltile_diag *diag)
{
    *outputs = NULL;
    program_call c = {{.program = program, .count = count, .names = names, .given = inputs}, outputs};
    return spread_call(comm, run_program, &c, diag);
}
