/* A program's values are never overwritten, but isl follows data through storage. So each value gets a storage, and
 * takes over that of the value it is made from if nothing needs that any more. Else a copy comes first, which the
 * dataflow sees through. */
#include "hbl/program/accesses.h"

#include "hbl/program/notation.h"
#include "hbl/program/scaling.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/picking.h"
#include "loopnest/support.h"
#include "loopnest/symmetry.h"
#include "loopnest/tape.h"
#include "loopnest/timeline.h"

#include <inttypes.h>

enum { MAX_STATEMENTS = 8192, MAX_LONE_NESTS = 16, NO_STORAGE = -1 };

typedef struct {
    arena *arena;
    const access_options *options;
    const program *program;
    timeline timeline;
    const bool *defers_scale; /* by time */
    int *last_uses;
    int *storage_of; /* by value id */
    int *history_of; /* for an `inside` that some block restores, where each pass's contents are kept */
    int storage_count;
    int now, order;
    int loops[PROGRAM_MAX_DEPTH];
    notation around;
    access_program result;
} reader;

/* The words of a sparse or a packed array are not its elements. */
static bool is_plain(const array *of)
{
    return !of->sparse_axes && !of->symmetry;
}

static int storage_of(reader *r, const value *v)
{
    if (r->storage_of[v->id] == NO_STORAGE)
        r->storage_of[v->id] = r->storage_count++;
    return r->storage_of[v->id];
}

/* Its coordinates after the counters have these loops' names, or none. */
static access_statement *add_statement(reader *r, access_kind kind, const array *of, const loop *loops, int loop_count)
{
    const int depth = r->around.depth;
    const char **names = ARENA_NEW(r->arena, const char *, depth + loop_count);
    for (int l = 0; l < depth; l++)
        names[l] = r->around.blocks[l]->index ? r->around.blocks[l]->index->array->name : "passes";
    for (int l = 0; l < loop_count; l++)
        names[depth + l] = loops ? loops[l].name : "axis";

    access_statement *s = ARENA_PUSH(r->arena, r->result.statements, r->result.count);
    *s = (access_statement){.kind = kind,
                            .name = of->name,
                            .array = of->name,
                            .bytes = dtype_bytes(of->type),
                            .depth = depth,
                            .loops = ARENA_COPY(r->arena, r->loops, depth),
                            .order = r->order++,
                            .names = names};
    return s;
}

static void add_read(reader *r, access_statement *s, int storage, const char *map)
{
    *ARENA_PUSH(r->arena, s->reads, s->read_count) = (storage_access){.storage = storage, .map = map};
}

/* A statement with one iteration for each element, which it writes unless the storage is NO_STORAGE. */
static access_statement *add_over_array(reader *r, access_kind kind, const array *of, int storage)
{
    access_statement *s = add_statement(r, kind, of, NULL, of->rank);
    s->domain = notation_array_points(&r->around, of);
    if (storage != NO_STORAGE)
        s->write = (storage_access){.storage = storage, .map = notation_own_element(&r->around, of, NULL)};
    return s;
}

/* With no value, it gives zeros. */
static access_statement *add_copy(reader *r, const array *of, const value *from, int to)
{
    access_statement *s = add_over_array(r, ACCESS_COPIES, of, to);
    if (from)
        add_read(r, s, storage_of(r, from), s->write.map);
    return s;
}

/* Whether this event is the last that needs the value. */
static bool dies_here(const reader *r, const value *v)
{
    return r->last_uses[v->id] == r->now;
}

/* Gives `made` a storage that holds `from`. */
static void start_from(reader *r, const value *made, const value *from, bool may_take_over)
{
    if (from && may_take_over)
        r->storage_of[made->id] = storage_of(r, from);
    else
        add_copy(r, made->array, from, storage_of(r, made));
}

static bool has_own_subscripts(const nest *n)
{
    loop_set told = 0;
    for (int axis = 0; axis < n->references[0].value->array->rank; axis++) {
        const loop_set loops = affine_loops(&n->references[0].subscripts[axis]);
        told |= loops & (loops - 1) ? 0 : loops;
    }
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent > 1 && !(told & LOOP_BIT(l)))
            return false;
    return true;
}

static bool reads_own_element(const nest *n, const reference *read)
{
    const reference *left = &n->references[0];
    return read->value->array == left->value->array &&
           reference_equal(left, &(reference){left->value, read->subscripts});
}

/* Whether two skewed subscripts share a loop, and have three or more between them, as in A[i+j,j+k]. The elements that
 * such a reference reaches form so intricate a set that isl can take minutes over it. */
