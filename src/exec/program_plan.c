/* Backwards, find the statements that the outputs need and how each runs. Then give values their buffers: a result
 * takes over its base's when nothing else needs the base. Last, write the steps and lay out the temporaries. */
#include "exec/program_plan.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/fusion.h"
#include "exec/nest_match.h"
#include "exec/plain_order.h"
#include "exec/reference.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The reference runs this many points in tens of microseconds, and a compiler takes tenths of a second. */
enum { MOST_UNCOMPILED_POINTS = 1 << 14 };

typedef struct {
    bool needed;
    step_kind kind;
    nest_plan plan; /* its start holds for every kind */
    schedule order;
    const value *base; /* NULL if it does not show through */
    bool in_place;
} method;

/* Uses are statements, with their count for an output, or -1 if there is none. */
typedef struct {
    int last_use, last_read; /* being a base is a use, but not a read */
    int made_by;             /* -1 for an input */
    int buffer;              /* -1 until it has one */
} usage;

typedef struct {
    const nest *nest;
    nest_plan plan;
} tuning;

typedef struct {
    arena *arena;
    const program *program;
    const machine *machine;
    plan_options options;
    program_plan *plan;
    method *methods;
    usage *values;
    fusion fusion; /* unused if the statements have schedules of their own */
    int tuning_count;
    tuning *tunings;
} planner;

int program_updated_input(const program *p, int output)
{
    for (int i = 0; i < p->input_count; i++)
        if (p->inputs[i].value->array == p->outputs[output]->array)
            return i;
    return -1;
}

static bool check_array(const array *of, position at, hbltile_diag *diag)
{
    if (of->type != DTYPE_F32 && of->type != DTYPE_F64)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at,
                         "'%s' is %s, which is for analysis only; kernels take f32 and f64", of->name,
                         dtype_name(of->type));
    int64_t bytes = dtype_bytes(of->type);
    for (int axis = 0; axis < of->rank; axis++) /* an empty array has strides too */
        bytes = saturating_mul(bytes, max64(of->shape[axis], 1));
    return bytes <= NEST_MAX_MAGNITUDE ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, at, "'%s' is too large for any machine's memory", of->name);
}

static bool check_nest(const nest *n, const schedule *own, hbltile_diag *diag)
{
    for (int r = 0; r < n->reference_count; r++)
        if (!check_array(n->references[r].value->array, n->at, diag))
            return false;
    if (nest_box_points(n) == INT64_MAX)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at, "'%s' has too many iterations to run", n->name);
    for (int d = 0; own && d < own->loop_count; d++) {
        int l = plain_loop_index(&own->loops[d]);
        if (l < 0 || l >= n->loop_count || own->loops[d].step < 1)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at,
                             "the schedule of '%s' cannot be run: each loop must step along one index", n->name);
    }
    return true;
}

/* Networks repeat their layers, and planning is most of the time that a cached program takes to start. */
static bool tune(planner *p, const nest *n, nest_plan *plan)
{
    for (int t = 0; t < p->tuning_count; t++)
        if (nests_alike(n, p->tunings[t].nest)) {
            *plan = p->tunings[t].plan;
            return true;
        }
    if (!nest_plan_make(p->arena, n, p->machine, p->plan->threads, plan))
        return false;
    for (int k = 0; k < plan->kernel_count && p->options.revise; k++)
        p->options.revise(plan->kernels[k]);
    *ARENA_PUSH(p->arena, p->tunings, p->tuning_count) = (tuning){n, *plan};
    return true;
}

static method choose_method(planner *p, const nest *n, const schedule *own)
{
    int64_t points = nest_box_points(n);
    /* The reference copies all of an f32 result to doubles, even to write one edge of it. */
    bool small = max64(points, reference_workspace_bytes(n) / (int64_t)sizeof(double)) <= MOST_UNCOMPILED_POINTS;
    bool compiles = p->options.compile == COMPILE_ALWAYS || (p->options.compile == COMPILE_AUTO && (own || !small));
    method m = {.needed = true, .kind = STEP_TUNED, .base = n->base};
    bool idle = points == 0 || array_elements(n->references[0].value->array) == 0;
    if (idle || !compiles || own || !tune(p, n, &m.plan)) {
        m.kind = compiles ? STEP_PLAIN : STEP_REFERENCE;
        m.plan = (nest_plan){.start = n->accumulates ? START_BASE : START_CLEARED, .kernel_count = !idle};
        m.order = own && compiles ? *own : plain_order(p->arena, n);
    }
    if (m.plan.start == START_ANYTHING || (m.plan.start == START_CLEARED && plain_names_all(n)))
        m.base = NULL;
    return m;
}

/* Only a tuned kernel can finish a sum. */
static bool fuse_consumer(planner *p, int s)
{
    nest *fused = p->fusion.arena && p->options.compile != COMPILE_NEVER ? fusion_of_consumer(&p->fusion, s) : NULL;
    p->methods[s] = (method){.needed = true, .kind = STEP_TUNED};
    if (!fused || !tune(p, fused, &p->methods[s].plan))
        return false;
    p->fusion.program.body.statements[s].nest = fused;
    return true;
}

