#include "cfront/scop/regions.h"

#include "cfront/scop/allowance.h"
#include "cfront/simplify/exits.h"
#include "cfront/simplify/walk.h"
#include "hbl/program/frame.h"

#include <isl/options.h>
#include <string.h>

/* Fewer do not repay a call of kernels. */
enum { MIN_POINTS = 2048 };

/* What a try at reading some statements showed. */
typedef struct {
    c_missing lacking;
    bool follows_data, steps; /* the latter: it moves a counter or a pointer on from its value before */
} trial;

typedef struct {
    arena *arena;
    const c_function *function;
    const bindings *given;
    scop_list *list;
    hbltile_diag *diag;
    bool fast_math, keeps_arrays, is_survey;
    trial *last;
    c_missing *missing;   /* of the function's own loops, and of those that it calls */
    bool *may_be_skipped; /* whether a run of the function may miss the statements that are being searched */
} finder;

/* Some consecutive statements, and the bytes that they have to themselves. */
typedef struct {
    const c_node *const *items;
    int count, begin, end;
} stretch;

static stretch part_of(stretch whole, int first, int end)
{
    return (stretch){whole.items + first, end - first, first ? whole.items[first - 1]->end : whole.begin,
                     end < whole.count ? whole.items[end]->begin : whole.end};
}

/* It is to be released either way. */
static bool read_scop(const finder *f, stretch run, c_reading_kind reading, scop *s, hbltile_diag *diag)
{
    *s =
        (scop){f->arena,          f->list->isl, f->function, .fast_math = f->fast_math, .keeps_arrays = f->keeps_arrays,
               .reading = reading};
    c_allowance *allowance = c_allowance_start(f->list->isl, C_STEPS_FOR_A_REGION);
    bool read = scop_read(s, run.items, run.count, f->given, diag);
    c_allowance_end(allowance);
    if (isl_ctx_last_error(f->list->isl) == isl_error_quota) {
        isl_ctx_reset_error(f->list->isl);
        read = C_UNSUPPORTED(diag, run.items[0], "the loops are too many or too intricate to analyse at once");
    }
    return read;
}

static void release(found_scop *found)
{
    scop_release(&found->scop);
    if (found->first_pass)
        scop_release(found->first_pass);
}

/* Takes back the scops and the notes that were added since then. */
static void restore(scop_list *list, const scop_list *before)
{
    while (list->count > before->count)
        release(&list->scops[--list->count]);
    list->note_count = before->note_count;
}

static bool try_scop(const finder *f, stretch run, bool keeps, hbltile_diag *diag)
{
    found_scop found = {
        .function = f->function, .begin = run.begin, .end = run.end, .may_be_skipped = *f->may_be_skipped};
    const bool read = read_scop(f, run, C_TO_RUN, &found.scop, diag);
    *f->last = (trial){found.scop.missing, read && scop_follows_data(&found.scop), false};
    for (int k = 0; read && k < found.scop.function->symbol_count; k++)
        f->last->steps |= found.scop.variables[k].is_stepped;
    if (read && keeps)
        *ARENA_PUSH(f->arena, f->list->scops, f->list->count) = found;
    else
        scop_release(&found.scop);
    return read;
}

static bool has_loop(stretch run)
{
    for (int k = 0; k < run.count; k++)
        if (c_node_has_loop(run.items[k]))
            return true;
    return false;
}

/* A statement that sets an integer or a pointer comes between scops, so that those after it can take that as given. */
static bool sets_size(const c_node *n)
{
    for (int k = 0; n->kind == C_DECLARATIONS && k < n->count; k++)
        if (sets_size(n->children[k]))
            return true;
    const c_node *name = n->kind == C_VARIABLE && n->count ? n : c_node_assigns(n) ? n->children[0] : NULL;
    return name && name->symbol && (name->symbol->type.kind != C_TYPE_REAL || name->symbol->type.rank);
}

/* In a survey the file's other functions have their own turn, so a call needs no second copy of their kernels. */
static bool calls_surveyed(const finder *f, const c_node *n)
{
    for (int k = 0; !n->is_loop && k < n->count; k++)
        if (calls_surveyed(f, n->children[k]))
            return true;
    return f->is_survey && n->callee && n->callee->source == f->function->source && c_node_has_loop(n);
}

static void add_note(const finder *f, const hbltile_diag *refusal)
{
    scop_list *list = f->list;
    for (const hbltile_diag *note = list->notes; note < list->notes + list->note_count; note++)
        if (note->line == refusal->line && note->column == refusal->column)
            return;
    *ARENA_PUSH(f->arena, list->notes, list->note_count) = *refusal;
}

/* Statements that are scops alone may still be none together, if one changes what another takes as a size. */
static bool add_run(const finder *f, stretch run)
{
    if (!has_loop(run) || try_scop(f, run, true, f->diag))
        return true;
    return run.count > 1 && add_run(f, part_of(run, 0, run.count / 2)) &&
           add_run(f, part_of(run, run.count / 2, run.count));
}

static bool search(const finder *f, stretch all, bool is_asked_for);

