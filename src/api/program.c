#include "api/program.h"

#include "api/c_program.h"
#include "api/call.h"
#include "api/options.h"
#include "api/sparse.h"
#include "base/integer.h"
#include "exec/buffer.h"
#include "loopnest/table.h"
#include "loopnest/timeline.h"
#include "opt/claims.h"
#include "opt/stages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    hbltile_program *program;
    const char *source;
    size_t length;
    const hbltile_options *options;
} parsing;

described_array array_described(const array *a)
{
    return (described_array){
        {.name = a->name,
         .dtype = dtype_name(array_given_type(a)),
         .rank = a->rank - a->has_pairs,
         .shape = a->shape,
         .bytes = buffer_bytes(a),
         .sparse = a->sparse_axes != 0,
         .entries =
             a->sparse_axes ? (int64_t)fmin(a->entries * (double)sparse_width(a) / (1 + a->has_pairs), 0x1p62) : 0,
         .index_base = 1},
        a,
        0};
}

const array *array_behind(const hbltile_array *description)
{
    return ((const described_array *)description)->array;
}

bool array_check_runnable(const array *a, hbltile_diag *diag)
{
    return dtype_is_plain(a->type) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "'%s' is %s, but sparse arrays and decompositions take only f32 and f64", a->name,
                     dtype_name(a->type));
}

/* The arrays that have more than one value. */
static table assigned_arrays(arena *a, const program *p)
{
    table seen = {.arena = a}, assigned = {.arena = a};
    for (int v = 0; v < p->value_count; v++) {
        const array *of = p->values[v]->array;
        void **earlier = table_slot(&seen, &of, sizeof of);
        if (*earlier)
            *table_slot(&assigned, &of, sizeof of) = p->values[v];
        *earlier = p->values[v];
    }
    return assigned;
}

static void describe_arrays(arena *scratch, hbltile_program *p, int index_base)
{
    const program *written = p->forms.written;
    const table assigned = assigned_arrays(scratch, written);
    p->inputs = ARENA_NEW(&p->arena, described_array, written->input_count);
    for (int i = 0; i < written->input_count; i++) {
        const array *of = written->inputs[i].value->array;
        p->inputs[i] = array_described(p->forms.expanded->inputs[i].value->array);
        p->inputs[i].orthonormal_axes = claims_orthonormal_axes(written, written->inputs[i].value);
        p->inputs[i].public.optional = written->inputs[i].optional;
        p->inputs[i].public.assigned = table_find(&assigned, &of, sizeof of) != NULL;
    }
    p->outputs = ARENA_NEW(&p->arena, described_array, written->output_count);
    for (int o = 0; o < written->output_count; o++) {
        p->outputs[o] = array_described(p->forms.expanded->outputs[o]->array);
        p->outputs[o].public.index_base = index_base;
    }
}

/* A copy in the program's arena, since the parser may keep what it is given. */
static bindings bindings_of(arena *a, const hbltile_options *o)
{
    size_binding *sizes = ARENA_COPY(a, o->sizes, o->size_count);
    for (int s = 0; s < o->size_count; s++)
        sizes[s].name = arena_format(a, "%s", sizes[s].name);
    shape_binding *shapes = ARENA_COPY(a, o->shapes, o->shape_count);
    for (int s = 0; s < o->shape_count; s++) {
        shapes[s].name = arena_format(a, "%s", shapes[s].name);
        shapes[s].shape = ARENA_COPY(a, shapes[s].shape, shapes[s].rank);
    }
    return (bindings){.size_count = o->size_count,
                      .sizes = sizes,
                      .shape_count = o->shape_count,
                      .shapes = shapes,
                      .wanted_count = o->kept_count,
                      .wanted = o->kept,
                      .only_wanted = o->only_kept && o->kept_count,
                      .default_type = o->type,
                      .default_extent = o->any_extents ? 1 : 0};
}

static bool has_for(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    for (int time = 0; time < t.count; time++)
        if (t.events[time].kind == EVENT_ENTER && t.events[time].statement.repetition->index)
            return true;
    return false;
}

static bool find_early_inputs(const program *p, const hbltile_options *o, bool *early, hbltile_diag *diag)
{
    for (int i = 0; i < p->input_count; i++)
        early[i] = true;
    for (int k = 0; k < o->later_count; k++) {
        int i = 0;
        while (i < p->input_count && strcmp(p->inputs[i].value->array->name, o->later[k]) != 0)
            i++;
        if (i == p->input_count)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is to come later, but is not an input",
                             o->later[k]);
        early[i] = false;
    }
    return true;
}

/* The program is cut after its algebra, which decides what intermediates there are. */
static bool take_stage(arena *scratch, hbltile_program *p, const hbltile_options *o, hbltile_diag *diag)
{
    bool *early = ARENA_NEW(scratch, bool, p->forms.written->input_count);
    if (!find_early_inputs(p->forms.written, o, early, diag))
        return false;
    const program *ordered = forms_after(&p->arena, &p->forms, &o->settings, TARGET_MACHINE, PASS_ALGEBRA);
    const stages split = stages_split(&p->arena, ordered, early, STAGES_SAVE);
    const program *own = o->stage == 1 ? split.first : split.second;
    p->forms.written = p->forms.expanded = p->forms.analysed = p->forms.bounded = own;
    p->forms.is_ordered = true;
    describe_arrays(scratch, p, !o->index_base.from_zero);

    described_array *end = o->stage == 1 ? p->outputs + own->output_count : p->inputs + own->input_count;
    for (int k = 0; k < split.handed_count; k++)
        end[k - split.handed_count].public.name = arena_format(&p->arena, "saved.%d", k);
    return true;
}

