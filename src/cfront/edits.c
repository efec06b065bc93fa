#include "cfront/edits.h"

#include "cfront/directives.h"
#include "cfront/macro_guard.h"

#include <string.h>

/* Past a statement's last byte. libclang leaves out a final `;`, and stops at the start of a macro's arguments. */
static int end_of_statement(const char *source, int reported, int limit)
{
    if (reported > 0 && strchr(";}", source[reported - 1]))
        return reported;
    for (int at = reported, depth = 0; at >= 0 && at < limit; at = c_next_byte(source, at, limit)) {
        depth += (source[at] == '(') - (source[at] == ')');
        if (source[at] == ';' && depth <= 0)
            return at + 1;
    }
    return -1;
}

static int indent_at(const char *source, int at)
{
    int columns = 0;
    for (; at > 0 && strchr(" \t", source[at - 1]); at--)
        columns += source[at - 1] == '\t' ? 4 : 1;
    return columns;
}

/* NULL, or why the span cannot be wrapped. A pragma before a loop belongs to it. */
static const char *find_bytes(const found_scop *found, const c_span *span, const char *source, c_edit *edit)
{
    const scop *s = &found->scop;
    const int before = span->first_item ? s->items[span->first_item - 1].written->end : found->begin;
    const int after = span->end_item < s->item_count ? s->items[span->end_item].written->begin : found->end;
    edit->begin = s->items[span->first_item].written->begin;
    edit->end = end_of_statement(source, s->items[span->end_item - 1].written->end, after);
    if (before < 0 || edit->begin < before || edit->end <= edit->begin || edit->end > after)
        return "a macro or an included file joins them to other code";
    if (c_directives_in(source, before, edit->begin).has_pragma) {
        edit->begin = before;
        while (source[edit->begin] != '#' && strncmp(source + edit->begin, "_Pragma", strlen("_Pragma")) != 0)
            edit->begin = c_next_byte(source, edit->begin, edit->end);
    }
    if (c_ends_in_macro(source, before, edit->begin))
        return "a macro stands before them, which may be a pragma";
    if (c_is_in_shared_loop(source, s->function->body, s->items[span->first_item].written))
        return "they are inside a loop that threads may share";
    if (!c_directives_in(source, edit->begin, edit->end).is_balanced)
        return "they begin and end under different `#if`s";
    if (s->function->has_deep_macros)
        return "their macros are nested too deeply to check";
    if (c_directives_in(source, s->function->begin, s->function->body->end).has_foreign)
        return "the function has OpenACC directives, or OpenMP tasks, sections, targets or `default(none)`";
    return c_thread_obstacle(s, edit);
}

static void note_other_files(const scop *s, const c_node *first, c_file_plan *plan)
{
    text paths = {.arena = s->arena};
    for (int k = 0; k < s->function->borrowed_count; k++)
        if (!strstr(text_string(&paths), s->function->borrowed[k]->path))
            text_add(&paths, "%s%s", paths.length ? ", " : "", s->function->borrowed[k]->path);
    if (paths.length)
        diag_set(ARENA_PUSH(s->arena, plan->notes, plan->note_count), HBLTILE_UNSUPPORTED, first->at,
                 "functions of other files may be written into the new loops, so emit again if you edit %.600s",
                 text_string(&paths));
}

void c_add_edit(const found_scop *found, const c_span *span, c_file_plan *plan)
{
    const scop *s = &found->scop;
    const c_node *first = s->items[span->first_item].written;
    c_edit edit = {
        .generic = "", .function = found->function, .first_item = span->first_item, .end_item = span->end_item};
    for (int k = 0; k < s->item_count; k++)
        *ARENA_PUSH(s->arena, edit.items, edit.item_count) = s->items[k].written;
    const char *obstacle = find_bytes(found, span, plan->source, &edit);
    const bool needs_threads = !plan->replaces_all && c_only_shares(span);
    if (!obstacle && needs_threads && c_directives_in(plan->source, edit.begin, edit.end).starts_team)
        obstacle = "they have threads already, and would gain nothing else";
    if (obstacle) {
        diag_set(ARENA_PUSH(s->arena, plan->notes, plan->note_count), HBLTILE_UNSUPPORTED, first->at,
                 "`emit` leaves these loops as written: %s", obstacle);
        return;
    }
    note_other_files(s, first, plan);

    /* A called function may have directives too. In a team of one thread, they all leave the code as it is written. */
    const bool needs_one_thread = s->function->has_inlined_loops ||
                                  c_directives_in(plan->source, s->function->begin, s->function->body->end).has_team;
    edit.condition = needs_threads      ? "!HBL_IN_TEAM && HBL_MAX_THREADS > 1 && "
                     : needs_one_thread ? "!HBL_IN_TEAM && "
                                        : "";
    const int indent = indent_at(plan->source, first->begin);
    edit.depth = (indent + 3) / 4;
    text before = {.arena = s->arena, .depth = edit.depth};
    const c_printer p = {.scop = s, .out = &before};
    text_add(&before, "{ " C_TUNED_MARK " Unless one of these tests holds, the loops run as written. */\n");
    text_add(&before, "#if %s\n", c_macro_guard_condition(s->arena, s->function));
    text_open(&before, "if (%s%s)", edit.condition, c_guard(&p, span));
    c_write_span(&p, span, plan);
    before.depth--;
    text_line(&before, "} else");
    edit.tuned = text_string(&before);

    before = (text){.arena = s->arena, .depth = edit.depth};
    text_add(&before, "#endif\n");
    text_line(&before, "{");
    text_add(&before, "%*s", edit.begin == first->begin ? indent : 0, "");
    edit.before = text_string(&before);
    edit.after = arena_format(s->arena, "\n%*s}}", indent, "");
    *ARENA_PUSH(s->arena, plan->edits, plan->edit_count) = edit;
}
