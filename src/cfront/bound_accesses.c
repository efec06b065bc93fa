#include "cfront/bound_accesses.h"

#include <stdlib.h>

typedef struct {
    const scop *scop;
    const c_aliases *aliases;
    access_program result;
} lister;

/* Takes the text, which isl made. */
static const char *kept_text(const scop *s, char *text)
{
    const char *kept = arena_format(s->arena, "%s", text ? text : "");
    free(text);
    return kept;
}

/* Takes a map from the statement's counters, and gives it with each counter rising in time. */
static isl_map *in_time(const c_statement *st, isl_map *map)
{
    isl_map *turn = isl_map_universe(isl_space_map_from_set(isl_set_get_space(st->domain)));
    for (int l = 0; l < st->depth; l++)
        turn = (st->loops[l]->step == -1 ? isl_map_oppose : isl_map_equate)(turn, isl_dim_in, l, isl_dim_out, l);
    return isl_map_apply_range(turn, map);
}

static storage_access access_of(const scop *s, const c_access *x)
{
    isl_map *map = in_time(&s->statements[x->statement], isl_map_copy(x->map));
    const storage_access made = {x->variable->symbol->number, kept_text(s, isl_map_to_str(map)), WAITS_EACH_ITERATION};
    isl_map_free(map);
    return made;
}

static access_statement *add_statement(lister *l, access_kind kind, const c_variable *v)
{
    const int order = l->result.count;
    access_statement *made = ARENA_PUSH(l->scop->arena, l->result.statements, l->result.count);
    *made = (access_statement){
        .kind = kind, .name = v->name, .array = v->name, .bytes = v->symbol->type.bytes, .order = order};
    return made;
}

static int number_of(const scop *s, const c_loop *loop)
{
    int number = 0;
    while (s->loops[number] != loop)
        number++;
    return number;
}

static access_statement *add_in_loops(lister *l, access_kind kind, const c_statement *st, const c_variable *v)
{
    const scop *s = l->scop;
    int *loops = ARENA_NEW(s->arena, int, st->depth);
    const char **names = ARENA_NEW(s->arena, const char *, st->depth);
    for (int d = 0; d < st->depth; d++) {
        loops[d] = number_of(s, st->loops[d]);
        names[d] = st->loops[d]->name;
    }
    isl_set *domain = isl_map_domain(in_time(st, isl_map_from_domain(isl_set_copy(st->domain))));

    access_statement *made = add_statement(l, kind, v);
    made->depth = st->depth;
    made->loops = loops;
    made->names = names;
    made->domain = kept_text(s, isl_set_to_str(domain));
    isl_set_free(domain);
    return made;
}

static bool is_same_element(const c_access *x, const c_access *y)
{
    const c_meeting meeting = c_meeting_of(x, y);
    if (x->is_certain && y->is_certain && meeting != C_MAY_MEET)
        return meeting == C_SAME_IN_A_PASS;
    return x->variable == y->variable && isl_map_is_equal(x->map, y->map) == isl_bool_true;
}

/* Whether the access writes, or its statement may have written its variable by then. */
static bool follows_write(const c_access *first, const c_access *x)
{
    for (const c_access *y = first; y <= x; y++)
        if (y->writes && y->variable == x->variable)
            return true;
    return false;
}

/* The reads from `first` up to `end` that no data govern, and that get values from before the statement, each once.
 * That of the written element goes first. */
static void add_reads(const lister *l, access_statement *made, const c_access *first, const c_access *end,
                      const c_access *write)
{
    const scop *s = l->scop;
    for (const c_access *x = first; x != end; x++) {
        const c_access *earlier = first;
        while (earlier != x && (earlier->data_tests || !is_same_element(earlier, x)))
            earlier++;
        if (x->data_tests || earlier != x || follows_write(first, x) || c_is_free(l->aliases, x->variable))
            continue;

        const storage_access read = access_of(s, x);
        *ARENA_PUSH(s->arena, made->reads, made->read_count) = read;
        if (write && is_same_element(x, write)) {
            made->reads[made->read_count - 1] = made->reads[0];
            made->reads[0] = read;
            made->updates = true;
        }
    }
}

static bool is_copy(const c_statement *st, const c_access *first, const c_access *write)
{
    return write == first + 1 && st->value == first->node && first->is_certain &&
           scop_dtype(first->variable) == scop_dtype(write->variable);
}

/* A statement with several writes, or one that the data govern, makes its results in an unknown way. */
static void add_c_statement(lister *l, const c_statement *st)
{
    const scop *s = l->scop;
    const c_access *first = s->accesses + st->first_access, *end = first + st->access_count, *write = first;
    while (write != end && !write->writes)
        write++;

    if (write + 1 == end && write->is_certain && !c_is_free(l->aliases, write->variable)) {
        const bool copies = is_copy(st, first, write) && !c_is_free(l->aliases, first->variable);
        access_statement *made = add_in_loops(l, copies ? ACCESS_COPIES : ACCESS_COMPUTES, st, write->variable);
        made->write = access_of(s, write);
        add_reads(l, made, first, write, copies ? NULL : write);
        return;
    }

    if (first != end)
        add_reads(l, add_in_loops(l, ACCESS_OPAQUE, st, first->variable), first, end, NULL);
    for (const c_access *x = write; x != end; x++)
        if (x->writes)
            add_in_loops(l, ACCESS_MAY_WRITE, st, x->variable)->write = access_of(s, x);
}

/* Its iterations are all elements. */
static void add_end(lister *l, access_kind kind, const c_variable *v)
{
    const scop *s = l->scop;
    isl_set *all = isl_set_universe(isl_space_set_alloc(s->isl, 0, (unsigned)v->rank));
    isl_map *each = isl_set_identity(isl_set_copy(all));
    const storage_access access = {v->symbol->number, kept_text(s, isl_map_to_str(each)), WAITS_EACH_ITERATION};

    access_statement *made = add_statement(l, kind, v);
    made->domain = kept_text(s, isl_set_to_str(all));
    made->is_in_register = v->rank == 0;
    made->has_addresses = true;
    if (kind == ACCESS_INPUT)
        made->write = access;
    else
        *ARENA_PUSH(s->arena, made->reads, made->read_count) = access;
    isl_set_free(all);
    isl_map_free(each);
}

access_program c_accesses_of(const scop *s, const c_aliases *aliases)
{
    lister l = {.scop = s, .aliases = aliases, .result.incomplete = aliases->twin != NULL};
    const c_variable *const end = s->variables + s->function->symbol_count;
    for (const c_variable *v = s->variables; v != end; v++)
        if (v->role == C_DATA)
            add_end(&l, ACCESS_INPUT, v);
    for (int k = 0; k < s->statement_count; k++)
        add_c_statement(&l, &s->statements[k]);
    for (const c_variable *v = s->variables; v != end; v++)
        if (v->role == C_DATA && v->is_written && v->is_live && !c_is_free(aliases, v))
            add_end(&l, ACCESS_OUTPUT, v);
    return l.result;
}