static bool is_tangled(const reference *r)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        for (int other = 0; other < axis; other++) {
            const loop_set x = affine_loops(&r->subscripts[axis]), y = affine_loops(&r->subscripts[other]);
            if ((x & y) && __builtin_popcount(x) > 1 && __builtin_popcount(y) > 1 && __builtin_popcount(x | y) > 2)
                return true;
        }
    return false;
}

static bool is_expressible(const nest *n)
{
    for (int k = 0; k < n->reference_count; k++)
        if (is_tangled(&n->references[k]))
            return false;
    for (int k = 0; k < n->reference_count; k++)
        if (!is_plain(n->references[k].value->array))
            return false;
    return !n->stored_count;
}

static void add_opaque_result(reader *r, const value *result, const value *base)
{
    if (base)
        start_from(r, result, base, dies_here(r, base));
    add_over_array(r, base ? ACCESS_MAY_WRITE : ACCESS_OPAQUE, result->array, storage_of(r, result));
}

/* Its words may be copies of any others, or all alike. So they count as constants, which can be made anywhere. */
static void add_unknown_result(reader *r, const value *result, const value *base)
{
    if (base)
        add_opaque_result(r, result, base);
    else
        add_over_array(r, ACCESS_COMPUTES, result->array, storage_of(r, result));
}

/* Whether integers decide which of its points have work, as in `where n <= at`. */
static bool tests_integers(const program *p, const nest *n)
{
    if (!p->differs_in_analysis)
        return false;

    arena scratch = {0};
    const tape body = tape_of_nest(&scratch, n);
    bool *has_integers = ARENA_NEW(&scratch, bool, body.count), *compares = ARENA_NEW(&scratch, bool, body.count);
    bool tests = false;
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        has_integers[o] = op->kind == EXPR_READ && dtype_is_integer(n->references[op->reference].value->array->type);
        for (int k = 0; k < expr_operand_count(op->kind); k++) {
            has_integers[o] |= has_integers[op->operand[k]];
            compares[o] |= compares[op->operand[k]];
        }
        compares[o] |= has_integers[o] && expr_has(op->kind, OP_COMPARISON);
        tests |= op->kind == EXPR_WHEN && compares[op->operand[0]];
    }
    arena_free(&scratch);
    return tests;
}

bool accesses_follow_data(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    for (const event *e = t.events; e != t.events + t.count; e++)
        if ((e->statement.kind == STATEMENT_CALL && call_picks(e->statement.call)) ||
            (e->statement.kind == STATEMENT_NEST && tests_integers(p, e->statement.nest)))
            return true;
    return false;
}

static read_wait wait_of(const reader *r, const nest *n, const reference *read)
{
    if (!r->around.depth || reference_loops(read) == all_loops(n) || !dependence_on(n, read->value, true).is_scaled)
        return WAITS_EACH_ITERATION;
    if (r->defers_scale[r->now])
        return WAITS_NOTHING;
    return reference_loops(&n->references[0]) != all_loops(n) ? WAITS_RESULT : WAITS_EACH_ITERATION;
}

static bool is_input(const reader *r, const value *v)
{
    return r->timeline.made_at[v->id] < 0;
}

static void note_if_lone(reader *r, const nest *n)
{
    bool is_lone = r->around.depth == 0 && !nest_is_sparse(n) && (!n->base || is_input(r, n->base));
    for (int k = 1; k < n->reference_count; k++)
        is_lone = is_lone && is_input(r, n->references[k].value);
    if (is_lone && r->result.lone_count < MAX_LONE_NESTS)
        *ARENA_PUSH(r->arena, r->result.lone, r->result.lone_count) =
            (access_nest){n, r->last_uses[n->references[0].value->id] == r->timeline.count};
}