static void note_use(planner *p, const value *v, int statement, bool reads)
{
    usage *u = &p->values[v->id];
    u->last_use = (int)max64(u->last_use, statement);
    u->last_read = (int)max64(u->last_read, reads ? statement : -1);
}

static void choose_methods(planner *p)
{
    const program *source = p->program;
    for (int o = 0; o < source->output_count; o++)
        note_use(p, source->outputs[o], source->body.count, true);
    for (int s = source->body.count - 1; s >= 0; s--) {

        const nest *n = source->body.statements[s].nest;
        const schedule *own = p->options.schedules ? p->options.schedules[s] : NULL;
        usage *result = &p->values[n->references[0].value->id];
        result->made_by = s;

        if (result->last_use < 0)
            continue;
        if (fuse_consumer(p, s))
            n = source->body.statements[s].nest;
        else
            p->methods[s] = choose_method(p, n, own);
        for (int r = 1; r < n->reference_count; r++)
            if (n->references[r].value != n->references[0].value)
                note_use(p, n->references[r].value, s, true);
        if (p->methods[s].base)
            note_use(p, n->base, s, false);
    }
}

static int add_buffer(planner *p, buffer_kind kind, const array *of, int place)
{
    *ARENA_PUSH(p->arena, p->plan->buffers, p->plan->buffer_count) = (plan_buffer){kind, of, place, 0};
    return p->plan->buffer_count - 1;
}

static plan_step *add_step(planner *p, step_kind kind, int statement, int buffer_count, int target)
{
    plan_step *step = ARENA_PUSH(p->arena, p->plan->steps, p->plan->step_count);
    *step = (plan_step){.kind = kind, .statement = statement, .buffer_count = buffer_count};
    step->buffers = ARENA_NEW(p->arena, int, buffer_count);
    step->buffers[0] = target;
    return step;
}

static void add_copy(planner *p, int statement, int to, int from)
{
    const plan_buffer *source = &p->plan->buffers[from];
    if (to == from || array_elements(source->array) == 0)
        return;
    plan_step *step = add_step(p, STEP_COPY, statement, 2, to);
    step->buffers[1] = from;
    step->number = source->kind == BUFFER_INPUT ? p->program->inputs[source->place].initial : 0;
}

/* Output o has buffer o. Each result hands its buffer back to a base that it may overwrite. */
static void place_results(planner *p)
{
    const program *source = p->program;
    for (int o = 0; o < source->output_count; o++) {
        usage *u = &p->values[source->outputs[o]->id];
        add_buffer(p, BUFFER_OUTPUT, source->outputs[o]->array, o);
        if (u->made_by >= 0 && u->buffer < 0)
            u->buffer = o;
    }
    for (int s = source->body.count - 1; s >= 0; s--) {
        method *m = &p->methods[s];
        const value *result = source->body.statements[s].nest->references[0].value;
        usage *made = &p->values[result->id], *base = m->base ? &p->values[m->base->id] : NULL;
        if (m->needed && made->buffer < 0)
            made->buffer = add_buffer(p, BUFFER_TEMPORARY, result->array, -1);
        m->in_place = base && base->made_by >= 0 && base->last_use == s && base->last_read < s;
        if (m->in_place)
            base->buffer = made->buffer;
    }
}

/* The input arrives in the output's buffer. Says whether it is still needed after that is first written. */
static bool outlives_its_buffer(planner *p, const value *input, int output)
{
    const usage *u = &p->values[input->id];
    if (p->program->outputs[output] == input)
        return false;
    for (int s = 0; s < p->program->body.count; s++)
        if (p->values[p->program->body.statements[s].nest->references[0].value->id].buffer == output) {
            p->methods[s].in_place = p->methods[s].base == input;
            return u->last_read >= s || u->last_use > s;
        }
    return u->last_use == p->program->body.count;
}

static void place_inputs(planner *p)
{
    const program *source = p->program;
    for (int o = 0; p->options.update_in_place && o < source->output_count; o++) {
        int i = program_updated_input(source, o);
        if (i >= 0)
            p->values[source->inputs[i].value->id].buffer = o;
    }
    for (int i = 0; i < source->input_count; i++) {
        const value *v = source->inputs[i].value;
        usage *u = &p->values[v->id];
        bool moves = u->buffer >= 0 ? outlives_its_buffer(p, v, u->buffer)
                                    : source->inputs[i].optional && u->last_read >= 0; /* only a copy takes NULL */
        if (u->buffer < 0)
            u->buffer = add_buffer(p, BUFFER_INPUT, v->array, i);
        if (moves) {
            int arrived = u->buffer;
            u->buffer = add_buffer(p, BUFFER_TEMPORARY, v->array, -1);
            add_copy(p, -1, u->buffer, arrived);
        }
    }
}

