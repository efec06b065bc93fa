/* Reads each replaced scop again with its sizes as symbols, and adds a second replacement, for the sizes that the first
 * was not tuned for. That reading has an isl context of its own, so if it fails, only the second replacement is lost.
 */
#include "cfront/edits.h"
#include "cfront/file.h"
#include "cfront/generic/fits.h"
#include "cfront/loops/products.h"
#include "cfront/scop/allowance.h"
#include "cfront/scop/symbols.h"

#include <isl/options.h>

/* A reading that pins a size has used it as a symbol before, so it is made again. */
static bool read_with_symbols(scop *s, const c_edit *edit, const bindings *given, c_symbols *symbols)
{
    const scop blank = *s;
    bool *is_pinned = ARENA_NEW(s->arena, bool, s->function->symbol_count + C_MAX_ADDED_SYMBOLS);
    for (;;) {
        *symbols = (c_symbols){.is_pinned = is_pinned, .valid = isl_set_universe(isl_space_params_alloc(s->isl, 0))};
        const bool read = scop_read(s, edit->items, edit->item_count, given, &(hbltile_diag){0});
        if (!symbols->pinned_more)
            return read && symbols->count;
        scop_release(s);
        isl_set_free(symbols->valid);
        *s = blank;
    }
}

/* Names the span's routines and adds them to the file. `pays` gets a condition for each. */
static bool add_routines(const scop *s, c_piece *whole, c_file_plan *plan, text *pays)
{
    for (c_piece *piece = whole->parts; piece != whole->parts + whole->count; piece++) {
        if (!add_routines(s, piece, plan, pays))
            return false;
        if (piece->tiles && piece->tiles->products)
            c_add_product_routines(s->arena, piece->tiles->products, plan);
        if (piece->suits)
            text_add(pays, "%s%s", pays->length ? " || " : "", piece->suits);
        if (!piece->echo)
            continue;

        const char *name = arena_format(s->arena, "hbl_any%d", plan->generic_count + 1);
        piece->call = ARENA_NEW(s->arena, c_generic_call, 1);
        if (!c_generic_call_of(&piece->echo->table, &piece->steps, name, plan->replaces_all, &s->symbols->valid,
                               piece->call))
            return false;
        *ARENA_PUSH(s->arena, plan->generics, plan->generic_count) = piece->call->routine;
        text_add(pays, "%s%s", pays->length ? " || " : "", piece->call->pays);
    }
    return true;
}

static const char *replacement_of(const scop *s, const item_order *orders, const c_edit *edit, c_file_plan *plan)
{
    c_span span = c_generic_span(s, orders, plan->replaces_all, edit->first_item, edit->end_item);
    text pays = {.arena = s->arena}, code = {.arena = s->arena, .depth = edit->depth};
    if (!add_routines(s, &span.whole, plan, &pays) || !pays.length)
        return NULL;

    const c_printer p = {.scop = s, .out = &code, .span = &span};
    const char *last = arena_format(s->arena, "hbl_any%d", plan->generic_count), *is_short, *misfits;
    const c_generic_routine tests[] = {
        c_test_routine(&p, arena_format(s->arena, "%s_pays", last), text_string(&pays), &is_short),
        c_fits_routine(&p, arena_format(s->arena, "%s_fits", last), &misfits)};
    for (size_t k = 0; k < sizeof tests / sizeof *tests; k++)
        *ARENA_PUSH(s->arena, plan->generics, plan->generic_count) = tests[k];

    /* The hint leaves the original loops compiled as they were, which matters where they are short. */
    text condition = {.arena = s->arena};
    text_add(&condition, "%s%s", edit->condition, c_guard(&p, &span));
    const char *calls[] = {arena_format(s->arena, "__builtin_expect(%s, 1)", is_short), misfits,
                           c_sole_call(&p, &span)};
    for (size_t k = 0; k < sizeof calls / sizeof *calls && calls[k]; k++)
        text_add(&condition, "\n%*s&& %s == 0", 4 * (code.depth + 1), "", calls[k]);
    text_open(&code, "if (%s)", text_string(&condition));
    c_write_span(&p, &span, plan);
    code.depth--;
    text_line(&code, "} else");
    return text_string(&code);
}

/* The edits are those of one scop. */
static void generalize_scop(arena *a, c_file_plan *plan, c_edit *edits, int count)
{
    c_symbols symbols;
    scop s = {.arena = a, .isl = isl_ctx_alloc(), .function = edits->function, .symbols = &symbols};
    if (!s.isl)
        arena_exhausted();
    s.fast_math = plan->tree.fast_math;
    isl_options_set_on_error(s.isl, ISL_ON_ERROR_CONTINUE);
    c_allowance *allowance = c_allowance_start(s.isl, C_STEPS_FOR_SYMBOLS);

    item_order *orders = read_with_symbols(&s, edits, &plan->given, &symbols) ? c_orders_of(&s) : NULL;
    for (c_edit *edit = edits; orders && edit < edits + count; edit++) {
        const int before = plan->generic_count;
        const char *code = replacement_of(&s, orders, edit, plan);
        if (code && isl_ctx_last_error(s.isl) == isl_error_none)
            edit->generic = code;
        else
            plan->generic_count = before;
    }
    c_allowance_end(allowance);
    c_orders_release(&s, orders);
    scop_release(&s);
    isl_set_free(symbols.valid);
    isl_ctx_free(s.isl);
}

const c_file_plan *c_file_generalize(arena *a, const c_file_plan *tuned)
{
    c_file_plan *plan = ARENA_COPY(a, tuned, 1);
    plan->edits = ARENA_COPY(a, tuned->edits, tuned->edit_count);
    plan->generic_count = 0;
    for (int k = 0; k < tuned->generic_count; k++)
        *ARENA_PUSH(a, plan->generics, plan->generic_count) = tuned->generics[k];
    for (int first = 0, end = 0; first < plan->edit_count; first = end) {
        while (end < plan->edit_count && plan->edits[end].items[0] == plan->edits[first].items[0])
            end++;
        generalize_scop(a, plan, plan->edits + first, end - first);
    }
    return plan;
}
