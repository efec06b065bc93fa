#include "cfront/file.h"

#include "cfront/bound_accesses.h"
#include "cfront/bound_nests.h"
#include "cfront/edits.h"
#include "cfront/harness.h"
#include "cfront/loops/products.h"
#include "cfront/macro_guard.h"
#include "cfront/rows.h"
#include "cfront/scop/allowance.h"
#include "cfront/translate/footprint.h"

#include <stdlib.h>
#include <string.h>

static c_routine routine_of(const scop *s, const c_piece *piece, const char *name)
{
    const program *p = piece->program.program;
    const c_routine routine = {name, p, ARENA_NEW(s->arena, c_result, p->output_count), piece->echo->may_meet_nan};
    for (int o = 0; o < p->output_count - routine.may_meet_nan; o++) {
        const c_variable *v = scop_variable_named(s, p->outputs[o]->array->name);
        if (v->rank && !v->symbol->type.has_row_pointers)
            routine.results[o] = c_result_of(s, piece->has, v);
    }
    return routine;
}

static void add_routines(const scop *s, const c_piece *whole, c_file_plan *plan)
{
    for (const c_piece *piece = whole->parts; piece < whole->parts + whole->count; piece++) {
        const char *name = arena_format(s->arena, "hbl_loops%d", plan->routine_count + 1);
        if (piece->echo)
            *ARENA_PUSH(s->arena, plan->routines, plan->routine_count) = routine_of(s, piece, name);
        if (piece->tiles && piece->tiles->products)
            c_add_product_routines(s->arena, piece->tiles->products, plan);
        add_routines(s, piece, plan);
    }
}

static int last_line_of(const c_node *n)
{
    int line = n->at.line;
    for (int k = 0; k < n->count; k++) {
        const int own = last_line_of(n->children[k]);
        line = own > line ? own : line;
    }
    return line;
}

static c_region region_of_scop(const scop *s, const c_aliases *aliases)
{
    int first = 0;
    while (s->items[first].first == s->items[first].end && first < s->item_count - 1)
        first++;
    c_region region = {s->function->name, s->items[first].written->at,
                       last_line_of(s->items[s->item_count - 1].written), .accesses = c_accesses_of(s, aliases)};
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->role == C_SIZE)
            *ARENA_PUSH(s->arena, region.sizes, region.size_count) =
                (size_binding){v->symbol->name, (double)v->size, true, v->size};
    return region;
}

/* An echo that the language refuses, for its length, is still worth reading. */
static void add_echo(const scop *s, const item_order *orders, c_region *region)
{
    hbltile_diag unsaid;
    echoed whole = {0};
    echo *said = c_echo_whole(s, orders, &unsaid);
    region->echo_is_whole = unsaid.status == HBLTILE_OK;
    c_echo_finish(said, true, &whole, &unsaid);
    region->echo = whole.text;
    region->program = whole.program;
}

/* A run that ends early may leave any result unwritten. */
static void add_bound_alone(const found_scop *found, c_file_plan *plan)
{
    const scop *s = &found->scop, *first = found->first_pass;
    c_region *region = &plan->regions[plan->region_count - 1];
    const hbltile_diag *reason = &found->obstacle;
    diag_set(ARENA_PUSH(s->arena, plan->notes, plan->note_count), reason->status,
             (position){reason->line, reason->column}, "these loops get no kernels: %s", reason->message);
    region->follows_data = true;
    region->echo = arena_format(s->arena, "# line %d is left out: %s\n", reason->line, reason->message);
    if (!first)
        return;

    for (int k = 0; k < first->function->symbol_count; k++)
        first->variables[k].is_live = false;
    const c_aliases aliases = c_aliases_of(first);
    region->all_passes = ARENA_COPY(s->arena, &region->accesses, 1);
    region->accesses = c_accesses_of(first, &aliases);
    region->accesses.stops_early = true;
}

