/* A bundle's table. An entry's fields are its count, a value for each form, and in the batch's the call's strides. */
#include "codegen/lower/lowering.h"

bool table_has_form(const kernel_plan *k, bundle_kind kind, int form)
{
    const bool has_origin = affine_loops(&k->shape->forms[form]) & k->shape->tiling->cut;
    return kernel_depends(k, kind, form) || (kind == BUNDLE_BATCH && has_origin);
}

static int stride_count(const kernel_plan *k, bundle_kind kind)
{
    return kind == BUNDLE_BATCH ? k->shape->stride_count : 0;
}

int64_t table_bytes(const kernel_plan *k, bundle_kind kind)
{
    int64_t fields = 1 + stride_count(k, kind);
    for (int form = 0; form < k->shape->form_count; form++)
        fields += table_has_form(k, kind, form);
    return round_up(k->bundles[kind].block * k->bundles[kind].entries * fields * (int64_t)sizeof(int64_t), KERNEL_LINE);
}

form_type table_entry_type(const lowering *w, bundle_kind kind)
{
    const int forms = w->shape->form_count, strides = stride_count(w->plan, kind);
    form_record *entry = form_add_record(w->module, FORMAT(w, "%s_%s", w->name, bundle_names[kind]), forms + 2);
    entry->fields[0] = (form_field){"count", FORM_TYPE(INDEX)};
    for (int form = 0; form < forms; form++)
        if (table_has_form(w->plan, kind, form))
            entry->fields[1 + form] = (form_field){FORMAT(w, "f%d", form), FORM_TYPE(INDEX)};
    if (strides)
        entry->fields[1 + forms] = (form_field){"stride", form_array(FORM_TYPE(INDEX), strides)};
    return form_record_type(entry);
}

form_value entry_count(form_value entry)
{
    return form_field_of(entry, 0);
}

form_value entry_form(form_value entry, int form)
{
    return entry->type.record->fields[1 + form].name ? form_field_of(entry, 1 + form) : form_index(entry->owner, 0);
}

form_value entry_strides(form_value entry)
{
    return form_field_of(entry, entry->type.record->field_count - 1);
}

void table_set_strides(const lowering *w, form_value table)
{
    for (int s = 0; s < w->shape->stride_count; s++)
        SET(AT(entry_strides(AT(table, 0)), s), w->strides[s]);
}

/* Each loop's value at the start of the entry with this number. */
static void find_values(const lowering *w, bundle_kind kind, form_value rest, form_value *values)
{
    const bundle *b = &w->plan->bundles[kind];
    for (int place = b->loop_count - 1; place >= 0; place--) {
        const bool is_innermost = place == b->loop_count - 1;
        rest = form_let(w->f, "rest", form_convert(FORM_TYPE(UNSIGNED), rest));
        form_value radix = is_innermost ? lower_entries(w, kind, place) : lower_extent(w, kind, place);
        form_value digit = form_convert(FORM_TYPE(INDEX), place ? REM(rest, radix) : rest);
        values[place] = form_let(w->f, "i", is_innermost ? MUL(digit, lower_chunk(w, kind)) : digit);
        rest = DIV(rest, radix);
    }
}

/* Open extents are slow to divide by, so only the first entry is found so, and the others are counted from it. */
static void start_counting(const lowering *w, bundle_kind kind, form_value first, form_value *values)
{
    const int loops = w->plan->bundles[kind].loop_count;
    for (int place = 0; place < loops; place++)
        values[place] =
            form_variable(w->f, "i", place < loops - 1 ? form_index(w->f, 0) : MUL(first, lower_chunk(w, kind)));

    form_value found[NEST_MAX_LOOPS];
    form_if(GE(values[loops - 1], lower_extent(w, kind, loops - 1)));
    find_values(w, kind, first, found);
    for (int place = 0; place < loops; place++)
        SET(values[place], found[place]);
    form_end(w->f);
}

