#include "cfront/translate/scratch.h"

#include "base/integer.h"
#include "cfront/scop/index.h"
#include "loopnest/counting/region.h"

/* An expanded scratch may have this many elements, or twice those of the scop's largest array. */
enum { SMALL_EXPANSION = 1 << 20 };

/* The web's first access from this one on, or NULL. */
static const c_access *next_of_web(const item_order *o, int web, const c_access *x)
{
    for (; x < o->scop->accesses + o->scop->access_count && x->statement < o->item->end; x++)
        if (x->statement >= o->item->first && o->flow[x - o->scop->accesses].web == web)
            return x;
    return NULL;
}

#define FOR_EACH_OF_WEB(x, o, web)                                                                                     \
    for (const c_access *(x) = next_of_web(o, web, (o)->scop->accesses); (x); (x) = next_of_web(o, web, (x) + 1))

/* False unless the counter has one value in the set, which is a form of the symbols. */
static bool only_value(isl_set *set, int l, affine *value)
{
    affine greatest;
    return c_affine_of(isl_set_dim_min(isl_set_copy(set), l), value) &&
           c_affine_of(isl_set_dim_max(isl_set_copy(set), l), &greatest) && affine_equal(value, &greatest);
}

isl_basic_set *c_scratch_last(const item_order *o, const scratch *own, const c_access *write, affine *counters,
                              bool *is_simple)
{
    const ptrdiff_t place = write - o->scop->accesses;
    isl_set *last = o->flow[place].last;
    *is_simple = true;
    if (isl_set_is_empty(last) == isl_bool_true)
        return NULL;
    FOR_EACH_LOOP (l, own->reused)
        *is_simple = *is_simple && only_value(last, l, &counters[l]);
    isl_basic_set_list *pieces = set_convex_pieces(isl_set_apply(isl_set_copy(last), isl_map_copy(write->map)));
    isl_basic_set *elements = isl_basic_set_list_size(pieces) == 1 ? isl_basic_set_list_get_at(pieces, 0) : NULL;
    isl_basic_set_list_free(pieces);
    *is_simple = *is_simple && write->is_certain && elements && isl_basic_set_dim(elements, isl_dim_div) == 0;
    return *is_simple ? elements : isl_basic_set_free(elements);
}

static int64_t elements_of(const c_variable *v)
{
    int64_t elements = 1;
    for (int axis = 0; axis < v->rank; axis++)
        elements = saturating_mul(elements, v->shape[axis]);
    return elements;
}

/* From the innermost loop out, since an outer one that stays in order costs least. */
static void choose_expansion(const item_order *o, scratch *own)
{
    const scop *s = o->scop;
    int64_t most = SMALL_EXPANSION, elements = elements_of(s->accesses[own->web].variable);
    for (int k = 0; k < s->function->symbol_count; k++)
        most = max64(most, saturating_mul(elements_of(&s->variables[k]), 2));
    for (int l = own->depth - 1; l >= 0; l--) {
        const affine counter = affine_of_loop(l);
        interval all = {INT64_MAX, INT64_MIN}, range;
        FOR_EACH_OF_WEB (x, o, own->web)
            if (isl_set_is_empty(s->statements[x->statement].domain) == isl_bool_false &&
                set_range(s->statements[x->statement].domain, &counter, &range))
                all = (interval){min64(all.low, range.low), max64(all.high, range.high)};
        own->ranges[l] = all.low <= all.high ? all : (interval){0, 0};
        if (own->reused & LOOP_BIT(l))
            elements = saturating_mul(elements, interval_length(own->ranges[l]));
        own->expandable |= elements <= most ? own->reused & LOOP_BIT(l) : 0;
    }
}

static bool is_written_in(const item_order *o, const c_variable *v)
{
    for (const c_access *x = o->scop->accesses; x < o->scop->accesses + o->scop->access_count; x++)
        if (x->writes && x->variable == v && x->statement >= o->item->first && x->statement < o->item->end)
            return true;
    return false;
}

/* Whether only the item's last statement writes the array, and no other, and each pass keeps to elements of its own.
 * All that a pass reads of the array then comes before its write, wherever the reads are moved. */
