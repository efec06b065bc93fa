#include "cfront/translate/echo.h"

#include "lang/print.h"
#include "loopnest/timeline.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

echo *c_echo_start(const scop *s)
{
    arena *a = s->arena;
    const int count = s->function->symbol_count;
    echo *e = ARENA_NEW(a, echo, 1);
    *e = (echo){.scop = s,
                .table = {.scop = s, .for_running = true, .sequential = ARENA_NEW(a, loop_set, s->access_count)},
                .body.arena = a,
                .is_written = ARENA_NEW(a, bool, count),
                .needs_old_value = ARENA_NEW(a, bool, count)};
    return e;
}

static void add_line(echo *e, position at, const char *line)
{
    text_line(&e->body, "%s", line);
    *ARENA_PUSH(e->scop->arena, e->places, e->line_count) = at;
}

void c_echo_comment(echo *e, position at, const char *comment)
{
    add_line(e, at, arena_format(e->scop->arena, "# line %d %s", at.line, comment));
}

static void set_sizes(echo *e, position at, const loop *loops, int count)
{
    text line = {.arena = e->scop->arena};
    for (const loop *own = loops; own < loops + count; own++) {
        int k = 0;
        while (k < e->size_count && strcmp(e->sizes[k].name, own->name) != 0)
            k++;
        if (k < e->size_count && e->sizes[k].extent == own->extent)
            continue;
        *(k < e->size_count ? &e->sizes[k] : ARENA_PUSH(e->scop->arena, e->sizes, e->size_count)) = *own;
        text_add(&line, "%ssize %s = %" PRId64, line.length ? "; " : "", own->name, own->extent);
    }
    if (line.length)
        add_line(e, at, text_string(&line));
}

static bool replaces_all(const c_step *step)
{
    const nest *n = step->nest;
    loop_set moving = reference_loops(&n->references[0]);
    for (int c = 0; c < n->constraint_count; c++)
        moving |= affine_loops(&n->constraints[c]);
    return !n->accumulates && !(moving & step->fixed) &&
           count_footprint(n, 0).low == array_elements(n->references[0].value->array);
}

static bool has_read(const expr *x, int reference)
{
    for (int k = 0; k < expr_operand_count(x->kind); k++)
        if (has_read(x->operand[k], reference))
            return true;
    return x->kind == EXPR_READ && x->reference == reference;
}

static bool is_index_read(const echo *e, const nest *n, int reference)
{
    for (int r = 0; e->table.has_indirect && r < n->reference_count; r++) {
        const storage *of = c_storage_behind(&e->table, &n->references[r]);
        if (of->indirect && reference >= of->index_reads.low && reference <= of->index_reads.high)
            return true;
    }
    return false;
}

/* One indirect subscript may hold another, whose reference comes earlier, or is the left side. */
static const char *line_of(const echo *e, const c_step *step)
{
    arena *a = e->scop->arena;
    const nest *n = step->nest;
    const char *line = print_nest_within(a, n, step->fixed);
    for (int k = 0; e->table.has_indirect && k < n->reference_count; k++) {
        const reference *r = &n->references[k ? n->reference_count - k : 0];
        const char *text = c_storage_behind(&e->table, r)->indirect, *stand_in = print_reference(a, r, n);
        for (const char *at; text && (at = strstr(line, stand_in));)
            line = arena_format(a, "%.*s%s%s", (int)(at - line), line, text, at + strlen(stand_in));
    }
    return line;
}

/* In the language, an array whose first use is an assignment starts as zeros, and in C as what it holds. */
static void note_uses(echo *e, const c_step *step)
{
    for (int r = step->nest->reference_count - 1; r >= 0; r--) {
        if (r && !has_read(step->nest->body, r) && !is_index_read(e, step->nest, r))
            continue;
        storage *of = c_storage_behind(&e->table, &step->nest->references[r]);
        of = of->indirect ? (storage *)c_storage_of_variable(&e->table, of->variable) : of;
        const int number = of->variable->symbol->number;
        const bool is_first = !of->is_touched;
        of->is_touched = true;
        of->starts_as_zeros |= of->scratch && is_first && (r || step->nest->accumulates); /* or it would be an input */
        if (of->scratch)
            continue;
        e->needs_old_value[number] |= r == 0 && is_first && !step->nest->accumulates && !replaces_all(step);
        e->is_written[number] |= r == 0;
    }
}

static bool mentions_index(const expr *x, int l)
{
    for (int k = 0; k < expr_operand_count(x->kind); k++)
        if (mentions_index(x->operand[k], l))
            return true;
    return x->kind == EXPR_INDEX && x->index->coefficient[l];
}

