#include "tiler/schedule_text.h"

#include "base/integer.h"
#include "lang/print.h"
#include "loopnest/counting/region.h"
#include "tiler/space.h"

#include <inttypes.h>
#include <string.h>

static bool same_form(const schedule_loop *x, const schedule_loop *y)
{
    return x->modulo == y->modulo && affine_equal(&x->along, &y->along);
}

/* The index that a loop runs along, or -1 if its form is anything else. */
static int index_of(const schedule_loop *cut)
{
    loop_set loops = affine_loops(&cut->along);
    int l = loops ? __builtin_ctz(loops) : 0;
    return !cut->modulo && loops == LOOP_BIT(l) && cut->along.coefficient[l] == 1 ? l : -1;
}

static const char *form_text(arena *a, const nest *n, const schedule_loop *cut)
{
    const char *form = print_affine(a, &cut->along, n);
    if (cut->modulo)
        return arena_format(a, "(%s) mod %" PRId64, form, cut->modulo);
    return index_of(cut) >= 0 ? form : arena_format(a, "(%s)", form);
}

/* The schedule's loops, then those of the nest. */
static schedule with_own_loops(arena *a, const nest *n, const schedule *s)
{
    schedule all = *s;
    all.loops = ARENA_NEW(a, schedule_loop, s->loop_count + n->loop_count);
    for (int i = 0; i < s->loop_count; i++)
        all.loops[i] = s->loops[i];
    for (int l = 0; l < n->loop_count; l++)
        all.loops[all.loop_count++] = (schedule_loop){.along = affine_of_loop(l), .step = 1};
    return all;
}

/* The values of a loop's form that a tile spans inside `depth` loops. */
static int64_t span_at(const nest *n, const schedule *s, const schedule_loop *cut, int depth)
{
    int64_t span = schedule_loop_range(cut, n);
    for (int i = 0; i < depth; i++)
        if (same_form(&s->loops[i], cut))
            span = min64(span, s->loops[i].step);
    return span;
}

const char *schedule_tile_text(arena *a, const nest *n, const schedule *s, const traffic *level)
{
    if (level->holding_count == 0)
        return "";
    const int depth = traffic_tile_depth(level);
    const schedule all = with_own_loops(a, n, s);
    const space *sp = space_make(a, n, s, NULL);
    text t = {.arena = a};
    for (int d = 0; d < sp->dim_count; d++) {
        const schedule_loop cut = {.along = sp->dims[d].form};
        text_add(&t, "%s%s=%" PRId64, d ? " " : "", form_text(a, n, &cut), span_at(n, &all, &cut, depth));
    }
    return text_string(&t);
}

typedef struct {
    text *text;
    const nest *nest;
    schedule all;
    int listed; /* the loops that the schedule itself has */
    int level_count;
    const traffic *levels;
    const char *const *level_names;
    const char **variables; /* by loop; NULL for one that is not shown */
} writer;

static bool has_holding(const traffic *level, const holding *h)
{
    for (int k = 0; k < level->holding_count; k++) {
        const holding *other = &level->holdings[k];
        if (other->reference == h->reference && other->depth == h->depth && other->bytes == h->bytes)
            return true;
    }
    return false;
}

/* One line for all the levels that have this buffer, written when the outermost of them asks. */
static void write_holding(const writer *w, int asking, const holding *h)
{
    text names = {.arena = w->text->arena};
    for (int level = 0; level < w->level_count; level++)
        if (has_holding(&w->levels[level], h)) {
            if (level > asking)
                return;
            text_add(&names, "%s%s", names.length ? ", " : "", w->level_names[level]);
        }
    text_line(w->text, "# in %s: %" PRId64 " byte%s of %s%s", text_string(&names), h->bytes, h->bytes == 1 ? "" : "s",
              print_reference(names.arena, &w->nest->references[h->reference], w->nest), h->slides ? ", sliding" : "");
}

