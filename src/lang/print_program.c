#include "lang/print_program.h"

#include "lang/lexer.h"
#include "lang/print.h"
#include "lang/script.h"
#include "lang/script_parts.h"
#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/number.h"
#include "loopnest/picking.h"

#include <inttypes.h>
#include <string.h>

static const char *name_of(const script *s, const value *v)
{
    return s->holders[v->id]->array.name;
}

static const char *label(const script *s, const char *name, const value *result)
{
    return strcmp(name, result->array->name) == 0 ? "" : arena_format(s->arena, "%.*s: ", LEXER_MAX_WORD, name);
}

static void claim_orthonormal(void *context, const value *v)
{
    script *s = context;
    for (int k = 0; k < s->program->orthonormal_count; k++) {
        const orthonormal_value *claim = &s->program->orthonormal[k];
        if (claim->value != v || !s->holders[v->id])
            continue;
        nest *whole = draft_over_array(s->arena, &s->holders[v->id]->view);
        text over = {.arena = s->arena};
        for (int axis = 0; axis < v->array->rank; axis++)
            if (claim->summed_axes >> axis & 1)
                text_add(&over, "%s%s", over.length ? ", " : "", whole->loops[axis].name);
        text_line(&s->text, "orthonormal %s over %s", print_reference(s->arena, &whole->references[0], whole),
                  text_string(&over));
    }
}

/* With the arrays that hold its reads now. */
static nest *with_holders(const script *s, const nest *n, const holder *target)
{
    nest *shown = nest_copy(s->arena, n);
    shown->references[0].value = &target->view;
    for (int r = 1; r < n->reference_count; r++)
        shown->references[r].value = &s->holders[n->references[r].value->id]->view;
    return shown;
}

/* Puts the base, or else the identity, where a partial write will leave it showing. */
static void lay_base(script *s, holder *target, const value *base, double identity)
{
    if (base && s->holders[base->id] == target) {
        script_vacate(s, target, s->now + 1);
        return;
    }
    script_vacate(s, target, s->now);
    if (base)
        script_copy(s, target, s->holders[base->id]);
    else if (target->written || identity != 0)
        script_fill(s, target, identity, "=");
}

/* `=` clears only sums, so another reduction that does not accumulate has its elements cleared first. */
static void clear_named_elements(script *s, const nest *n, holder *target)
{
    script_vacate(s, target, s->now);
    reference left = {&target->view, n->references[0].subscripts};
    nest *clearing = draft_finish(s->arena, draft_of_left_side(s->arena, n), left,
                                  expr_number(s->arena, reduction_identity(n->reduce)), 0, NULL);
    script_size_loops(s, clearing->loops, clearing->loop_count);
    text_line(&s->text, "%s", print_nest(s->arena, clearing));
}

static void write_nest(script *s, const nest *n)
{
    const value *result = n->references[0].value;
    /* Each statement of the text must keep its array's symmetry, so terms that need not are added up elsewhere. */
    const bool ends_terms = result->symmetric && n->base && !n->base->symmetric;
    holder *target = script_own_holder(s, script_array_of(s, ends_terms ? &(value){.array = result->array} : result));
    bool covers = reference_fills_array(&n->references[0], n) && !n->constraint_count && !n->stored_count,
         keeps = n->base && n->accumulates;
    if (covers && n->reduce == REDUCE_SUM && !keeps) {
        script_vacate(s, target, s->now + 1);
    } else {
        const value *earlier = target->holds;
        bool clears = n->base && !n->accumulates && n->reduce != REDUCE_SUM;
        lay_base(s, target, n->base, reduction_identity(n->reduce));
        if (clears) {
            target->holds = earlier;
            clear_named_elements(s, n, target);
        }
    }
    nest *shown = with_holders(s, n, target);
    shown->accumulates = keeps;
    script_declare(s, target, covers);
    script_size_loops(s, shown->loops, shown->loop_count);
    const nest *rest = script_write_parts(s, shown);
    text_line(&s->text, "%s%s", label(s, n->name, result), print_nest(s->arena, rest));
    script_bind(s, target, result);
    if (ends_terms) {
        holder *own = script_own_holder(s, result->array);
        script_vacate(s, own, s->now + 1);
        script_copy(s, own, target);
        script_bind(s, own, result);
    }
}