static bool uses_loop(const c_step *step, const char *name)
{
    const nest *n = step->nest;
    bool uses = false;
    for (int k = 0; k < step->count; k++)
        uses = uses || uses_loop(&step->steps[k], name);
    for (int l = 0; n && l < n->loop_count; l++) {
        if (strcmp(n->loops[l].name, name) != 0)
            continue;
        uses = uses || mentions_index(n->body, l);
        for (int r = 0; r < n->reference_count; r++)
            uses = uses || reference_loops(&n->references[r]) & LOOP_BIT(l);
        for (int c = 0; c < n->constraint_count; c++)
            uses = uses || n->constraints[c].coefficient[l];
    }
    return uses;
}

static position place_of(const c_step *step)
{
    return step->nest ? step->nest->at : step->count ? place_of(&step->steps[0]) : NOWHERE;
}

static const char *nan_count_name(const echo *e)
{
    return c_fresh_name(e->scop, "nans");
}

/* `m > x ? m : x` forgets all that came before a NaN, and fmax(m, x) a start that is one. No order of a nest's does
 * that, so such results are counted, and the loops run if there are any: nans += (m[i] != m[i]) */
static void count_nans(echo *e, const c_step *step)
{
    arena *a = e->scop->arena;
    const nest *n = step->nest;
    storage *of = c_storage_behind(&e->table, &n->references[0]);
    const bool starts_as_number = of->lacks_nan && !e->body.depth;
    of->lacks_nan = n->body->kind == EXPR_NUMBER && !isnan(n->body->number) && replaces_all(step);
    if (!e->table.replaces_loops || !n->accumulates || (n->reduce != REDUCE_MAX && n->reduce != REDUCE_MIN) ||
        step->statement->nan_rule == C_KEEPS_NAN ||
        (step->statement->nan_rule == C_REPLACES_NAN_START && starts_as_number))
        return;

    const loop_set kept = reference_loops(&n->references[0]) | step->fixed;
    const value count = {.array = &(array){.name = nan_count_name(e)}};
    nest test = *n;
    test.references = (reference[]){{&count, NULL}, n->references[0]};
    test.reference_count = 2;
    test.reduce = REDUCE_SUM;
    test.body = expr_binary(a, EXPR_NOT_EQUAL, expr_read(a, 1), expr_read(a, 1));
    test.constraints = NULL;
    test.constraint_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~kept))
            *ARENA_PUSH(a, test.constraints, test.constraint_count) = n->constraints[c];
    add_line(e, n->at, print_nest_within(a, &test, step->fixed | ~kept));
    e->may_meet_nan = true;
}

static void add_step(echo *e, const c_step *step)
{
    arena *a = e->scop->arena;
    if (step->nest) {
        set_sizes(e, step->nest->at, step->nest->loops, step->nest->loop_count);
        note_uses(e, step);
        add_line(e, step->nest->at, line_of(e, step));
        count_nans(e, step);
        return;
    }
    const position at = place_of(step);
    const bool has_index = uses_loop(step, step->block.name);
    set_sizes(e, at, &step->block, 1);
    add_line(e, at,
             has_index ? arena_format(a, "for %s {", step->block.name)
                       : arena_format(a, "repeat %" PRId64 " {", step->block.extent));
    e->body.depth++;
    c_echo_add(e, step);
    e->body.depth--;
    add_line(e, at, "}");
}

void c_echo_add(echo *e, const c_step *root)
{
    for (int k = 0; k < root->count; k++)
        add_step(e, &root->steps[k]);
}

static void declare(text *out, const char *name, const array *of)
{
    text_add(out, "array %s", name);
    for (int axis = 0; axis < of->rank; axis++)
        text_add(out, "%s%" PRId64 "%s", axis ? "," : "[", of->shape[axis], axis == of->rank - 1 ? "]" : "");
    text_add(out, " %s%s\n", dtype_name(of->type), of->padded ? " pad 0" : "");
}

/* `to = from`, or with another sign, for whole arrays. NULL stands for 0. */
static void assign_whole(text *out, const char *to, const char *sign, const char *from, const array *of)
{
    text subscripts = {.arena = out->arena};
    for (int axis = 0; axis < of->rank; axis++)
        text_add(&subscripts, "%saxis%d%s", axis ? "," : "[", axis, axis == of->rank - 1 ? "]" : "");
    text_line(out, "%s%s %s %s%s", to, text_string(&subscripts), sign, from ? from : "0",
              from ? text_string(&subscripts) : "");
}