static bool parse(arena *scratch, void *context, hbltile_diag *diag)
{
    const parsing *job = context;
    hbltile_program *p = job->program;
    bindings given = bindings_of(&p->arena, job->options);
    p->forms.default_type = given.default_type;
    const bool is_c = job->options->c.path;
    if (is_c && !c_program_read(p, job->source, job->length, job->options, &given, diag))
        return false;
    if (!is_c)
        p->forms.written = loopnest_parse(&p->arena, job->source, job->length, &given, diag);
    if (!p->forms.written)
        return false;

    p->forms.expanded =
        pipeline_run(&p->arena, p->forms.written, 0, PASS_LAST_ON_READING, &(pipeline_options){0}, diag);
    if (!p->forms.expanded)
        return false;
    if (job->options->stage && !is_c)
        return take_stage(scratch, p, job->options, diag);
    describe_arrays(scratch, p, !job->options->index_base.from_zero);

    given.narrow_temporaries = true;
    p->forms.bounded = !is_c && p->forms.written->differs_in_analysis
                           ? loopnest_parse(&p->arena, job->source, job->length, &given, diag)
                           : p->forms.written;
    if (!p->forms.bounded)
        return false;

    given.for_analysis = true;
    p->forms.analysed = p->forms.written;
    if (!is_c && (p->forms.written->differs_in_analysis || has_for(scratch, p->forms.written) ||
                  memmem(job->source, job->length, "!=", 2)))
        p->forms.analysed = loopnest_parse(&p->arena, job->source, job->length, &given, diag);
    return p->forms.analysed;
}

hbltile_status hbltile_program_parse(hbltile_program **program, const char *source, size_t length,
                                     const hbltile_options *options, hbltile_diag *diag)
{
    *program = NULL;
    parsing job = {calloc(1, sizeof *job.program), source, length, options_or_defaults(options)};
    if (!job.program)
        return api_no_memory(diag);
    hbltile_status status = api_call(parse, &job, diag);
    if (status == HBLTILE_OK)
        *program = job.program;
    else
        hbltile_program_free(job.program);
    return status;
}

static bool check_syntax(arena *scratch, void *context, hbltile_diag *diag)
{
    const parsing *job = context;
    return loopnest_check_syntax(scratch, job->source, job->length, diag);
}

hbltile_status hbltile_program_check_syntax(const char *source, size_t length, hbltile_diag *diag)
{
    return api_call(check_syntax, &(parsing){.source = source, .length = length}, diag);
}

const hbltile_array *hbltile_program_input(const hbltile_program *program, int number)
{
    return number >= 0 && number < program->forms.written->input_count ? &program->inputs[number].public : NULL;
}

const hbltile_array *hbltile_program_output(const hbltile_program *program, int number)
{
    return number >= 0 && number < program->forms.written->output_count ? &program->outputs[number].public : NULL;
}

const hbltile_diag *hbltile_program_warning(const hbltile_program *program, int number)
{
    return number >= 0 && number < program->forms.expanded->warning_count ? &program->forms.expanded->warnings[number]
                                                                          : NULL;
}

static hbltile_blocks blocks_in(const block *b)
{
    hbltile_blocks found = HBLTILE_NO_BLOCKS;
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind != STATEMENT_REPETITION)
            continue;
        if (s->repetition->until || s->repetition->fixpoint || blocks_in(&s->repetition->body) == HBLTILE_OPEN_BLOCKS)
            return HBLTILE_OPEN_BLOCKS;
        found = HBLTILE_COUNTED_BLOCKS;
    }
    return found;
}

hbltile_blocks hbltile_program_blocks(const hbltile_program *program)
{
    return blocks_in(&program->forms.written->body);
}

bool program_check_buffers(const hbltile_program *p, const void *const *inputs, void *const *outputs,
                           hbltile_diag *diag)
{
    for (int i = 0; i < p->forms.written->input_count; i++) {
        const hbltile_array *input = &p->inputs[i].public;
        if (input->sparse && (inputs[i] || !input->optional) &&
            !sparse_handle_check(inputs[i], array_behind(input), diag))
            return false;
        if (!inputs[i] && !input->optional && input->bytes > 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the input '%s' has no data", input->name);
    }
    for (int o = 0; o < p->forms.written->output_count; o++) {
        const hbltile_array *output = &p->outputs[o].public;
        if (output->sparse && !sparse_handle_check(outputs[o], array_behind(output), diag))
            return false;
        if (!outputs[o] && output->bytes > 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the output '%s' has no buffer", output->name);
    }
    return true;
}

void hbltile_program_free(hbltile_program *program)
{
    if (program)
        arena_free(&program->arena);
    free(program);
}