static void count_on(const lowering *w, bundle_kind kind, const form_value *values)
{
    const bundle *b = &w->plan->bundles[kind];
    INCREASE(values[b->loop_count - 1], lower_chunk(w, kind));
    for (int place = b->loop_count - 1; place > 0; place--) {
        form_if(GE(values[place], lower_extent(w, kind, place)));
        SET(values[place], 0);
        INCREASE(values[place - 1], 1);
    }
    form_end_all(w->f, b->loop_count - 1);
}

/*   for (int64_t entry = 0; entry < tiles; entry++) {
 *       const uint64_t rest = min(first + entry, 28 * 7 - 1);
 *       const int64_t i = rest % 7 * 4, i_1 = rest / 7;
 *       table[entry].count = min(28 - i, 4);
 *       table[entry].f1 = i * 64 + i_1 * 1920; */
const form_function *lower_tabulation(const lowering *kernel, bundle_kind kind)
{
    const bundle *b = &kernel->plan->bundles[kind];
    lowering w =
        lower_function(kernel, FORMAT(kernel, "tabulate_%s", bundle_names[kind]), FUNCTION_ORDINARY, FORM_TYPE(VOID));
    form_value table = form_parameter(w.f, "table", form_pointer(w.entry[kind]));
    form_value first = lower_index_parameter(&w, "first"), tiles = lower_index_parameter(&w, "tiles");
    lower_box_parameter(&w);
    lower_declare_strides(&w);

    const bool counts = w.shape->tiling->generic && b->loop_count > 1;
    form_value values[NEST_MAX_LOOPS] = {form_index(w.f, 0)}; /* of the bundle's loops */
    form_value last = SUB(lower_entries(&w, kind, 0), 1);
    if (counts) {
        last = form_let(w.f, "last", last);
        start_counting(&w, kind, MIN_OF(MUL(first, b->entries), last), values);
    }

    form_value number = FOR(w.f, "entry", 0, MUL(tiles, b->entries), 1), entry = AT(table, number);
    form_value overall = ADD(MUL(first, b->entries), number);
    if (!counts)
        find_values(&w, kind, MIN_OF(overall, last), values);

    const int innermost = (int)max64(b->loop_count - 1, 0);
    SET(entry_count(entry), MIN_OF(SUB(lower_extent(&w, kind, innermost), values[innermost]), lower_chunk(&w, kind)));
    for (int form = 0; form < w.shape->form_count; form++) {
        if (!table_has_form(w.plan, kind, form))
            continue;
        form_value sum = kind == BUNDLE_BATCH ? lower_origin(&w, form) : form_index(w.f, 0);
        for (int place = b->loop_count - 1; place >= 0; place--)
            sum = ADD(sum, MUL(values[place], lower_coefficient(&w, form, b->loops[place])));
        SET(entry_form(entry, form), sum);
    }

    if (counts) {
        form_if(LT(overall, last));
        count_on(&w, kind, values);
        form_end(w.f);
    }
    form_end(w.f);
    return w.f;
}

form_value lower_piece(const lowering *w, bundle_kind side, form_value entries, form_value point, form_value most)
{
    const bundle *b = &w->plan->bundles[side];
    form_value whole = b->entries > 1 ? AT(entries, DIV(point, b->chunk)) : AT(entries, 0);
    form_value within = b->entries > 1 ? REM(point, b->chunk) : point;
    form_value table = form_uninitialized(w->f, lower_name(w, side, "piece"), form_array(w->entry[side], 1));
    form_value own = AT(table, 0);

    SET(own, whole);
    SET(entry_count(own), MIN_OF(SUB(entry_count(own), within), most));
    for (int form = 0; form < w->shape->form_count; form++)
        if (kernel_stride(w->plan, side, form))
            INCREASE(entry_form(own, form), MUL(within, lower_stride(w, side, form)));
    return table;
}