static void add_statement_steps(planner *p, int s)
{
    const nest *n = p->program->body.statements[s].nest;
    const method *m = &p->methods[s];
    int target = p->values[n->references[0].value->id].buffer;
    if (!m->needed || array_elements(n->references[0].value->array) == 0)
        return;
    if (!m->base && m->plan.start != START_ANYTHING)
        add_step(p, STEP_FILL, s, 1, target)->number = reduction_identity(n->reduce);
    if (m->base && !m->in_place)
        add_copy(p, s, target, p->values[m->base->id].buffer);
    if (m->base && m->plan.start == START_CLEARED && nest_box_points(plain_clearing_nest(p->arena, n)) > 0)
        add_step(p, STEP_CLEAR, s, 1, target)->nest = n;
    for (int k = 0; k < m->plan.kernel_count; k++) {
        plan_step *step = add_step(p, m->kind, s, n->reference_count, target);
        for (int r = 1; r < n->reference_count; r++)
            step->buffers[r] = p->values[n->references[r].value->id].buffer;
        step->kernel = m->kind == STEP_TUNED ? m->plan.kernels[k] : NULL;
        step->nest = step->kernel ? nest_piece_of(p->arena, kernel_plan_nest(p->arena, step->kernel), n) : n;
        step->order = m->order;
    }
}

/* A temporary that is in use, in a list by increasing offset. */
typedef struct extent {
    int64_t begin, end;
    int last_step;
    struct extent *next;
} extent;

/* Links the newcomer, whose `end` is its size, into the first gap that holds it at this step. */
static void take_first_gap(extent **link, extent *newcomer, int step)
{
    int64_t free_from = 0;
    while (*link && ((*link)->last_step < step || (*link)->begin - free_from < newcomer->end))
        if ((*link)->last_step < step) {
            *link = (*link)->next;
        } else {
            free_from = (*link)->end;
            link = &(*link)->next;
        }
    *newcomer = (extent){free_from, saturating_add(free_from, newcomer->end), newcomer->last_step, *link};
    *link = newcomer;
}

static void lay_out_temporaries(arena *a, program_plan *plan)
{
    extent *extents = ARENA_NEW(a, extent, plan->buffer_count), *in_use = NULL;
    for (int s = 0; s < plan->step_count; s++)
        for (int b = 0; b < plan->steps[s].buffer_count; b++)
            extents[plan->steps[s].buffers[b]].last_step = s;
    for (int s = 0; s < plan->step_count; s++) {
        plan_buffer *written = &plan->buffers[plan->steps[s].buffers[0]];
        extent *e = &extents[plan->steps[s].buffers[0]];
        if (written->kind != BUFFER_TEMPORARY || e->end)
            continue;
        e->end = round_up(buffer_bytes(written->array), BUFFER_ALIGNMENT);
        take_first_gap(&in_use, e, s);
        written->offset = e->begin;
        plan->temporary_bytes = max64(plan->temporary_bytes, e->end);
    }
}

int plan_default_threads(const machine *m)
{
    const char *given = getenv("OMP_NUM_THREADS");
    long threads = given ? strtol(given, NULL, 10) : 0;
    return (int)min64(threads > 0 ? threads : m->cores, PLAN_MAX_THREADS);
}

static bool settle_options(planner *p, hbltile_diag *diag)
{
    if (p->options.threads < 0 || p->options.threads > PLAN_MAX_THREADS)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the number of threads must be from 1 to %d",
                         PLAN_MAX_THREADS);
    p->plan->threads = p->options.threads ? p->options.threads : plan_default_threads(p->machine);
    const char *policy = getenv("HBLTILE_COMPILE");
    if (p->options.compile != COMPILE_AUTO || !policy || !*policy || strcmp(policy, "auto") == 0)
        return true;
    p->options.compile = COMPILE_ALWAYS;
    return strcmp(policy, "always") == 0 ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "HBLTILE_COMPILE is '%.100s', but must be auto or always", policy);
}

bool program_plan_make(arena *a, const program *p, const machine *m, const plan_options *options, program_plan *plan,
                       hbltile_diag *diag)
{
    *plan = (program_plan){.program = p};
    planner state = {.arena = a,
                     .program = p,
                     .machine = m,
                     .options = options ? *options : (plan_options){0},
                     .plan = plan,
                     .methods = ARENA_NEW(a, method, p->body.count),
                     .values = ARENA_NEW(a, usage, p->value_count)};
    for (int v = 0; v < p->value_count; v++)
        state.values[v] = (usage){-1, -1, -1, -1};
    if (!settle_options(&state, diag))
        return false;
    for (int s = 0; s < p->body.count; s++) {
        assert(p->body.statements[s].kind == STATEMENT_NEST);
        if (!check_nest(p->body.statements[s].nest, state.options.schedules ? state.options.schedules[s] : NULL, diag))
            return false;
    }
    for (int v = 0; v < p->value_count; v++)
        if (!check_array(p->values[v]->array, NOWHERE, diag))
            return false;
    if (!state.options.schedules) {
        state.fusion = fusion_of_producers(a, p);
        state.program = &state.fusion.program;
    }
    choose_methods(&state);
    place_results(&state);
    place_inputs(&state);
    for (int s = 0; s < p->body.count; s++)
        add_statement_steps(&state, s);
    for (int o = 0; o < p->output_count; o++)
        add_copy(&state, -1, o, state.values[p->outputs[o]->id].buffer);
    lay_out_temporaries(a, plan);
    return true;
}