static bool is_written_last(const item_order *o, const c_variable *v)
{
    const scop *s = o->scop;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->writes && x->statement >= o->item->first && x->statement < o->item->end - 1 && x->variable->rank)
            return false;
    for (const dependence *d = o->dependences; d != o->dependences + o->count; d++)
        if (d->from->variable == v ? d->levels != SAME_PASS : d->from->statement == o->item->end - 1 && d->from->writes)
            return false;
    for (const dependence *d = o->updates; d != o->updates + o->update_count; d++)
        if (d->from->variable == v)
            return false;
    return v->rank;
}

/* Its value must not change before it is read, and reading it in a deeper loop must not repeat work. */
static const c_statement *assignment_to_inline(const item_order *o, const scratch *own)
{
    const scop *s = o->scop;
    const c_statement *only = NULL;
    int deepest = 0, writes = 0;
    FOR_EACH_OF_WEB (x, o, own->web) {
        const c_statement *st = &s->statements[x->statement];
        deepest = st->depth > deepest ? st->depth : deepest;
        writes += x->writes;
        only = x->writes && x->is_certain ? st : only;
    }
    if (writes != 1 || !only || !only->value || only->depth != own->depth || own->is_copied_back ||
        s->accesses[own->web].variable->rank)
        return NULL;
    /* Any other reader might be moved past the write. */
    bool is_read_last = deepest == only->depth;
    FOR_EACH_OF_WEB (x, o, own->web)
        is_read_last &= x->writes || x->statement == o->item->end - 1;
    for (int k = only->first_access; k < only->first_access + only->access_count - 1; k++) {
        const bool is_inlined = o->scratch_of[k] && o->scratch_of[k]->inlined;
        if (!is_inlined && is_written_in(o, s->accesses[k].variable) &&
            !(is_read_last && is_written_last(o, s->accesses[k].variable)))
            return NULL;
    }
    return deepest == only->depth || only->value->kind == C_SUBSCRIPT ? only : NULL;
}

static void judge_scratch(const item_order *o, scratch *own, bool is_live)
{
    bool is_read = false;
    own->can_move = true;
    FOR_EACH_OF_WEB (x, o, own->web) {
        affine counters[C_MAX_DEPTH];
        bool is_simple = true;
        isl_basic_set *last = x->writes && is_live ? c_scratch_last(o, own, x, counters, &is_simple) : NULL;
        own->is_copied_back |= last || !is_simple;
        own->can_move &= is_simple && x->subscripts;
        is_read |= !x->writes;
        isl_basic_set_free(last);
    }
    own->can_move &= is_read || !own->is_copied_back;
    choose_expansion(o, own);
    own->inlined = own->can_move ? assignment_to_inline(o, own) : NULL;
}

static const char *name_of_scratch(const item_order *o, int web)
{
    const scop *s = o->scop;
    const c_variable *v = s->accesses[web].variable;
    int place = 1;
    for (int k = 0; k < web; k++)
        place += s->accesses[k].variable == v && s->accesses[k].writes;
    return c_fresh_name(s, arena_format(s->arena, "%s_each%d", v->name, place));
}

void c_scratch_find(item_order *o, const bool *is_live)
{
    const scop *s = o->scop;
    loop_set *reused = ARENA_NEW(s->arena, loop_set, s->access_count);
    o->scratch_of = ARENA_NEW(s->arena, const scratch *, s->access_count);
    for (const dependence *d = o->dependences; d < o->dependences + o->count; d++) {
        const int web = o->flow[d->from - s->accesses].web;
        if (web == o->flow[d->to - s->accesses].web)
            reused[web] |= d->levels & (LOOP_BIT(o->flow[web].private_depth) - 1);
    }
    for (int k = 0; k < s->access_count; k++) { /* in the order of the text, so that inlined values can chain */
        const int web = o->flow[k].web;
        if (s->statements[s->accesses[k].statement].item != o->item - s->items || !reused[web] || o->scratch_of[k])
            continue;
        scratch *own = ARENA_NEW(s->arena, scratch, 1);
        *own = (scratch){
            .web = web, .depth = o->flow[web].private_depth, .name = name_of_scratch(o, k), .reused = reused[web]};
        FOR_EACH_OF_WEB (x, o, web)
            o->scratch_of[x - s->accesses] = own;
        judge_scratch(o, own, is_live[s->accesses[k].variable->symbol->number]);
    }
}
