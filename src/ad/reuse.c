#include "ad/reuse.h"

#include "loopnest/history.h"
#include "loopnest/timeline.h"

#include <math.h>

/* A contraction with so many points for each element takes longer than a snapshot of its result. */
enum { COSTLY_POINTS_AN_ELEMENT = 16 };

enum { MAX_TAPED = 8 }; /* times an array's size, so that memory does not grow with the passes */

typedef struct offered_end {
    const value *end, *start; /* in the copy of the pass */
    const value *final;       /* of the forward block */
    int first;                /* the place of the copy's first statement */
} offered_end;

/* Pass after pass lie along its first axis. */
static void add_tape(expansion *x, repetition *r, const value *window, const array *source)
{
    arena *a = x->arena;
    array model = {.rank = source->rank, .type = window->array->type};
    int64_t *shape = ARENA_COPY(a, window->array->shape, model.rank);
    affine *corner = ARENA_NEW(a, affine, model.rank);
    corner[0].coefficient[0] = shape[0];
    shape[0] *= r->passes;
    model.shape = shape;
    const array *of = expansion_new_array(x, &model, arena_format(a, "%s_tape", source->name));
    const carried_value c = {
        .inside = expansion_new_value(x, of), .next = expansion_new_value(x, of), .final = expansion_new_value(x, of)};
    x->facts[c.inside->id]->is_tape = true;
    *ARENA_PUSH(a, r->carried, r->carried_count) = c;
    const call_operand arguments[] = {{.value = c.inside}, {.value = window}, {.value = r->index}};
    const call write = {.kind = CALL_WRITE_WINDOW,
                        .name = of->name,
                        .at = r->at,
                        .result_count = 1,
                        .argument_count = 3,
                        .results = ARENA_COPY(a, &(call_operand){.value = c.next}, 1),
                        .arguments = ARENA_COPY(a, arguments, 3),
                        .corner = corner};
    expansion_add_call(x, ARENA_COPY(a, &write, 1));
}

void reuse_add_tapes(expansion *x, repetition *r)
{
    for (int c = r->index && !r->reverses && r->passes > 1 ? r->carried_count - 1 : -1; c >= 0; c--) {
        const array *of = r->carried[c].final->array;
        const lasting_reads lost = history_lost_reads(x->arena, r, &r->carried[c]);
        double elements = 0;
        for (int k = 0; k < lost.count; k++)
            elements += (double)array_elements(lost.reads[k].window->array);
        const double whole = (double)array_elements(of), taped = elements * (double)r->passes;
        for (int k = 0; elements < whole && taped <= fmin(MAX_TAPED * whole, NEST_MAX_MAGNITUDE) && k < lost.count; k++)
            if (array_elements(lost.reads[k].window->array))
                add_tape(x, r, lost.reads[k].window, of);
    }
}

typedef struct {
    const expansion *expansion;
    const array *array;
    bool found;
} version_search;

static void find_variable_version(void *context, const value *v)
{
    version_search *s = context;
    s->found |= v->array == s->array && s->expansion->facts[v->id]->is_variable;
}

/* If so, a derivative of the derivative could tell where a window is read from. */
static bool has_variable_version(const expansion *x, const repetition *r, const value *final)
{
    version_search s = {x, final->array, x->facts[final->id]->is_variable};
    repetition_visit_made(r, find_variable_version, &s);
    return s.found;
}

static const lasting_read *in_copy(const pass *p, const lasting_read *original)
{
    arena *a = p->expansion->arena;
    lasting_read copy = *original;
    if (original->write) {
        call *write = ARENA_COPY(a, original->write, 1);
        write->arguments = ARENA_COPY(a, write->arguments, write->argument_count);
        for (int k = 0; k < write->argument_count; k++)
            write->arguments[k].value = copier_image(&p->copier, write->arguments[k].value);
        copy.write = write;
    }
    return ARENA_COPY(a, &copy, 1);
}

void reuse_mark_windows(pass *p, const repetition *forward)
{
    expansion *x = p->expansion;
    const lasting_reads lasting = history_lasting_reads(x->arena, forward);
    for (const lasting_read *each = lasting.reads; each < lasting.reads + lasting.count; each++) {
        value_facts *facts = x->facts[copier_image(&p->copier, each->window)->id];
        if (!facts->lasts_in && !has_variable_version(x, forward, each->final))
            facts->lasts_in = in_copy(p, each);
    }
}

void reuse_read_windows(expansion *x, const block *body)
{
    for (const statement *s = body->statements; s < body->statements + body->count; s++) {
        if (s->kind == STATEMENT_REPETITION)
            reuse_read_windows(x, &s->repetition->body);
        value_facts *facts = s->kind == STATEMENT_CALL ? x->facts[s->call->results[0].value->id] : NULL;
        if (facts && facts->lasts_in) {
            history_redirect(x->arena, s->call, facts->lasts_in);
            facts->lasts_in = NULL;
        }
    }
}