static void write_holdings(const writer *w, int depth)
{
    arena *a = w->text->arena;
    const reference *references = w->nest->references;
    for (int level = w->level_count - 1; level >= 0; level--)
        for (int k = 0; k < w->levels[level].holding_count; k++)
            if (w->levels[level].holdings[k].depth == depth)
                write_holding(w, level, &w->levels[level].holdings[k]);
    for (int k = 0; k < w->all.pack_count; k++)
        if (w->all.packs[k].depth == depth)
            text_line(w->text, "pack %s", print_reference(a, &references[w->all.packs[k].reference], w->nest));
}

static bool is_taken(const writer *w, const char *name, int before)
{
    bool taken = false;
    for (int l = 0; l < w->nest->loop_count; l++)
        taken |= strcmp(w->nest->loops[l].name, name) == 0;
    for (int i = 0; i < before; i++)
        taken |= w->variables[i] && strcmp(w->variables[i], name) == 0;
    return taken;
}

/* A loop of step 1 is named by its form, and a tile loop by its indices and a number, such as i0 or hw1. */
static const char *variable_name(const writer *w, int i)
{
    arena *a = w->text->arena;
    const schedule_loop *cut = &w->all.loops[i];
    if (cut->step == 1)
        return form_text(a, w->nest, cut);
    text stem = {.arena = a};
    loop_set loops = affine_loops(&cut->along);
    FOR_EACH_LOOP (l, loops)
        text_add(&stem, "%s", w->nest->loops[l].name);
    for (int number = 0;; number++) {
        const char *name = arena_format(a, "%s%d", text_string(&stem), number);
        if (!is_taken(w, name, i))
            return name;
    }
}

static void write_loop(const writer *w, int i)
{
    static const char *const roles[] = {"", "parallel ", "unrolled ", "vector ", "block "};
    arena *a = w->text->arena;
    const schedule_loop *cut = &w->all.loops[i];
    interval range = cut->modulo ? (interval){0, cut->modulo - 1} : affine_range(&cut->along, w->nest);
    const char *from = arena_format(a, "%" PRId64, range.low), *to = arena_format(a, "%" PRId64, range.high + 1);
    for (int k = 0; k < i; k++)
        if (w->variables[k] && same_form(&w->all.loops[k], cut)) {
            from = w->variables[k];
            to = arena_format(a, "%s+%" PRId64, from, w->all.loops[k].step);
        }
    const char *by = cut->step > 1 ? arena_format(a, " by %" PRId64, cut->step) : "";
    const char *along =
        cut->step > 1 && index_of(cut) < 0 ? arena_format(a, " along %s", form_text(a, w->nest, cut)) : "";
    text_line(w->text, "%sfor %s in [%s, %s)%s%s", roles[cut->role], w->variables[i], from, to, by, along);
    w->text->depth++;
}

/* Whether loop i can make more than one trip. The nest's own loops cannot, once each dimension has a step of 1. */
static bool is_shown(const writer *w, const space *sp, int i)
{
    const schedule_loop *cut = &w->all.loops[i];
    if (i < w->listed)
        return cut->step < span_at(w->nest, &w->all, cut, i);
    int l = i - w->listed;
    for (int d = 0; d < sp->dim_count; d++)
        if (space_loop_follows(sp, l, d) &&
            span_at(w->nest, &w->all, &(schedule_loop){.along = sp->dims[d].form}, i) > 1)
            return true;
    return false;
}

void schedule_text(text *t, const nest *n, const schedule *s, int level_count, const traffic *levels,
                   const char *const *level_names)
{
    if (nest_box_points(n) == 0) {
        text_line(t, "# no iterations");
        return;
    }
    writer w = {t, n, with_own_loops(t->arena, n, s), s->loop_count, level_count, levels, level_names, NULL};
    w.variables = ARENA_NEW(t->arena, const char *, w.all.loop_count);
    const space *sp = space_make(t->arena, n, s, NULL);
    int depth = t->depth;
    write_holdings(&w, 0);
    for (int i = 0; i < w.all.loop_count; i++) {
        if (is_shown(&w, sp, i)) {
            w.variables[i] = variable_name(&w, i);
            write_loop(&w, i);
        }
        write_holdings(&w, i + 1);
    }
    text_line(t, "%s", n->body ? print_nest(t->arena, n) : "the statement");
    t->depth = depth;
}