/* `first_names` has NULL, or the name of the input that a variable starts from. */
static text heading(const echo *e, const char *const *first_names)
{
    text out = {.arena = e->scop->arena};
    if (e->may_meet_nan)
        text_line(&out, "array %s f32; %s = 0", nan_count_name(e), nan_count_name(e));
    for (int k = 0; k < e->table.count; k++)
        if (e->table.items[k]->is_touched)
            declare(&out, e->table.items[k]->array.name, &e->table.items[k]->array);
    for (int k = 0; k < e->table.count; k++) {
        const storage *of = e->table.items[k];
        const int number = of->variable->symbol->number;
        const char *first = first_names && !of->scratch ? first_names[number] : NULL;
        if (of->starts_as_zeros)
            assign_whole(&out, of->array.name, "=", NULL, &of->array);
        if (first)
            declare(&out, first, &of->array);
        const bool is_kept = !of->scratch && !of->is_apart && e->needs_old_value[number];
        if (!first && is_kept)
            text_line(&out, "# %s is an input too, since the loops leave part of it as it is", of->array.name);
        if (first || is_kept)
            assign_whole(&out, of->array.name, "=", first ? first : of->array.name, &of->array);
    }
    return out;
}

static void move_to_file(const echo *e, int heading_lines, position *at)
{
    const int line = at->line - 1 - heading_lines;
    *at = line >= 0 && line < e->line_count ? e->places[line] : e->scop->items[0].written->at;
}

static bool parse(const echo *e, const text *head, const char *tail, echoed *result, hbltile_diag *diag)
{
    arena *a = e->scop->arena;
    int heading_lines = 0;
    for (const char *c = text_string(head); *c; c++)
        heading_lines += *c == '\n';
    result->text = arena_format(a, "%s%s%s", text_string(head), text_string(&e->body), tail);
    result->program = loopnest_parse(a, result->text, strlen(result->text), NULL, diag);
    if (!result->program) {
        position at = {diag->line, diag->column};
        move_to_file(e, heading_lines, &at);
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at, "as a program, %s", arena_format(a, "%s", diag->message));
    }
    const timeline t = timeline_of(a, result->program);
    for (const event *each = t.events; each < t.events + t.count; each++)
        if (each->statement.kind == STATEMENT_NEST)
            move_to_file(e, heading_lines, &each->statement.nest->at);
    return true;
}

bool c_echo_finish(echo *e, bool only_live, echoed *result, hbltile_diag *diag)
{
    const scop *s = e->scop;
    text outputs = {.arena = s->arena};
    for (int k = 0; k < s->function->symbol_count; k++)
        if (e->is_written[k] && (s->variables[k].is_live || !only_live))
            text_add(&outputs, "%s%s", outputs.length ? ", " : "output ", s->variables[k].name);
    if (e->may_meet_nan)
        text_add(&outputs, ", %s", nan_count_name(e));
    if (outputs.length)
        text_add(&outputs, "\n");
    const text head = heading(e, NULL);
    return parse(e, &head, text_string(&outputs), result, diag);
}

static const char *named_after(const echo *e, const c_variable *v, const char *suffix)
{
    return c_fresh_name(e->scop, arena_format(e->scop->arena, "%s_%s", v->name, suffix));
}

bool c_echo_finish_adjoint(echo *e, int of_count, const c_variable *const *of, int by_count,
                           const c_variable *const *by, echoed *result, hbltile_diag *diag)
{
    arena *a = e->scop->arena;
    const char **first_names = ARENA_NEW(a, const char *, e->scop->function->symbol_count);
    text tail = {.arena = a}, outputs = {.arena = a};
    for (int o = 0; o < of_count; o++) {
        array seed = c_storage_of_variable(&e->table, of[o])->array;
        seed.padded = false;
        declare(&tail, named_after(e, of[o], "seed"), &seed);
    }
    for (int b = 0; b < by_count; b++) {
        const int number = by[b]->symbol->number;
        const char *gradient = named_after(e, by[b], "grad");
        first_names[number] = e->is_written[number] ? named_after(e, by[b], "in") : NULL;
        for (int o = 0; o < of_count; o++) {
            const char *part = o ? named_after(e, by[b], arena_format(a, "grad%d", o)) : gradient;
            text_line(&tail, "%s = vjp(%s, %s, %s)", part, of[o]->name,
                      first_names[number] ? first_names[number] : by[b]->name, named_after(e, of[o], "seed"));
            if (o)
                assign_whole(&tail, gradient, "+=", part, &c_storage_of_variable(&e->table, by[b])->array);
        }
        text_add(&outputs, "%s%s", b ? ", " : "output ", gradient);
    }
    text_line(&tail, "%s", text_string(&outputs));
    const text head = heading(e, first_names);
    return parse(e, &head, text_string(&tail), result, diag);
}