/* A copy between the window and its part of the array, whose subscripts have the indices of the blocks. */
static void write_window(script *s, const call *c)
{
    bool writes = c->kind == CALL_WRITE_WINDOW;
    const value *result = c->results[0].value;
    holder *target = script_own_holder(s, script_array_of(s, result));
    if (writes)
        lay_base(s, target, c->arguments[0].value, 0);
    else
        script_vacate(s, target, s->now + 1);
    const holder *whole = writes ? target : s->holders[c->arguments[0].value->id];
    const holder *part = writes ? s->holders[c->arguments[1].value->id] : target;
    nest *free = draft_over_array(s->arena, &part->view), indices = {0};
    for (int k = 1 + writes; k < c->argument_count; k++)
        indices.loops[indices.loop_count++].name = s->holders[c->arguments[k].value->id]->index;
    script_declare(s, target, !writes);
    loop sized[ARRAY_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < free->loop_count; axis++)
        if (free->loops[axis].extent != 1)
            sized[count++] = free->loops[axis];
    script_size_loops(s, sized, count);
    text sides[2] = {{.arena = s->arena}, {.arena = s->arena}};
    for (int axis = 0, next = 0; axis < free->loop_count; axis++) {
        const char *along = free->loops[axis].extent != 1 ? sized[next++].name : NULL;
        const char *corner = print_affine(s->arena, &c->corner[axis], &indices), *comma = axis ? "," : "";
        bool shifted = !along || strcmp(corner, "0") != 0;
        text_add(&sides[0], "%s%s", comma, along ? along : "0");
        text_add(&sides[1], "%s%s%s%s", comma, shifted ? corner : "", shifted && along ? "+" : "", along ? along : "");
    }
    text_line(&s->text, "%s[%s] = %s[%s]", target->array.name, text_string(&sides[writes]),
              (writes ? part : whole)->array.name, text_string(&sides[!writes]));
    script_bind(s, target, result);
}

static const char *print_operand(const script *s, const holder *h, const call_operand *operand, const loop *loops)
{
    text t = {.arena = s->arena};
    text_add(&t, "%s", h->array.name);
    for (int axis = 0; loops && axis < h->array.rank; axis++)
        text_add(&t, "%s%s%s", axis ? "," : "[", loops[operand->loops[axis]].name,
                 axis == h->array.rank - 1 ? "]" : "");
    return text_string(&t);
}

/* A position that stands for no element is far below 0. */
static void write_picking(script *s, const call *c)
{
    const value *result = c->results[0].value;
    const bool scatters = c->kind == CALL_SCATTER;
    holder *target = script_own_holder(s, script_array_of(s, result));
    if (scatters)
        lay_base(s, target, c->arguments[0].value, 0);
    else
        script_vacate(s, target, s->now + 1);
    script_declare(s, target, !scatters);

    const call_operand *part = picking_part(c), *position = picking_positions(c);
    loop sized[NEST_MAX_LOOPS], loops[NEST_MAX_LOOPS];
    for (int axis = 0; axis < part->value->array->rank; axis++)
        sized[axis] = c->loops[part->loops[axis]];
    script_size_loops(s, sized, part->value->array->rank);
    for (int axis = 0; axis < part->value->array->rank; axis++)
        loops[part->loops[axis]] = sized[axis];

    text where = {.arena = s->arena};
    for (int axis = 0; axis < c->arguments[0].value->array->rank; axis++) {
        const int l = c->arguments[0].loops[axis];
        if (!(c->rows & LOOP_BIT(l)))
            continue;
        loops[l].name = print_operand(s, s->holders[position->value->id], position, loops);
        position++;
        if (c->picking->skips)
            text_add(&where, " %s %s > -2^53", where.length ? "and" : "where", loops[l].name);
    }

    const char *picked =
        print_operand(s, scatters ? target : s->holders[c->arguments[0].value->id], &c->arguments[0], loops);
    const char *dense = print_operand(s, scatters ? s->holders[part->value->id] : target, part, loops);
    const nest model = {.reduce = c->picking->reduce, .accumulates = c->picking->accumulates};
    text_line(&s->text, "%s %s %s%s", scatters ? picked : dense, scatters ? print_assignment(&model) : "=",
              scatters ? dense : picked, text_string(&where));
    script_bind(s, target, result);
}