static void add_nest(reader *r, const nest *n)
{
    const value *result = n->references[0].value;
    if (is_plain(result->array) && tests_integers(r->program, n)) {
        r->result.incomplete = true;
        add_unknown_result(r, result, n->base);
        return;
    }
    if (r->timeline.count == 1 || !is_expressible(n))
        note_if_lone(r, n);
    if (!is_expressible(n)) {
        r->result.incomplete = true;
        add_opaque_result(r, result, n->base);
        return;
    }
    if (n->base)
        start_from(r, result, n->base, dies_here(r, n->base));

    const nest_notation said = notation_of_nest(&r->around, n);
    const bool continues = n->base && n->accumulates, one_term = has_own_subscripts(n);
    const bool copies = one_term && !continues && said.value->kind == EXPR_READ &&
                        n->references[said.value->reference].value->array->type == result->array->type;
    access_statement *s =
        add_statement(r, copies ? ACCESS_COPIES : ACCESS_COMPUTES, result->array, n->loops, n->loop_count);
    s->name = n->name;
    const bool widens = !one_term && (n->reduce == REDUCE_SUM || n->reduce == REDUCE_PRODUCT);
    const int sum_bytes = r->options->sum_bytes && widens ? r->options->sum_bytes(r->options->context, n) : 0;
    s->sum_bytes = sum_bytes > s->bytes ? sum_bytes : 0;
    s->domain = said.domain;
    s->write = (storage_access){.storage = storage_of(r, result), .map = said.maps[0]};
    s->clears = continues ? NULL : notation_cleared(&r->around, n);
    s->updates = continues;
    if (continues)
        add_read(r, s, s->write.storage, s->write.map);

    for (int k = 1; k < n->reference_count; k++) {
        if (!said.maps[k])
            continue;
        add_read(r, s, storage_of(r, n->references[k].value), said.maps[k]);
        s->reads[s->read_count - 1].waits = wait_of(r, n, &n->references[k]);
        if (!s->updates && !copies && one_term && reads_own_element(n, &n->references[k])) {
            const storage_access first = s->reads[0];
            s->reads[0] = s->reads[s->read_count - 1];
            s->reads[s->read_count - 1] = first;
            s->updates = true;
        }
    }
}

static void add_window_move(reader *r, const call *c)
{
    const bool writes = c->kind == CALL_WRITE_WINDOW;
    const value *result = c->results[0].value, *whole = c->arguments[0].value;
    const value *part = writes ? c->arguments[1].value : result;
    const char *in_whole = is_plain(whole->array) ? notation_window(&r->around, c, part->array) : NULL;
    if (!in_whole) {
        r->result.incomplete = true;
        add_opaque_result(r, result, writes ? whole : NULL);
    } else if (writes) {
        start_from(r, result, whole, dies_here(r, whole));
        add_copy(r, part->array, part, storage_of(r, result))->write.map = in_whole;
    } else {
        add_read(r, add_copy(r, part->array, NULL, storage_of(r, result)), storage_of(r, whole), in_whole);
    }
}

static void add_whole_read(reader *r, const value *v)
{
    if (is_plain(v->array))
        add_read(r, add_over_array(r, ACCESS_OPAQUE, v->array, NO_STORAGE), storage_of(r, v),
                 notation_own_element(&r->around, v->array, NULL));
}

/* The positions and a scatter's terms are all read, unless a condition skips some. */
static void add_picking(reader *r, const call *c)
{
    r->result.incomplete = true;
    for (int k = 1; !c->picking->skips && array_elements(picking_part(c)->value->array) && k < c->argument_count; k++)
        add_whole_read(r, c->arguments[k].value);
    add_unknown_result(r, c->results[0].value, c->kind == CALL_SCATTER ? c->arguments[0].value : NULL);
}

static void add_call(reader *r, const call *c)
{
    if (c->kind == CALL_READ_WINDOW || c->kind == CALL_WRITE_WINDOW) {
        add_window_move(r, c);
        return;
    }
    if (call_picks(c)) {
        add_picking(r, c);
        return;
    }

    /* The others may look at one triangle, or at some of the columns. */
    const bool reads_all = c->kind == CALL_INVERSE || c->kind == CALL_SOLVE || c->kind == CALL_SVD;
    for (int k = 0; reads_all && k < c->argument_count && array_elements(c->results[0].value->array); k++)
        add_whole_read(r, c->arguments[k].value);
    for (int k = 0; k < c->result_count; k++)
        add_opaque_result(r, c->results[k].value, NULL);
}

static const repetition *recorder_of(const reader *r, const repetition *b)
{
    const int made = b->reverses ? r->timeline.made_at[b->reverses->id] : -1;
    return made < 0 ? NULL : r->timeline.events[made].statement.repetition;
}

/* The passes that every run makes, unless all are asked for. */
static int64_t counted_passes(const reader *r, const repetition *b)
{
    const repetition *model = b->reverses ? recorder_of(r, b) : b;
    if (!model)
        return 0;
    if (r->options->all_passes || (!model->until && !model->fixpoint))
        return b->passes;
    return b->fixpoint ? 1 : 0;
}

static bool starts_other_values(const repetition *b, int k)
{
    for (int other = 0; other < b->carried_count; other++)
        if (other != k && b->carried[other].initial == b->carried[k].initial)
            return true;
    return false;
}

