#include "cfront/loops/transposed.h"

#include "base/integer.h"
#include "cfront/scop/index.h"
#include "cfront/translate/footprint.h"

#include <inttypes.h>

/* Steps down a column for each element of a copy, and for each step along a row. Smaller matrices stay in a cache. */
enum { MIN_USES = 64, MIN_ELEMENTS = 1 << 14 };
/* Elements added to a copy's rows, lest they be a power of two apart. */
enum { PADDING = 16 };

static bool can_be_copied(const c_variable *v)
{
    const c_type *type = &v->symbol->type;
    return v->rank == 2 && !v->origin && !v->is_inner && !v->is_unbounded && !v->symbol->layout_test &&
           !type->has_row_pointers && (type->rank == 1 || (type->rank == 2 && v->extents[1] == v->shape[1]));
}

/* Its subscripts are written out in the loops' own indices. */
static bool can_be_redirected(const scop *s, const c_access *x)
{
    const c_statement *st = &s->statements[x->statement];
    for (int l = 0; l < st->depth; l++)
        if (abs64(st->loops[l]->step) != 1)
            return false;
    return x->subscripts && x->is_certain && !x->data_tests && !c_node_has_loop(st->node);
}

static bool gains(const scop *s, const bool *has, const c_variable *v, bool always)
{
    double down = 0, along = 0;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        const c_statement *st = &s->statements[x->statement];
        if (x->variable != v || !has[x->statement])
            continue;
        if (!can_be_redirected(s, x))
            return false;
        if (st->depth && x->subscripts[1].coefficient[st->depth - 1])
            along += set_size(s->arena, st->domain);
        else if (st->depth && abs64(x->subscripts[0].coefficient[st->depth - 1]) == 1)
            down += set_size(s->arena, st->domain);
    }
    const double elements = (double)v->shape[0] * (double)v->shape[1];
    return down >= MIN_USES * along && down >= (always ? MIN_USES / 8.0 : MIN_USES) * elements &&
           (always || elements >= MIN_ELEMENTS);
}

static const char *loops_over(const scop *s, const bool *has, const c_variable *v, bool writes)
{
    isl_set *elements = isl_set_empty(isl_space_set_alloc(s->isl, 0, 2));
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->variable == v && has[x->statement] && x->writes == writes)
            elements = isl_set_union(elements, isl_map_range(isl_map_copy(x->map)));
    return c_loops_of_moves(s, isl_set_identity(isl_set_coalesce(elements)));
}

static bool has_copy(const c_transposes *copies, const c_variable *v)
{
    for (int k = 0; k < copies->count; k++)
        if (copies->items[k].variable == v)
            return true;
    return false;
}

c_transposes c_transposes_of(const item_order *o, const bool *has, bool always)
{
    const scop *s = o->scop;
    c_transposes copies = {0};
    for (const c_variable *v = s->variables; !s->symbols && v < s->variables + s->function->symbol_count; v++)
        if (can_be_copied(v) && gains(s, has, v, always))
            *ARENA_PUSH(s->arena, copies.items, copies.count) =
                (c_transpose){v, loops_over(s, has, v, false), loops_over(s, has, v, true)};
    if (!copies.count || scop_has_unbounded(s))
        return (c_transposes){0};

    /* The dependences stay the same, and only the strides change. */
    c_access *const written = s->accesses;
    const c_access *kept = ARENA_COPY(s->arena, written, s->access_count);
    for (c_access *x = written; x < written + s->access_count; x++)
        if (has[x->statement] && has_copy(&copies, x->variable)) {
            const affine swapped[] = {x->subscripts[1], x->subscripts[0]};
            x->subscripts = ARENA_COPY(s->arena, &swapped[0], 2);
        }
    copies.shared = c_shared_loops(o, has, 0, always);
    for (int k = 0; k < s->access_count; k++)
        written[k].subscripts = kept[k].subscripts;

    /* A recurrence down the columns does better in lanes along the rows. */
    return copies.shared.has_lanes || copies.shared.has_buffers ? (c_transposes){0} : copies;
}

static const char *element_of_copy(const c_printer *p, const c_access *x)
{
    affine offset = x->subscripts[0];
    affine_add_multiple(&offset, x->variable->shape[0] + PADDING, &x->subscripts[1]);
    return arena_format(p->out->arena, "hbl_copy_%s[%s]", x->variable->name, c_print_offset(p, x, &offset));
}

static void print_moves(const c_printer *p, const c_variable *v, const char *loops, bool loads)
{
    arena *a = p->out->arena;
    const char *copy = arena_format(a, "hbl_copy_%s[(hbl_j) * %" PRId64 "L + (hbl_i)]", v->name, v->shape[0] + PADDING);
    const char *own = v->symbol->type.rank == 2 ? arena_format(a, "%s[hbl_i][hbl_j]", c_print_variable(p, v))
                                                : arena_format(a, "%s[(hbl_i) * %" PRId64 "L + (hbl_j)]",
                                                               c_print_variable(p, v), v->shape[1]);
    text_add(p->out, "#define HBL_MOVE(hbl_i, hbl_j) %s = %s\n%s#undef HBL_MOVE\n", loads ? copy : own,
             loads ? own : copy, loops);
}

const char *c_print_transposed(const c_printer *p, const c_transposes *copies, const c_node *n, const bool *has)
{
    const scop *s = p->scop;
    const c_transpose *const end = copies->items + copies->count;
    text all = {.arena = p->out->arena};
    for (const c_transpose *copy = copies->items; copy < end; copy++) {
        const c_variable *v = copy->variable;
        const char *type = v->symbol->type.element;
        text_line(p->out, "%s *const hbl_copy_%s = (%s *)__builtin_malloc(%" PRId64 " * sizeof(%s));", type, v->name,
                  type, (v->shape[0] + PADDING) * v->shape[1], type);
        text_add(&all, "%shbl_copy_%s != 0", all.length ? " && " : "", v->name);
    }
    text_line(p->out, "const int hbl_has_copies = %s;", text_string(&all));

    c_printer on_copies = *p;
    on_copies.shared = copies->shared;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (has[x->statement] && has_copy(copies, x->variable))
            *ARENA_PUSH(p->out->arena, on_copies.stand_ins, on_copies.stand_in_count) =
                (c_stand_in){x->node, element_of_copy(p, x)};

    text_open(p->out, "if (hbl_has_copies)");
    for (const c_transpose *copy = copies->items; copy < end; copy++)
        print_moves(p, copy->variable, copy->loads, true);
    c_print_statements(&on_copies, n, has);
    for (const c_transpose *copy = copies->items; copy < end; copy++)
        print_moves(p, copy->variable, copy->stores, false);
    text_close(p->out);
    for (const c_transpose *copy = copies->items; copy < end; copy++)
        text_line(p->out, "__builtin_free(hbl_copy_%s);", copy->variable->name);
    return "hbl_has_copies";
}