static void write_call(script *s, const call *c)
{
    if (c->kind == CALL_FACTOR) { /* reading the text finds it again */
        text_line(&s->text, "# %s is factorized here, once for the solves that follow",
                  name_of(s, c->arguments[0].value));
        return;
    }
    for (int k = 0; k < c->result_count; k++) {
        holder *target = script_own_holder(s, c->results[k].value->array);
        script_vacate(s, target, s->now + 1);
        script_declare(s, target, true);
    }
    const bool takes_whole_arrays = c->kind == CALL_INVERSE || c->kind == CALL_REPACK;
    loop *loops = takes_whole_arrays ? NULL : ARENA_COPY(s->arena, c->loops, c->loop_count);
    if (loops)
        script_size_loops(s, loops, c->loop_count);
    text line = {.arena = s->arena};
    for (int k = 0; k < c->result_count; k++)
        text_add(&line, "%s%s", k ? ", " : label(s, c->name, c->results[0].value),
                 print_operand(s, script_own_holder(s, c->results[k].value->array), &c->results[k], loops));
    text_add(&line, " = %s%s(", c->is_complex ? "complex_" : "", call_function_name(c->kind));
    for (int k = 0; k < c->argument_count - call_has_factors(c); k++)
        text_add(&line, "%s%s", k ? ", " : "",
                 print_operand(s, s->holders[c->arguments[k].value->id], &c->arguments[k], loops));
    text_line(&s->text, "%s)", text_string(&line));
    for (int k = 0; k < c->result_count; k++)
        script_bind(s, script_own_holder(s, c->results[k].value->array), c->results[k].value);
}

static void write_derivative(script *s, const derivative *d)
{
    static const char *const functions[] = {"vjp", "jvp", "hvp", "jacobian", "hessian"};
    holder *target = script_own_holder(s, d->result->array);
    script_vacate(s, target, s->now + 1);
    script_declare(s, target, true);
    const value *third = d->seed ? d->seed : d->second_by;
    text_line(&s->text, "%s%s = %s(%s, %s%s%s)", label(s, d->name, d->result), target->array.name,
              d->kind == DERIVATIVE_VJP && !third ? "grad" : functions[d->kind], name_of(s, d->of), name_of(s, d->by),
              third ? ", " : "", third ? name_of(s, third) : "");
    script_bind(s, target, d->result);
}

static bool is_reversed(const script *s, const repetition *r)
{
    return r->record && s->last_uses[r->record->id] >= 0;
}

static bool is_wanted(const script *s, const repetition *r, const carried_value *c)
{
    return is_reversed(s, r) || s->last_uses[c->inside->id] >= 0 || s->last_uses[c->final->id] >= 0;
}

/* What is written in a block holds nothing reliable at the start of a pass, unless it is carried. */
static void vacate_for_block(void *context, const value *v)
{
    script *s = context;
    for (int twin = 0; twin <= v->symmetric; twin++) {
        holder *h = script_own_holder(s, script_array_of(s, twin ? &(value){.array = v->array} : v));
        script_vacate(s, h, s->now + 1);
        h->written = true;
    }
}

static void vacate_restored(script *s, const repetition *r)
{
    for (int k = 0; k < r->restored_count; k++)
        if (s->homes[r->restored[k].was->id])
            script_vacate(s, s->homes[r->restored[k].was->id], s->now + 1);
}

/* Moves values into holders all at once, so a source that is also a target is first set aside. */
static void move_together(script *s, int count, holder **targets, const value **sources)
{
    for (int k = 0; k < count; k++) {
        holder *from = sources[k] ? s->holders[sources[k]->id] : NULL;
        for (int other = 0; from && from != targets[k] && other < k; other++)
            if (targets[other] == from && s->holders[sources[k]->id] == from && sources[other] != sources[k]) {
                from->holds = sources[k];
                script_vacate(s, from, -1);
            }
    }
    for (int k = 0; k < count; k++)
        if (!sources[k])
            script_fill(s, targets[k], 0, "=");
        else if (s->holders[sources[k]->id] != targets[k])
            script_copy(s, targets[k], s->holders[sources[k]->id]);
}