static bool search_inside(const finder *f, const c_node *n)
{
    if (n->is_inlined)
        return true;
    if (n->kind == C_BLOCK)
        return search(f, (stretch){n->children, n->count, n->begin + 1, n->end - 1}, false);

    finder inside = *f; /* a branch or a loop that no scop holds */
    inside.may_be_skipped = &(bool){true};
    for (int k = 0; k < n->count; k++)
        if (c_node_has_loop(n->children[k]) && !search_inside(&inside, n->children[k]))
            return false;
    return true;
}

static bool has_plain_work(const scop *s)
{
    double points = 0;
    for (int k = 0; k < s->statement_count; k++)
        points += set_size(s->arena, s->statements[k].domain);
    return points >= MIN_POINTS && !scop_follows_data(s);
}

/* A loop that follows data is a scop of its own, unless that would cost the loops inside it their kernels. */
static bool add_alone(const finder *f, stretch own)
{
    scop_list *list = f->list;
    const scop_list before = *list;
    finder inside = *f;
    inside.missing = (c_missing[]){{.count = 0}, {.count = 0}};
    bool has_better = false;
    const bool searched = f->last->follows_data && search_inside(&inside, own.items[0]);
    for (int k = before.count; searched && k < list->count; k++)
        has_better |= list->scops[k].scop.reading == C_TO_RUN && has_plain_work(&list->scops[k].scop);
    if (has_better) {
        diag_set(f->diag, HBLTILE_UNSUPPORTED, own.items[0]->at, "a subscript or a limit in this loop is not affine");
        add_note(f, f->diag);
        return true;
    }

    restore(list, &before);
    return add_run(f, own);
}

static bool has_sure_access(const scop *s)
{
    for (const c_access *x = s->accesses; s->reading == C_TO_RUN && x != s->accesses + s->access_count; x++)
        if (x->variable->rank && !x->data_tests && isl_map_is_empty(x->map) == isl_bool_false)
            return true;
    return false;
}

/* For a loop that is refused, with the reason in the finder. If nothing comes of the loops inside it either, it may
 * still have a bound. */
static bool add_refused(const finder *f, stretch own)
{
    scop_list *list = f->list;
    const scop_list before = *list;
    found_scop found = {.function = f->function, .obstacle = *f->diag, .may_be_skipped = *f->may_be_skipped};
    add_note(f, f->diag);
    if (!search_inside(f, own.items[0]))
        return false;
    bool is_wanted = own.items[0]->is_loop && !f->keeps_arrays;
    for (int k = before.count; k < list->count; k++)
        is_wanted &= !has_sure_access(&list->scops[k].scop);
    if (!is_wanted)
        return true;

    hbltile_diag refusal;
    bool read = read_scop(f, own, C_ALL_PASSES, &found.scop, &refusal);
    if (read && found.scop.may_end_early)
        read = read_scop(f, own, C_FIRST_PASS, found.first_pass = ARENA_NEW(f->arena, scop, 1), &refusal);
    if (read) {
        restore(list, &before);
        *ARENA_PUSH(f->arena, list->scops, list->count) = found;
        return true;
    }
    if (found.scop.missing.count && list->count == before.count) {
        restore(list, &before);
        add_note(f, &refusal);
    }
    release(&found);
    return true;
}

/* The sizes may rule out a guard's way out. A mark in its place is refused unless they do. */
static bool may_leave(const finder *f, const c_node *n)
{
    if (!c_may_leave_function(n))
        return false;
    if (n->kind != C_IF || n->count > 2)
        return true;
    const c_node *mark = c_node_make(f->arena, n, C_UNREACHED, "a way out", NULL, NULL, NULL);
    const c_node *guard = c_node_make(f->arena, n, C_IF, NULL, n->children[0], mark, NULL);
    hbltile_diag unsaid;
    return !try_scop(f, (stretch){&guard, 1, n->begin, n->end}, false, &unsaid);
}

static bool search(const finder *f, stretch all, bool is_asked_for)
{
    int first = 0;
    for (int k = 0; k < all.count; k++) {
        const c_node *n = all.items[k];
        const bool separates = sets_size(n) || (!is_asked_for && n->is_inlined && calls_surveyed(f, n)),
                   loops = c_node_has_loop(n);
        const bool is_scop = !separates && try_scop(f, part_of(all, k, k + 1), false, f->diag);
        if (is_scop && (!f->last->follows_data || f->keeps_arrays) && !f->last->steps)
            continue;

        const trial last = separates ? (trial){.steps = false} : *f->last;
        const bool is_refused = !separates && !is_scop && !last.lacking.count;
        for (int m = 0; (is_asked_for || loops) && m < last.lacking.count; m++)
            c_missing_add(f->arena, &f->missing[n->is_inlined && !is_asked_for], last.lacking.at,
                          last.lacking.symbols[m]);
        if (is_refused && (is_asked_for || (loops && !n->is_inlined && f->diag->status != HBLTILE_UNSUPPORTED)))
            return false;
        if (loops && last.lacking.count && n->is_inlined)
            add_note(f, f->diag);

        const hbltile_diag refusal = *f->diag;
        if (!add_run(f, part_of(all, first, k)))
            return false;
        *f->last = last;
        *f->diag = refusal;
        if (is_scop ? !add_alone(f, part_of(all, k, k + 1))
                    : loops && !last.lacking.count &&
                          !(is_refused ? add_refused(f, part_of(all, k, k + 1)) : search_inside(f, n)))
            return false;
        *f->may_be_skipped |= !is_scop && may_leave(f, n);
        first = k + 1;
    }
    return add_run(f, part_of(all, first, all.count));
}

