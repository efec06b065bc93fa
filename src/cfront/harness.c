#include "cfront/harness.h"

#include "base/integer.h"
#include "cfront/as_written.h"

#include <inttypes.h>
#include <string.h>

static c_operand operand_of(const scop *s, const c_variable *v, const bindings *given)
{
    const c_type *type = &v->symbol->type;
    c_operand o = {v->name,
                   type->kind,
                   type->bytes,
                   1,
                   v->is_written && v->is_live && v->role == C_DATA,
                   v->role == C_SIZE || v->symbol->has_hint,
                   v->role == C_SIZE ? (double)v->size : v->symbol->hint};
    for (int axis = 0; axis < type->rank; axis++)
        o.elements = saturating_mul(o.elements, max64(v->extents[axis], 1));
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (!type->rank && !o.has_value && c_node_mentions(x->test, v->symbol)) {
            o.has_value = true;
            o.value = 1; /* as the test was settled */
        }
    for (const size_binding *b = given->sizes; b < given->sizes + given->size_count; b++)
        if (strcmp(b->name, v->symbol->name) == 0 && !type->rank) {
            o.has_value = true;
            o.value = b->number;
        }
    return o;
}

/* Each level of pointers is one table, into the next level's. */
static void declare_tables(const c_printer *p, const c_variable *v, const char *slot)
{
    arena *a = p->out->arena;
    const char *type = v->symbol->type.element, *inner = arena_format(a, "(%s *)%s", type, slot);
    for (int axis = v->symbol->type.rank - 2; axis >= 0; axis--) {
        int64_t rows = 1;
        for (int outer = 0; outer <= axis; outer++)
            rows = saturating_mul(rows, max64(v->shape[outer], 1));
        const char *table = axis ? arena_format(a, "hbl_table%d_%s", axis, v->name) : v->name;
        type = arena_format(a, "%s *", type);
        text_line(p->out, "static %s%s[%" PRId64 "];", type, table, rows);
        text_line(p->out, "for (long hbl_r = 0; hbl_r < %" PRId64 "; hbl_r++) %s[hbl_r] = %s + hbl_r * %" PRId64 ";",
                  rows, table, inner, v->shape[axis + 1]);
        inner = table;
    }
}

/* Sizes too come through memory, since the function does not know them when it is compiled. */
static void declare_operand(const c_printer *p, const c_variable *v, int place, text *ending)
{
    const c_type *type = &v->symbol->type;
    const char *slot = arena_format(p->out->arena, "hbl_operands[%d]", place);
    if (!type->rank) {
        text_line(p->out, "%s %s = *(%s *)%s;", type->element, v->name, type->element, slot);
        if (v->is_written && v->is_live)
            text_line(ending, "*(%s *)%s = %s;", type->element, slot, v->name);
        return;
    }
    if (type->has_row_pointers) {
        declare_tables(p, v, slot);
        return;
    }
    const char *extents = c_print_extents(p, v, 1);
    text_line(p->out, "%s (*%s%s)%s = (%s (*)%s)%s + %" PRId64 ";", type->element,
              type->is_restrict || !type->is_pointer ? "restrict " : "", v->name, extents, type->element, extents, slot,
              -v->origin);
}

static void write_items(const c_printer *p, int first, int end)
{
    const scop *s = p->scop;
    bool *all = ARENA_NEW(s->arena, bool, s->statement_count);
    memset(all, true, (size_t)s->statement_count);
    text_line(p->out, "{");
    p->out->depth++;
    c_declare_inner(p, first, end);
    for (int k = first; k < end; k++)
        c_print_statements(p, s->items[k].node, all);
    text_close(p->out);
}

void c_add_harness(const scop *s, const c_layout *layout, const bindings *given, c_file_plan *plan)
{
    arena *a = s->arena;
    c_region *region = &plan->regions[plan->region_count - 1];
    text start = {.arena = a, .depth = 1}, ending = start, original = start, tuned = start;
    const bool stands_alone = c_can_stand_alone(s);
    bool *is_declared = ARENA_NEW(a, bool, s->function->symbol_count);
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        if (v->is_inner || !(c_items_mention(s, 0, s->item_count, v) || (stands_alone && c_is_read_as_written(s, v))))
            continue;
        is_declared[v->symbol->number] = true;
        declare_operand(&(c_printer){.scop = s, .out = &start, .stands_alone = true}, v, region->operand_count,
                        &ending);
        *ARENA_PUSH(a, region->operands, region->operand_count) = operand_of(s, v, given);
    }
    const c_printer first = {.scop = s, .out = &original, .stands_alone = true};
    if (stands_alone)
        c_print_as_written(&first, is_declared);
    else
        write_items(&first, 0, s->item_count);
    const c_printer p = {.scop = s, .out = &tuned, .stands_alone = true};
    int done = 0;
    for (const c_span *span = layout->spans; span < layout->spans + layout->span_count; done = span++->end_item) {
        write_items(&p, done, span->first_item);
        text_line(&tuned, "{");
        tuned.depth++;
        c_write_span(&p, span, plan);
        text_close(&tuned);
    }
    write_items(&p, done, s->item_count);
    region->follows_data = scop_follows_data(s);
    region->original = arena_format(a, "%s%s%s", text_string(&start), text_string(&original), text_string(&ending));
    if (layout->span_count)
        region->tuned = arena_format(a, "%s%s%s", text_string(&start), text_string(&tuned), text_string(&ending));
}