static void write_entry(script *s, const event *enter)
{
    const repetition *r = enter->statement.repetition;
    holder **homes = ARENA_NEW(s->arena, holder *, r->carried_count),
           **moved = ARENA_NEW(s->arena, holder *, r->carried_count);
    const value **sources = ARENA_NEW(s->arena, const value *, r->carried_count);
    for (const event *e = enter + 1; e < s->timeline.events + enter->leave; e++)
        if (e->kind == EVENT_TEST)
            vacate_restored(s, e->statement.repetition);
        else
            event_visit_results(e, vacate_for_block, s);
    int count = 0;
    table taken = {.arena = s->arena};
    for (int k = 0; k < r->carried_count; k++) {
        const carried_value *c = &r->carried[k];
        if (!is_wanted(s, r, c))
            continue;
        const array *of = script_array_of(s, c->inside);
        void **slot = table_slot(&taken, &of, sizeof of);
        *slot = homes[k] = *slot ? script_new_holder(s, of) : script_own_holder(s, of);
        script_vacate(s, homes[k], s->now + 1);
        if (s->last_uses[c->inside->id] < 0 && r->passes > 0 && !r->until && !r->reverses && !is_reversed(s, r))
            continue;
        moved[count] = homes[k];
        sources[count++] = c->initial;
    }
    move_together(s, count, moved, sources);
    for (int k = 0; k < r->carried_count; k++)
        if (homes[k]) {
            script_bind(s, homes[k], r->carried[k].inside);
            s->holders[r->carried[k].final->id] = s->homes[r->carried[k].inside->id] = homes[k];
        }
}

static void write_fixpoint_head(script *s, const repetition *r)
{
    const convergence *goal = r->fixpoint;
    text names = {.arena = s->arena};
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (c->settles)
            text_add(&names, "%s%s", names.length ? ", " : "", name_of(s, c->inside));
    text_open(&s->text, "fixpoint %s tol %s%s%s", text_string(&names),
              goal->given ? name_of(s, goal->given) : number_print(s->arena, goal->tolerance),
              goal->relative ? " relative" : "",
              r->passes == FIXPOINT_DEFAULT_ROUNDS ? "" : arena_format(s->arena, " rounds %" PRId64, r->passes));
}

static const char *fix_index(script *s, const repetition *r)
{
    loop index = {r->index->array->name, r->passes};
    script_size_loops(s, &index, 1);
    script_fix_index(s, index.name, true);
    holder *h = s->holders[r->index->id] = ARENA_NEW(s->arena, holder, 1);
    *h = (holder){{.name = arena_format(s->arena, "value(%s)", index.name)}, {.array = &h->array}, .index = index.name};
    return index.name;
}

/* A record's holder only keeps its label apart from the others. */
static const char *block_label(script *s, const repetition *r)
{
    if (!is_reversed(s, r))
        return "";
    holder *h = script_own_holder(s, r->record->array);
    h = s->holders[r->record->id] = h->declared ? script_new_holder(s, r->record->array) : h;
    h->declared = true;
    return arena_format(s->arena, "%s: ", h->array.name);
}

static void write_reverse_head(script *s, const repetition *r)
{
    text rest = {.arena = s->arena};
    if (r->index)
        text_add(&rest, " for %s", fix_index(s, r));
    for (int k = 0; k < r->restored_count; k++) {
        holder *home = s->homes[r->restored[k].was->id];
        script_bind(s, home, r->restored[k].value);
        text_add(&rest, "%s%s", k ? ", " : " restore ", home->array.name);
    }
    text_open(&s->text, "reverse %s%s", name_of(s, r->reverses), text_string(&rest));
}

static void write_head(script *s, const repetition *r)
{
    const char *label = block_label(s, r);
    if (r->fixpoint) {
        write_fixpoint_head(s, r);
    } else if (r->reverses) {
        write_reverse_head(s, r);
    } else if (r->index) {
        text_open(&s->text, "%sfor %s", label, fix_index(s, r));
    } else if (r->until) {
        const nest *test = with_holders(s, r->until, script_new_holder(s, r->until->references[0].value->array));
        text_open(&s->text, "%srepeat %" PRId64 " until %s", label, r->passes,
                  print_comparison(s->arena, test->body, test));
    } else {
        text_open(&s->text, "%srepeat %" PRId64, label, r->passes);
    }
}

/* Whether `v` is `start`, handed through blocks that do nothing to it. */
static bool is_unchanged(const script *s, const value *v, const value *start)
{
    const int made = v && v != start ? s->timeline.made_at[v->id] : -1;
    if (made < 0 || s->timeline.events[made].kind != EVENT_LEAVE)
        return v == start;
    const carried_value *c = s->timeline.events[made].statement.repetition->carried;
    while (c->final != v)
        c++;
    return is_unchanged(s, c->next, c->inside) && is_unchanged(s, c->initial, start);
}