static bool search_between_pragmas(const finder *f, const c_node *n, const c_scop *pragmas)
{
    int first = 0;
    while (first < n->count && n->children[first]->end < pragmas->begin)
        first++;
    if (first < n->count && n->children[first]->begin < pragmas->begin && pragmas->end < n->children[first]->end)
        return search_between_pragmas(f, n->children[first], pragmas);
    int end = first;
    bool straddles = n->kind != C_BLOCK;
    for (; end < n->count && n->children[end]->begin < pragmas->end; end++)
        straddles |= n->children[end]->begin < pragmas->begin || n->children[end]->end > pragmas->end;
    if (straddles)
        return DIAG_FAIL(f->diag, HBLTILE_INVALID, pragmas->at,
                         "a scop must hold whole statements of one block in braces");
    return search(f, (stretch){n->children + first, end - first, pragmas->begin, pragmas->end}, true);
}

static bool has_variable(const c_tree *tree, const char *name)
{
    for (const c_function *f = tree->functions; f < tree->functions + tree->function_count; f++)
        for (int k = 0; k < f->symbol_count; k++) {
            const c_symbol *own = f->symbols[k];
            const size_t length = strlen(own->name);
            if (own->type.rank && strncmp(own->name, name, length) == 0 && strcmp(name + length, "_length") == 0)
                return true;
            const bool has_sizes = own->type.rank && own->type.kind == C_TYPE_INTEGER; /* as cells_0 */
            if (strncmp(own->name, name, length) == 0 &&
                (has_sizes ? !name[length] || name[length] == '_' : !own->type.rank && !name[length]))
                return true;
        }
    return false;
}

static bool check_names(const c_tree *tree, const bindings *given, hbltile_diag *diag)
{
    for (const size_binding *b = given->sizes; b < given->sizes + given->size_count; b++)
        if (!has_variable(tree, b->name))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "'%s' has no scalar variable '%.100s'; a macro is set with -D%.100s=VALUE",
                             tree->functions->name, b->name, b->name);
    return true;
}

bool c_find_scops(arena *a, const c_tree *tree, const bindings *given, bool keeps_arrays, scop_list *list,
                  hbltile_diag *diag)
{
    *list = (scop_list){.isl = isl_ctx_alloc()};
    if (!list->isl)
        arena_exhausted();
    isl_options_set_on_error(list->isl, ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(list->isl, C_STEPS_FOR_A_REGION);
    bool found = check_names(tree, given, diag);
    c_missing missing[2] = {{.count = 0}, {.count = 0}};
    for (const c_function *each = tree->functions; found && each < tree->functions + tree->function_count; each++) {
        const finder f = {a,
                          each,
                          given,
                          list,
                          diag,
                          tree->fast_math,
                          keeps_arrays,
                          tree->is_survey,
                          &(trial){.steps = false},
                          missing,
                          &(bool){false}};
        found = each->scop_count || search_inside(&f, each->body);
        for (int k = 0; found && k < each->scop_count; k++)
            found = search_between_pragmas(&f, each->body, &each->scops[k]);
        if (tree->is_survey && (!found || (missing[0].count && !c_missing_refuse(a, &missing[0], diag)))) {
            add_note(&f, diag);
            found = true;
        }
        missing[0].count = tree->is_survey ? 0 : missing[0].count;
    }
    if (!c_scops_are_sound(list, diag) || !found)
        return false;
    if (tree->is_survey)
        return true;
    if (missing[0].count || (missing[1].count && !list->count))
        return c_missing_refuse(a, &missing[!missing[0].count], diag);
    if (!list->count && list->note_count)
        *diag = list->notes[0];
    else if (!list->count)
        diag_set(diag, HBLTILE_INVALID, tree->functions->body->at, "there are no loops to work on in '%s'",
                 tree->functions->name);
    return list->count > 0;
}

bool c_scops_are_sound(const scop_list *list, hbltile_diag *diag)
{
    const enum isl_error error = isl_ctx_last_error(list->isl);
    const position at = list->count ? list->scops[0].scop.items[0].written->at : NOWHERE;
    if (error == isl_error_quota)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at, "the loops are too many or too intricate to analyse at once");
    return error == isl_error_none || DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at, "isl cannot analyse the loops: %s",
                                                isl_ctx_last_error_msg(list->isl));
}

void c_release_scops(scop_list *list)
{
    for (int k = 0; k < list->count; k++)
        release(&list->scops[k]);
    isl_ctx_free(list->isl);
}
