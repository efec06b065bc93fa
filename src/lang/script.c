#include "lang/script.h"

#include "base/integer.h"
#include "lang/lexer.h"
#include "lang/print.h"
#include "loopnest/draft.h"
#include "loopnest/number.h"
#include "loopnest/support.h"
#include "loopnest/symmetry.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Of a name that gets a number, so that the lexer still takes it. */
enum { LONGEST_STEM = LEXER_MAX_WORD - 21 };

static void *find(const table *t, const char *name)
{
    return table_find(t, name, strlen(name));
}

/* A scalar named like an index could be read as either. */
static bool needs_new_name(const script *s, const array *of)
{
    return strlen(of->name) > LEXER_MAX_WORD || find(&s->names, of->name) || (!of->rank && find(&s->sizes, of->name));
}

holder *script_new_holder(script *s, const array *like)
{
    holder *h = ARENA_NEW(s->arena, holder, 1);
    h->array = *like;
    h->view.array = &h->array;
    for (size_t k = s->names.count; needs_new_name(s, &h->array); k++)
        h->array.name = arena_format(s->arena, "%.*s_%zu", LONGEST_STEM, like->name, k);
    *table_slot(&s->names, h->array.name, strlen(h->array.name)) = h;
    return h;
}

const array *script_array_of(script *s, const value *v)
{
    if (v->symmetric || !v->array->symmetry)
        return v->array;
    void **slot = table_slot(&s->twins, &v->array, sizeof v->array);
    if (!*slot) {
        array *twin = *slot = ARENA_COPY(s->arena, v->array, 1);
        twin->name = arena_format(s->arena, "%s_terms", twin->name);
        twin->symmetry = NULL;
    }
    return *slot;
}

holder *script_own_holder(script *s, const array *of)
{
    void **slot = table_slot(&s->own, &of, sizeof of);
    if (!*slot)
        *slot = script_new_holder(s, of);
    return *slot;
}

/* In the text, a fixpoint itself keeps the old contents that it compares with. */
static void forget_comparisons(script *s, int enter)
{
    const event *events = s->timeline.events;
    const repetition *r = events[enter].statement.repetition;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        if (!c->settles)
            continue;

        const value_use *u = def_use_find(&s->uses, c->inside);
        int last = enter + 1;
        for (int k = 0; k < u->reader_count && u->readers[k] < events[enter].leave; k++)
            last = (int)max64(last, timeline_reach(&s->timeline, c->inside, u->readers[k]));
        for (int k = 0; k < r->carried_count; k++)
            if (r->carried[k].next == c->inside)
                last = events[enter].leave;
        s->last_uses[c->inside->id] = last;
    }
}

script script_start(arena *a, const program *p)
{
    script s = {.arena = a, .text.arena = a, .program = p, .own.arena = a, .names.arena = a, .sizes.arena = a};
    s.twins.arena = a;
    s.timeline = timeline_of(a, p);
    s.uses = def_use_of_program(a, p, &s.timeline);
    s.last_uses = timeline_last_uses(a, &s.timeline, p);
    for (int time = 0; time < s.timeline.count; time++)
        if (s.timeline.events[time].kind == EVENT_ENTER)
            forget_comparisons(&s, time);
    s.holders = ARENA_NEW(a, holder *, p->value_count);
    s.homes = ARENA_NEW(a, holder *, p->value_count);
    for (int v = 0; v < p->value_count; v++)
        s.typed |= p->values[v]->array->type != DTYPE_F64;
    for (int v = 0; v < p->value_count; v++)
        s.sparse |= p->values[v]->array->sparse_axes != 0;
    for (int i = 0; i < p->input_count; i++) /* these have the first claim on their names */
        script_own_holder(&s, p->inputs[i].value->array);
    for (int o = 0; o < p->output_count; o++)
        script_own_holder(&s, p->outputs[o]->array);
    return s;
}