void reuse_offer_ends(pass *p, const repetition *forward)
{
    expansion *x = p->expansion;
    for (const carried_value *c = forward->carried; c < forward->carried + forward->carried_count; c++) {
        const offered_end offer = {copier_image(&p->copier, c->next), copier_image(&p->copier, c->inside), c->final,
                                   p->first};
        if (offer.end != c->next && offer.end->array == c->inside->array && !offer.end->array->symmetry)
            *ARENA_PUSH(x->arena, x->offered_ends, x->offered_end_count) = offer;
    }
}

static void remove_statement(block *b, const nest *n)
{
    int kept = 0;
    for (int k = 0; k < b->count; k++)
        if (b->statements[k].kind != STATEMENT_NEST || b->statements[k].nest != n)
            b->statements[kept++] = b->statements[k];
    b->count = kept;
}

static void take_end(expansion *x, repetition *reverse, const offered_end *offer, const nest *maker)
{
    const array *model = offer->end->array;
    array *own = (array *)expansion_new_array(x, model, arena_format(x->arena, "%s_after", model->name));
    own->pad = model->pad;
    x->program->values[offer->end->id]->array = own;
    remove_statement(&reverse->body, maker);
    *ARENA_PUSH(x->arena, reverse->carried, reverse->carried_count) = (carried_value){
        .initial = offer->final, .inside = offer->end, .next = offer->start, .final = expansion_new_value(x, own)};
}

/* Whether a contraction from the place `first` on adds to the value. */
static bool is_costly(const expansion *x, const value *v, int first)
{
    while (v && x->facts[v->id]->maker >= first && x->made.statements[x->facts[v->id]->maker].kind == STATEMENT_NEST) {
        const nest *maker = x->made.statements[x->facts[v->id]->maker].nest;
        if (nest_box_points(maker) / COSTLY_POINTS_AN_ELEMENT >= array_elements(v->array))
            return true;
        v = maker->base;
    }
    return false;
}

static bool is_read_with_tanh(const expansion *x, const value *v, bool by_derivative)
{
    const value_facts *facts = x->facts[v->id];
    for (int k = 0; k < facts->reader_count; k++) {
        const statement *reader = &x->made.statements[facts->readers[k]];
        if (reader->kind == STATEMENT_NEST && reader->nest->derived == by_derivative &&
            nest_has_operation(reader->nest, EXPR_TANH))
            return true;
    }
    return false;
}

void reuse_carry_costly_sums(expansion *x, repetition *r, int first)
{
    table carried = {.arena = x->arena};
    for (int k = 0; k < r->carried_count; k++)
        *table_slot(&carried, &r->carried[k].inside->array, sizeof(const array *)) = r;

    for (int k = 0; !r->fixpoint && !r->reverses && k < r->body.count; k++) {
        const statement *s = &r->body.statements[k];
        const value *v = s->kind == STATEMENT_NEST && !s->nest->derived ? s->nest->references[0].value : NULL;
        if (!v || table_find(&carried, &v->array, sizeof v->array) || !is_costly(x, v, first) ||
            !is_read_with_tanh(x, v, false))
            continue;
        *table_slot(&carried, &v->array, sizeof v->array) = r;
        *ARENA_PUSH(x->arena, r->carried, r->carried_count) = (carried_value){
            .inside = expansion_new_value(x, v->array), .next = v, .final = expansion_new_value(x, v->array)};
    }
}

static bool is_costly_argument(const expansion *x, const timeline *live, const offered_end *offer)
{
    const int made = live->made_at[offer->end->id];
    return made >= 0 && live->events[made].kind == EVENT_STATEMENT && is_costly(x, offer->end, offer->first) &&
           is_read_with_tanh(x, offer->end, true);
}

void reuse_take_costly_ends(expansion *x)
{
    if (!x->offered_end_count)
        return;
    program pruned = *x->program;
    pruned.body = program_live_body(x->arena, x->program);
    const timeline live = timeline_of(x->arena, &pruned), all = timeline_of(x->arena, x->program);

    int left = 0;
    for (const offered_end *offer = x->offered_ends; offer < x->offered_ends + x->offered_end_count; offer++) {
        const int made = all.made_at[offer->end->id], restored = all.made_at[offer->start->id];
        if (is_costly_argument(x, &live, offer) && all.events[made].block == all.events[restored].block)
            take_end(x, all.events[restored].statement.repetition, offer, event_nest(&all.events[made]));
        else
            x->offered_ends[left++] = *offer;
    }
    x->offered_end_count = left;
}

/* Only a restored value is sure to be in the snapshots, and to have a `final` that is computed. */
void reuse_take_ends(expansion *x)
{
    if (!x->offered_end_count)
        return;
    timeline t = timeline_of(x->arena, x->program);
    for (const offered_end *offer = x->offered_ends; offer < x->offered_ends + x->offered_end_count; offer++) {
        const int made = t.made_at[offer->end->id], restored = t.made_at[offer->start->id];
        if (made < 0 || restored < 0 || t.made_at[offer->final->id] < 0 || t.events[made].kind != EVENT_STATEMENT ||
            t.events[made].block != t.events[restored].block || !event_nest(&t.events[made]))
            continue;
        take_end(x, t.events[restored].statement.repetition, offer, event_nest(&t.events[made]));
        t.made_at[offer->end->id] = -1;
    }
    x->program->body = program_live_body(x->arena, x->program);
}
