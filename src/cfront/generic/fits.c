#include "cfront/generic/fits.h"

#include "cfront/generic/expressions.h"

#include <inttypes.h>

static void refuse_unless(text *out, const char *condition)
{
    text_line(out, "if (!(%s))", condition);
    text_line(out, "    return 1;");
}

/* The elements of `v` that the loops may reach, at the valid sizes. Those of the items outside the span count too,
 * since the analysis of which values are live has seen them. */
static isl_set *reached_elements(const scop *s, const c_variable *v)
{
    isl_set *elements = isl_set_empty(isl_space_set_alloc(s->isl, 0, v->rank));
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->variable == v)
            elements = isl_set_union(elements, isl_map_range(isl_map_copy(x->map)));
    return isl_set_coalesce(isl_set_intersect_params(elements, isl_set_copy(s->symbols->valid)));
}

/*   const struct hbl_reach reach0 = hbl_reach_of(arrays[0], 8, 2, (const int64_t[]){0, m - 1, lda, 0, k - 1, 1}); */
static void declare_reach(const scop *s, const c_variable *v, int k, text *out)
{
    isl_set *elements = reached_elements(s, v), *valid = s->symbols->valid;
    const int rank = isl_set_is_empty(elements) == isl_bool_true ? 0 : v->rank;
    text axes = {.arena = s->arena};
    for (int axis = 0; axis < rank; axis++)
        text_add(&axes, "%s, %s, %s, ", c_function_text(s, valid, isl_set_dim_min(isl_set_copy(elements), axis)),
                 c_function_text(s, valid, isl_set_dim_max(isl_set_copy(elements), axis)),
                 c_stride_of(s, v, axis).text);
    isl_set_free(elements);

    text_line(out, "const struct hbl_reach reach%d = hbl_reach_of(hbl_arrays[%d], %d, %d, (const int64_t[]){%s0});", k,
              k, v->symbol->type.bytes, rank, text_string(&axes));
    text condition = {.arena = s->arena};
    text_add(&condition, "reach%d.is_modest", k);
    if (v->is_written)
        text_add(&condition, " && reach%d.is_one_to_one", k);
    if (v->has_narrow_offsets)
        text_add(&condition, " && reach%d.least >= 0 && reach%d.greatest <= %" PRIu32, k, k, UINT32_MAX);
    refuse_unless(out, text_string(&condition));
}

c_generic_routine c_fits_routine(const c_printer *p, const char *name, const char **call)
{
    const scop *s = p->scop;
    text out = {.arena = s->arena}, arrays = out;
    text_open(&out, "static __attribute__((__noinline__)) int %s(" C_GENERIC_PARAMETERS ")", name);
    c_declare_symbols(s, &out);
    isl_set *ranges = c_symbol_ranges(s), *anything = isl_set_universe(isl_set_get_space(ranges));
    refuse_unless(&out, c_condition_text(s, anything, isl_set_copy(ranges)));
    refuse_unless(&out, c_condition_text(s, ranges, isl_set_copy(s->symbols->valid)));
    isl_set_free(anything);
    isl_set_free(ranges);

    const c_variable **used = NULL;
    int count = 0;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        const bool has_address = c_is_guarded(s, p->span, v) && !v->is_private;
        if (!has_address && !(v->rank && c_items_mention(s, p->span->first_item, p->span->end_item, v)))
            continue;
        text_add(&arrays, "(void *)(__UINTPTR_TYPE__)%s, ", has_address ? c_first_element(p, v) : "0");
        declare_reach(s, v, count, &out);
        for (int other = 0; has_address && other < count; other++)
            if (used[other] && c_must_be_apart(s, p->span, v, used[other]))
                refuse_unless(&out, arena_format(s->arena, "hbl_reaches_apart(reach%d, reach%d)", other, count));
        *ARENA_PUSH(s->arena, used, count) = has_address ? v : NULL;
    }
    text_line(&out, "return 0;");
    text_close(&out);

    *call = c_generic_call_text(p, name, text_string(&arrays));
    return (c_generic_routine){.name = name, .definition = text_string(&out)};
}

c_generic_routine c_test_routine(const c_printer *p, const char *name, const char *condition, const char **call)
{
    text out = {.arena = p->scop->arena};
    text_open(&out, "static inline int %s(" C_GENERIC_PARAMETERS ")", name);
    c_declare_symbols(p->scop, &out);
    text_line(&out, "return !(%s);", condition);
    text_close(&out);

    *call = c_generic_call_text(p, name, "");
    return (c_generic_routine){.name = name, .definition = text_string(&out)};
}