/* A restored value is read from the history of the pass that is being reversed. */
static void start_pass(reader *r, const repetition *b)
{
    const int counter = r->around.depth - 1;
    for (const carried_value *c = b->carried; c != b->carried + b->carried_count; c++)
        if (r->history_of[c->inside->id] != NO_STORAGE)
            add_copy(r, c->inside->array, c->inside, r->history_of[c->inside->id])->write.map =
                notation_own_element(&r->around, c->inside->array, arena_format(r->arena, "c%d", counter));

    const char *reversed = arena_format(r->arena, "%" PRId64 " - c%d", b->passes - 1, counter);
    for (const restored_value *v = b->restored; v != b->restored + b->restored_count; v++)
        add_read(r, add_copy(r, v->value->array, NULL, storage_of(r, v->value)), r->history_of[v->was->id],
                 notation_own_element(&r->around, v->value->array, reversed));
}

/* Passes beyond those that are counted may write what the block carries. */
static void end_block(reader *r, const repetition *b)
{
    const bool may_go_on = counted_passes(r, b) < b->passes;
    for (const carried_value *c = b->carried; c != b->carried + b->carried_count; c++) {
        r->storage_of[c->final->id] = storage_of(r, c->inside);
        if (may_go_on)
            add_over_array(r, ACCESS_MAY_WRITE, c->final->array, storage_of(r, c->final));
    }
}

static void enter_block(reader *r, const event *e)
{
    const repetition *b = e->statement.repetition;
    r->result.stops_early |= b->until || b->fixpoint;
    for (int k = 0; k < b->carried_count; k++) {
        const carried_value *c = &b->carried[k];
        start_from(r, c->inside, c->initial, c->initial && dies_here(r, c->initial) && !starts_other_values(b, k));
    }

    const int64_t passes = counted_passes(r, b);
    if (passes == 0) {
        end_block(r, b);
        r->now = e->leave;
        return;
    }
    r->loops[r->around.depth] = r->now;
    r->around.blocks[r->around.depth] = b;
    r->around.passes[r->around.depth++] = passes;
    start_pass(r, b);
}

/* All carried values move at once, since one may be another's `next`. */
static void leave_block(reader *r, const repetition *b)
{
    const int order = r->order;
    for (const carried_value *c = b->carried; c != b->carried + b->carried_count; c++)
        if (storage_of(r, c->next) != storage_of(r, c->inside))
            add_copy(r, c->inside->array, c->next, storage_of(r, c->inside))->order = order;
    r->around.depth--;
    end_block(r, b);
}

static void add_event(reader *r, const event *e)
{
    if (e->kind == EVENT_ENTER)
        enter_block(r, e);
    else if (e->kind == EVENT_LEAVE)
        leave_block(r, e->statement.repetition);
    else if (e->statement.kind == STATEMENT_NEST)
        add_nest(r, e->statement.nest);
    else if (e->statement.kind == STATEMENT_CALL)
        add_call(r, e->statement.call);
}

static void find_histories(reader *r)
{
    for (const event *e = r->timeline.events; e != r->timeline.events + r->timeline.count; e++)
        for (int k = 0; e->kind == EVENT_ENTER && k < e->statement.repetition->restored_count; k++)
            r->history_of[e->statement.repetition->restored[k].was->id] = r->storage_count++;
}

access_program accesses_of_program(arena *a, const program *p, const access_options *options)
{
    reader r = {.arena = a,
                .options = options,
                .program = p,
                .timeline = timeline_of(a, p),
                .storage_of = ARENA_NEW(a, int, p->value_count),
                .history_of = ARENA_NEW(a, int, p->value_count),
                .around = {.arena = a}};
    r.defers_scale = scaling_deferred(a, &r.timeline);
    r.last_uses = timeline_last_uses(a, &r.timeline, p);
    for (int v = 0; v < p->value_count; v++)
        r.storage_of[v] = r.history_of[v] = NO_STORAGE;
    find_histories(&r);

    for (int k = 0; k < p->input_count; k++)
        if (is_plain(p->inputs[k].value->array))
            add_over_array(&r, ACCESS_INPUT, p->inputs[k].value->array, storage_of(&r, p->inputs[k].value));

    /* Whatever the start of a program must move, the whole must too. */
    for (; r.now < r.timeline.count; r.now++) {
        if (r.result.count > MAX_STATEMENTS && r.around.depth == 0) {
            r.result.incomplete = true;
            return r.result;
        }
        add_event(&r, &r.timeline.events[r.now]);
    }

    for (int k = 0; k < p->output_count; k++) {
        const array *of = p->outputs[k]->array;
        if (is_plain(of))
            add_read(&r, add_over_array(&r, ACCESS_OUTPUT, of, NO_STORAGE), storage_of(&r, p->outputs[k]),
                     notation_own_element(&r.around, of, NULL));
    }
    return r.result;
}