void script_declare(script *s, holder *h, bool implied)
{
    const array *of = &h->array;
    const bool has_storage = s->sparse && (of->keeps_storage || (of->rank && of->sparse_axes == array_all_axes(of)));
    bool needed = !h->declared && (!implied || of->padded || of->symmetry || has_storage || s->typed);
    h->declared = true;
    if (!needed)
        return;
    text line = {.arena = s->arena};
    text_add(&line, "array %s", of->name);
    for (int axis = 0; axis < of->rank; axis++)
        text_add(&line, "%s%" PRId64 "%s", axis ? "," : "[", of->shape[axis], axis == of->rank - 1 ? "]" : "");
    if (s->typed)
        text_add(&line, " %s", dtype_name(of->type));
    if (of->sparse_axes)
        text_add(&line, " sparse(%.0f)", fmin(of->entries, (double)NEST_MAX_MAGNITUDE));
    if (of->padded)
        text_add(&line, " pad %s", number_print(s->arena, of->pad));
    if (of->symmetry)
        text_add(&line, "%s", symmetry_print(s->arena, of->symmetry));
    text_line(&s->text, "%s", text_string(&line));
}

static bool is_taken(const script *s, const loop *loops, int l)
{
    const holder *namesake = find(&s->names, loops[l].name);
    const int64_t *extent = find(&s->sizes, loops[l].name);
    bool taken =
        strlen(loops[l].name) > LEXER_MAX_WORD || (namesake && namesake->array.rank == 0) || (extent && *extent < 0);
    for (int earlier = 0; earlier < l; earlier++)
        taken |= strcmp(loops[earlier].name, loops[l].name) == 0;
    return taken;
}

static void set_size(script *s, const char *name, int64_t extent)
{
    *table_slot(&s->sizes, name, strlen(name)) = ARENA_COPY(s->arena, &extent, 1);
}

static bool has_size(const script *s, const loop *l)
{
    const int64_t *extent = find(&s->sizes, l->name);
    return extent && *extent == l->extent;
}

void script_size_loops(script *s, loop *loops, int count)
{
    for (int l = 0; l < count; l++) {
        const char *stem = loops[l].name;
        for (int k = 2; is_taken(s, loops, l); k++)
            loops[l].name = arena_format(s->arena, "%.*s_%d", LONGEST_STEM, stem, k);
    }
    text line = {.arena = s->arena};
    for (int l = 0; l < count; l++) {
        if (has_size(s, &loops[l]))
            continue;
        for (int same = l; same < count; same++)
            if (loops[same].extent == loops[l].extent && !has_size(s, &loops[same])) {
                text_add(&line, "%s%s", same > l ? ", " : line.length ? "; size " : "size ", loops[same].name);
                set_size(s, loops[same].name, loops[l].extent);
            }
        text_add(&line, " = %" PRId64, loops[l].extent);
    }
    if (line.length)
        text_line(&s->text, "%s", text_string(&line));
}

void script_fix_index(script *s, const char *name, bool fixed)
{
    set_size(s, name, fixed ? -1 : INT64_MAX);
}

static void write_whole(script *s, holder *to, const char *assignment, const holder *from, double number)
{
    nest *whole = draft_over_array(s->arena, &to->view);
    affine *subscripts = whole->references[0].subscripts;
    const expr *body = from ? draft_read(s->arena, whole, &from->view, subscripts) : expr_number(s->arena, number);
    script_declare(s, to, true);
    script_size_loops(s, whole->loops, whole->loop_count);
    text_line(&s->text, "%s %s %s", print_reference(s->arena, &whole->references[0], whole), assignment,
              print_expr(s->arena, body, whole));
    to->written = true;
}

void script_copy(script *s, holder *to, const holder *from)
{
    write_whole(s, to, "=", from, 0);
}

void script_fill(script *s, holder *h, double number, const char *assignment)
{
    write_whole(s, h, assignment, NULL, number);
}

void script_bind(script *s, holder *h, const value *v)
{
    s->holders[v->id] = h;
    h->holds = v;
    h->written = true;
}

void script_vacate(script *s, holder *h, int needed_from)
{
    const value *v = h->holds;
    h->holds = NULL;
    if (!v || s->holders[v->id] != h || s->last_uses[v->id] < needed_from)
        return;
    holder *refuge = script_new_holder(s, &h->array);
    script_copy(s, refuge, h);
    script_bind(s, refuge, v);
}