static bool add_region(const found_scop *found, const c_input *input, const bindings *given, c_file_plan *plan,
                       hbltile_diag *diag)
{
    const scop *s = &found->scop;
    const c_aliases aliases = c_aliases_of(s);
    *ARENA_PUSH(s->arena, plan->regions, plan->region_count) = region_of_scop(s, &aliases);
    plan->regions[plan->region_count - 1].may_be_skipped = found->may_be_skipped;
    if (aliases.twin)
        diag_set(ARENA_PUSH(s->arena, plan->notes, plan->note_count), HBLTILE_UNSUPPORTED,
                 plan->regions[plan->region_count - 1].at,
                 "'%s' and '%s' may be one array here, so the figures of these loops leave out one or both",
                 aliases.first->symbol->spelling, aliases.twin->symbol->spelling);
    if (s->reading != C_TO_RUN) {
        add_bound_alone(found, plan);
        return true;
    }

    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++)
        if (x->variable->symbol->type.has_row_pointers && plan->prelude == c_guard_helper)
            plan->prelude = arena_format(s->arena, "%s%s", c_guard_helper, c_row_helpers);
    item_order *orders = c_orders_of(s);
    c_layout layout;
    const bool added = c_pieces_of(s, orders, input->replaces_all, &layout, diag) &&
                       c_add_bound_nests(s, &aliases, orders, &layout, plan, diag);
    if (added) {
        for (int k = 0; k < layout.note_count; k++)
            *ARENA_PUSH(s->arena, plan->notes, plan->note_count) = layout.notes[k];
        for (const c_span *span = layout.spans; span < layout.spans + layout.span_count; span++) {
            add_routines(s, &span->whole, plan);
            c_add_edit(found, span, plan);
        }
        c_add_harness(s, &layout, given, plan);
        add_echo(s, orders, &plan->regions[plan->region_count - 1]);
    }
    c_orders_release(s, orders);
    return added;
}

/* A region that exhausts isl's steps is left out whole, since nothing that isl said of it can be trusted. */
static bool add_region_or_note(const found_scop *found, const c_input *input, const bindings *given, c_file_plan *plan,
                               hbltile_diag *diag)
{
    const c_file_plan before = *plan;
    c_allowance *allowance = c_allowance_start(found->scop.isl, C_STEPS_FOR_A_REGION);
    const bool added = add_region(found, input, given, plan, diag);
    c_allowance_end(allowance);
    if (isl_ctx_last_error(found->scop.isl) != isl_error_quota)
        return added;

    isl_ctx_reset_error(found->scop.isl);
    *plan = before;
    diag_set(diag, HBLTILE_UNSUPPORTED, found->scop.items[0].written->at,
             "the loops are too many or too intricate to analyse at once");
    *ARENA_PUSH(found->scop.arena, plan->notes, plan->note_count) = *diag;
    return true;
}

static void add_macro_guards(arena *a, c_file_plan *plan)
{
    text start = {.arena = a}, end = start;
    for (const c_function *f = plan->tree.functions; f < plan->tree.functions + plan->tree.function_count; f++) {
        text_add(&start, "%s", c_macro_guard_start(a, f));
        text_add(&end, "%s", c_macro_guard_end(a, f));
    }
    plan->macro_prelude = text_string(&start);
    plan->macro_postlude = text_string(&end);
}

static int compare_places(const void *left, const void *right)
{
    const hbltile_diag *l = left, *r = right;
    return l->line != r->line ? l->line - r->line : l->column - r->column;
}

static bindings kept_sizes(arena *a, const bindings *given)
{
    size_binding *sizes = ARENA_COPY(a, given->sizes, given->size_count);
    for (int k = 0; k < given->size_count; k++)
        sizes[k].name = arena_format(a, "%s", sizes[k].name);
    return (bindings){.size_count = given->size_count, .sizes = sizes, .default_extent = given->default_extent};
}

bool c_file_read(arena *a, const c_input *input, const bindings *given, c_file_plan *plan, hbltile_diag *diag)
{
    *plan = (c_file_plan){.source = input->source, .length = input->length, .prelude = c_guard_helper};
    plan->given = kept_sizes(a, given);
    plan->replaces_all = input->replaces_all;
    if (!c_tree_read(a, input, &plan->tree, diag))
        return false;
    scop_list list;
    bool read = c_find_scops(a, &plan->tree, given, false, &list, diag);
    for (const hbltile_diag *note = list.notes; read && note < list.notes + list.note_count; note++)
        diag_set(ARENA_PUSH(a, plan->notes, plan->note_count), note->status, (position){note->line, note->column},
                 "the loops around this stay as written, and get no bound: %s", note->message);
    for (int k = 0; k < plan->tree.unread_count; k++)
        *ARENA_PUSH(a, plan->notes, plan->note_count) = plan->tree.unread[k];
    for (int k = 0; read && k < list.count; k++)
        read = add_region_or_note(&list.scops[k], input, given, plan, diag);
    read = read && (plan->region_count || plan->tree.is_survey);
    add_macro_guards(a, plan);
    if (plan->note_count)
        qsort(plan->notes, (size_t)plan->note_count, sizeof *plan->notes, compare_places);
    read = c_scops_are_sound(&list, diag) && read;
    c_release_scops(&list);
    return read;
}
