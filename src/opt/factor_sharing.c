#include "opt/factor_sharing.h"

#include "base/integer.h"
#include "loopnest/builder.h"
#include "loopnest/call.h"
#include "loopnest/timeline.h"

enum { MIN_ORDER = 6 }; /* smaller factors are computed as fast as they are read */

typedef struct {
    int uses;
    const value *factors;
} linear_system;

typedef struct {
    builder builder;
    table systems;
    timeline timeline; /* of the program as it came */
} sharer;

/* The same call, in which loop l is the matrix's axis l. So all calls on a matrix number its rows alike. */
static call *in_order_of_matrix(arena *a, const call *c)
{
    int place[NEST_MAX_LOOPS] = {0}, count = c->arguments[0].value->array->rank;
    for (int axis = 0; axis < count; axis++)
        place[c->arguments[0].loops[axis]] = axis;
    call *ordered = ARENA_COPY(a, c, 1);
    ordered->batch = ordered->rows = ordered->columns = ordered->extra = 0;
    for (int l = 0; l < c->loop_count; l++) {
        const loop_set bit = LOOP_BIT(l);
        place[l] = c->extra & bit ? count++ : place[l];
        ordered->loops[place[l]] = c->loops[l];
        *(c->batch & bit     ? &ordered->batch
          : c->rows & bit    ? &ordered->rows
          : c->columns & bit ? &ordered->columns
                             : &ordered->extra) |= LOOP_BIT(place[l]);
    }
    ordered->results = ARENA_NEW(a, call_operand, 1);
    ordered->arguments = ARENA_NEW(a, call_operand, c->argument_count + 1);
    for (int k = -1; k < c->argument_count; k++) {
        const call_operand *operand = k < 0 ? c->results : &c->arguments[k];
        int *loops = ARENA_NEW(a, int, operand->value->array->rank);
        for (int axis = 0; axis < operand->value->array->rank; axis++)
            loops[axis] = place[operand->loops[axis]];
        *(k < 0 ? ordered->results : &ordered->arguments[k]) = (call_operand){operand->value, loops};
    }
    return ordered;
}

static loop_set side_with_first_axis(const call *ordered)
{
    return (ordered->rows & -ordered->rows) < (ordered->columns & -ordered->columns) ? ordered->rows : ordered->columns;
}

/* NULL unless the statement is a solve or an inverse that could gain. */
static linear_system *system_of(sharer *s, const statement *own, call **ordered)
{
    const call *c = own->kind == STATEMENT_CALL ? own->call : NULL;
    if (!c || (c->kind != CALL_SOLVE && c->kind != CALL_INVERSE) || call_extent(c, c->rows) < MIN_ORDER)
        return NULL;
    *ordered = in_order_of_matrix(s->builder.arena, c);
    const int64_t key[] = {c->arguments[0].value->id, side_with_first_axis(*ordered), (*ordered)->batch};
    void **slot = table_slot(&s->systems, key, sizeof key);
    if (!*slot)
        *slot = ARENA_NEW(s->builder.arena, linear_system, 1);
    return *slot;
}

/* Says whether there is any. */
static bool count_uses(sharer *s, const block *b)
{
    bool found = false;
    for (const statement *own = b->statements; own < b->statements + b->count; own++) {
        call *ordered;
        linear_system *system = system_of(s, own, &ordered);
        if (system)
            system->uses++;
        found |= system || (own->kind == STATEMENT_REPETITION && count_uses(s, &own->repetition->body));
    }
    return found;
}

static const value *add_factorization(sharer *s, const call *ordered)
{
    arena *a = s->builder.arena;
    const int64_t order = call_extent(ordered, ordered->rows);
    const int64_t shape[] = {call_extent(ordered, ordered->batch), /* as runtime_matrix.h lays them out */
                             saturating_add(saturating_mul(order, saturating_add(order, 3)), 1)};
    const array model = {.rank = 2, .shape = ARENA_COPY(a, shape, 2), .type = DTYPE_F64};
    const char *name = arena_format(a, "%s_factors", ordered->arguments[0].value->array->name);
    const value *factors = builder_new_temporary(&s->builder, &model, name);
    call *c = ARENA_COPY(a, ordered, 1);
    c->kind = CALL_FACTOR;
    c->results = ARENA_COPY(a, &(call_operand){.value = factors}, 1);
    c->argument_count = 1;
    c->loop_count = c->arguments[0].value->array->rank;
    c->rows = side_with_first_axis(ordered);
    c->columns = (ordered->rows | ordered->columns) & ~c->rows;
    c->extra = 0;
    builder_add(&s->builder, statement_of_call(c));
    return factors;
}

/* Adds those that the statement needs, of the matrices that are made by now. `recurs` says that it runs again. */
static void add_factorizations(sharer *s, const statement *own, bool recurs)
{
    call *ordered;
    linear_system *system = system_of(s, own, &ordered);
    if (system && !system->factors && timeline_depth(&s->timeline, ordered->arguments[0].value) <= s->builder.depth &&
        (recurs || system->uses > 1))
        system->factors = add_factorization(s, ordered);
    const repetition *r = own->kind == STATEMENT_REPETITION ? own->repetition : NULL;
    for (int k = 0; r && k < r->body.count; k++)
        add_factorizations(s, &r->body.statements[k], recurs || r->passes > 1);
}

static void share_in(sharer *s, const block *b)
{
    arena *a = s->builder.arena;
    for (int k = 0; k < b->count; k++) {
        statement own = b->statements[k];
        add_factorizations(s, &own, false);
        call *ordered;
        const linear_system *system = system_of(s, &own, &ordered);
        if (system && system->factors) {
            ordered->arguments[ordered->argument_count++].value = system->factors;
            own.call = ordered;
        } else if (own.kind == STATEMENT_REPETITION) {
            own.repetition = ARENA_COPY(a, own.repetition, 1);
            builder_enter(&s->builder, own.repetition);
            share_in(s, &b->statements[k].repetition->body);
            builder_leave(&s->builder);
        }
        builder_add(&s->builder, own);
    }
}

const program *factor_sharing(arena *a, const program *p)
{
    sharer s = {.builder.arena = a, .systems.arena = a};
    if (!count_uses(&s, &p->body))
        return p;
    s.builder = builder_start(a, p);
    s.timeline = timeline_of(a, p);
    share_in(&s, &p->body);
    return s.builder.program;
}