static void write_exit(script *s, const repetition *r)
{
    holder **homes = ARENA_NEW(s->arena, holder *, r->carried_count);
    const value **sources = ARENA_NEW(s->arena, const value *, r->carried_count);
    int count = 0;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (is_wanted(s, r, c)) {
            homes[count] = s->holders[c->final->id];
            sources[count++] = c->next;
        }
    move_together(s, count, homes, sources);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if ((c->settles || is_reversed(s, r)) && is_unchanged(s, c->next, c->inside)) /* it must write what is named */
            script_copy(s, s->holders[c->final->id], s->holders[c->final->id]);
    text_close(&s->text);
    if (r->index)
        script_fix_index(s, s->holders[r->index->id]->index, false);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (is_wanted(s, r, c))
            script_bind(s, s->holders[c->final->id], c->final);
}

static void write_event(script *s, const event *e)
{
    const statement *own = &e->statement;
    if (e->kind == EVENT_ENTER)
        write_entry(s, e);
    else if (e->kind == EVENT_TEST)
        write_head(s, own->repetition);
    else if (e->kind == EVENT_LEAVE)
        write_exit(s, own->repetition);
    else if (own->kind == STATEMENT_NEST)
        write_nest(s, own->nest);
    else if (own->kind == STATEMENT_DERIVATIVE)
        write_derivative(s, own->derivative);
    else if (own->kind == STATEMENT_DETACH)
        text_line(&s->text, "detach %s", name_of(s, own->detached));
    else
        (call_moves_window(own->call) ? write_window
         : call_picks(own->call)      ? write_picking
                                      : write_call)(s, own->call);
    event_visit_results(e, claim_orthonormal, s);
}

static const event *first_reader(const script *s, const value *v)
{
    const value_use *u = def_use_find(&s->uses, v);
    return u->reader_count ? &s->timeline.events[u->readers[0]] : NULL;
}

/* Whether the text reads the value before it updates it, which is what makes an array an input. */
static bool starts_read(const script *s, const value *v)
{
    const event *first = first_reader(s, v);
    if (!first || first->kind == EVENT_LEAVE)
        return false;
    if (first->kind == EVENT_ENTER) {
        const carried_value *c = first->statement.repetition->carried;
        while (c->initial != v)
            c++;
        return starts_read(s, c->inside);
    }
    if (event_nest(first))
        return nest_reads(event_nest(first), v);
    const call *c = first->statement.kind == STATEMENT_CALL ? first->statement.call : NULL;
    return !c || (c->kind != CALL_WRITE_WINDOW && (c->kind != CALL_SCATTER || c->arguments[0].value != v));
}

/* Whether this first use of an optional input makes it one in the text too. */
static bool starts_optional(const script *s, const program_input *input, const event *first)
{
    const nest *n = first ? event_nest(first) : NULL;
    if (!n || n->base != input->value || !n->accumulates || n->references[0].value->array != input->value->array ||
        reduction_identity(n->reduce) != input->initial)
        return false;
    return !nest_reads(n, n->base) && s->last_uses[n->base->id] == first - s->timeline.events;
}

static void write_inputs(script *s)
{
    const program *p = s->program;
    for (const program_input *input = p->inputs; input < p->inputs + p->input_count; input++) {
        holder *h = script_own_holder(s, input->value->array);
        const event *first = first_reader(s, input->value);
        script_declare(s, h, false);
        if (input->optional && !starts_optional(s, input, first))
            script_fill(s, h, input->initial,
                        input->initial == 0   ? "+="
                        : input->initial == 1 ? "*="
                        : input->initial < 0  ? "max="
                                              : "min=");
        else if (!input->optional && !starts_read(s, input->value))
            text_line(&s->text, "detach %s  # makes it an input", h->array.name);
        script_bind(s, h, input->value);
        claim_orthonormal(s, input->value);
    }
}

static void write_outputs(script *s)
{
    const program *p = s->program;
    holder **homes = ARENA_NEW(s->arena, holder *, p->output_count);
    text names = {.arena = s->arena};
    for (int o = 0; o < p->output_count; o++) {
        homes[o] = script_own_holder(s, p->outputs[o]->array);
        text_add(&names, "%s%s", o ? ", " : "", homes[o]->array.name);
    }
    move_together(s, p->output_count, homes, p->outputs);
    if (p->output_count)
        text_line(&s->text, "output %s", text_string(&names));
}

const char *print_program(arena *a, const program *p)
{
    script s = script_start(a, p);
    write_inputs(&s);
    for (; s.now < s.timeline.count; s.now++)
        write_event(&s, &s.timeline.events[s.now]);
    for (int k = 0; k < p->through_count; k++) {
        const holder *h = script_own_holder(&s, p->through[k]);
        if (h->holds)
            text_line(&s.text, "through %s", h->array.name);
    }
    write_outputs(&s);
    return text_string(&s.text);
}
