#include "cfront/edits.h"

#include "cfront/macro_guard.h"
#include "cfront/simplify/walk.h"

#include <ctype.h>
#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The next byte that is not in a comment or a literal. */
static int next_byte(const char *source, int at, int limit)
{
    const char *ending = starts_with(source + at, "//") ? "\n" : starts_with(source + at, "/*") ? "*/" : NULL;
    if (ending) {
        const char *found = strstr(source + at + 2, ending);
        return found ? (int)(found - source) + (*ending == '*' ? 2 : 0) : limit;
    }
    if (source[at] != '"' && source[at] != '\'')
        return at + 1;
    const char quote = source[at++];
    for (; at < limit && source[at] != quote && source[at] != '\n'; at++)
        at += source[at] == '\\';
    return at + 1;
}

/* Past a statement's last byte. libclang leaves out a final `;`, and stops at the start of a macro's arguments. */
static int end_of_statement(const char *source, int reported, int limit)
{
    if (reported > 0 && strchr(";}", source[reported - 1]))
        return reported;
    for (int at = reported, depth = 0; at >= 0 && at < limit; at = next_byte(source, at, limit)) {
        depth += (source[at] == '(') - (source[at] == ')');
        if (source[at] == ';' && depth <= 0)
            return at + 1;
    }
    return -1;
}

typedef struct {
    bool has_pragma, has_openmp, is_balanced;
    bool has_team; /* an OpenMP directive other than `parallel for` and `simd`, so threads may run the code around it */
    bool starts_team, shares_work; /* `parallel`; one that has a team do each piece of what follows only once */
    bool has_foreign;              /* one of OpenACC, or one of OpenMP whose meaning one thread alone does not keep */
} directives;

/* `words` follows `#pragma omp`. */
static bool is_foreign(const char *words)
{
    static const char *const plain[] = {"parallel", "for",     "simd",   "single", "master",
                                        "critical", "barrier", "atomic", "flush"};
    bool is = true;
    for (size_t k = 0; k < sizeof plain / sizeof *plain; k++)
        is = is && !starts_with(words, plain[k]);
    const char *second = words + strcspn(words, " \t\n");
    second += strspn(second, " \t");
    if (starts_with(words, "parallel") && starts_with(second, "for"))
        return false;

    /* Under `default(none)`, a block may name only the variables that are listed. */
    for (const char *at = words; *at && (*at != '\n' || at[-1] == '\\' || starts_with(at - 2, "\\\r")); at++)
        is |= starts_with(at, "none") || starts_with(at, "sections") || starts_with(at, "task");
    return is;
}

static directives directives_in(const char *source, int begin, int end)
{
    directives found = {.is_balanced = true};
    int depth = 0;
    for (int at = begin; at < end; at = next_byte(source, at, end)) {
        const char *word = source + at + 1;
        if (source[at] != '#' && !starts_with(source + at, "_Pragma"))
            continue;
        word += strspn(word, " \t");
        depth += starts_with(word, "if") - starts_with(word, "endif");
        found.is_balanced &= depth >= starts_with(word, "el");
        if (source[at] == '#' && !starts_with(word, "pragma"))
            continue;
        found.has_pragma = true;
        word += strlen("pragma");
        word += strspn(word, " \t(\"");
        found.has_foreign |= starts_with(word, "acc");
        if (starts_with(word, "omp")) {
            found.has_openmp = true;
            word += strlen("omp");
            word += strspn(word, " \t");
            const char *second = word + strlen("parallel");
            found.has_foreign |= is_foreign(word);
            const bool is_parallel = starts_with(word, "parallel");
            const char *kind = is_parallel ? second + strspn(second, " \t") : word;
            found.has_team |= !starts_with(kind, is_parallel ? "for" : "simd");
            found.starts_team |= is_parallel;
            found.shares_work |= starts_with(kind, "for") || starts_with(kind, "single") || starts_with(kind, "master");
        }
    }
    found.is_balanced &= depth == 0;
    return found;
}

/* Whether the last thing in these bytes, directives apart, is a macro. It may stand for a pragma. */
static bool ends_in_macro(const char *source, int begin, int end)
{
    char last = ';';
    bool in_directive = false;
    for (int at = begin, next; at < end; at = next) {
        next = next_byte(source, at, end);
        if (source[at] == '\\')
            next += (int)strspn(source + next, "\r") + 1;
        else if (source[at] == '#' || source[at] == '\n')
            in_directive = source[at] == '#';
        else if (!in_directive && !strchr("/ \t\r\f\v", source[at]))
            last = source[at];
    }
    return !strchr(";{}", last);
}

/* The scop's analysis takes its local variables to be one thread's. */
static bool is_in_shared_loop(const char *source, const c_node *n, const c_node *inner)
{
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        if (child == inner || child->begin > inner->begin || child->end < inner->end)
            continue;
        const int before = k ? n->children[k - 1]->end : n->begin;
        const bool is_marked = child->is_loop && before >= 0 &&
                               (directives_in(source, before, child->begin).has_openmp ||
                                (n->kind == C_BLOCK && ends_in_macro(source, before, child->begin)));
        if (is_marked || is_in_shared_loop(source, child, inner))
            return true;
    }
    return false;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Whether these bytes have `clause(…, name, …)`. */
static bool is_listed(const char *source, int begin, int end, const char *clause, const char *name)
{
    bool is_in_list = false;
    for (int at = begin; at < end; at++) {
        if (at && is_in_word(source[at - 1]) && is_in_word(source[at]))
            continue;
        if (is_in_list && starts_with(source + at, name) && !is_in_word(source[at + strlen(name)]))
            return true;
        const char *rest = starts_with(source + at, clause) ? source + at + strlen(clause) : "";
        is_in_list = rest[strspn(rest, " \t")] == '(' || (is_in_list && source[at] != ')');
    }
    return false;
}

static bool is_private(const char *source, const c_edit *edit, const char *name)
{
    return is_listed(source, edit->begin, edit->end, "private", name) ||
           is_listed(source, edit->begin, edit->end, "firstprivate", name);
}

/* Whether every thread of a team changes something that they share, so that their number may show in it. The node's
 * directives start at `before`. */
static bool counts_threads(const scop *s, const char *source, const c_edit *edit, const c_node *n, int before,
                           bool is_in_team)
{
    const directives own = directives_in(source, before, n->begin);
    is_in_team |= own.starts_team;
    if (own.shares_work)
        return false;
    if (n->is_inlined) /* its directives are elsewhere, and without these two it would race */
        return is_in_team && (strstr(source, "omp critical") || strstr(source, "omp atomic"));

    const c_node *target = is_in_team && c_node_assigns(n) ? c_array_of(n->children[0]) : NULL;
    if (target && ((target->type.is_pointer && target != n->children[0]) ||
                   !(scop_variable(s, target)->is_inner || is_private(source, edit, target->symbol->spelling))))
        return true;
    for (int k = 0; k < n->count; k++)
        if (counts_threads(s, source, edit, n->children[k],
                           k && n->children[k - 1]->end > n->begin ? n->children[k - 1]->end : n->begin, is_in_team))
            return true;
    return false;
}

/* NULL, or why it matters which thread runs the loops. */
static const char *thread_obstacle(const scop *s, const char *source, const c_edit *edit)
{
    const bool has_openmp = directives_in(source, edit->begin, edit->end).has_openmp;
    for (int k = edit->first_item; has_openmp && k < edit->end_item; k++)
        if (counts_threads(s, source, edit, s->items[k].written,
                           k > edit->first_item ? s->items[k - 1].written->end : edit->begin, false))
            return "every thread of their team changes what the threads share";

    const bool has_threadprivate = strstr(source, "threadprivate");
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        const char *name = v->symbol->spelling;
        if (v->role != C_UNUSED &&
            (v->symbol->is_thread_local ||
             (has_threadprivate && !v->symbol->is_automatic && is_listed(source, 0, edit->end, "threadprivate", name))))
            return arena_format(s->arena, "each thread has its own '%s'", name);

        bool changes = v->is_written && v->symbol->type.rank && !v->symbol->type.is_pointer;
        for (int k = edit->first_item; k < edit->end_item; k++)
            changes |= c_node_sets(s->items[k].written, v->symbol);
        if (has_openmp && changes && v->is_needed && !v->is_inner &&
            !is_listed(source, edit->begin, edit->end, "lastprivate", name) &&
            (v->role == C_ITERATOR || is_private(source, edit, name)))
            return arena_format(s->arena, "OpenMP keeps the value of '%s' from before them, which may be read later",
                                name);
    }
    return NULL;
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
    if (directives_in(source, before, edit->begin).has_pragma) {
        edit->begin = before;
        while (source[edit->begin] != '#' && !starts_with(source + edit->begin, "_Pragma"))
            edit->begin = next_byte(source, edit->begin, edit->end);
    }
    if (ends_in_macro(source, before, edit->begin))
        return "a macro stands before them, which may be a pragma";
    if (is_in_shared_loop(source, s->function->body, s->items[span->first_item].written))
        return "they are inside a loop that threads may share";
    if (!directives_in(source, edit->begin, edit->end).is_balanced)
        return "they begin and end under different `#if`s";
    if (s->function->has_deep_macros)
        return "their macros are nested too deeply to check";
    if (directives_in(source, s->function->begin, s->function->body->end).has_foreign)
        return "the function has OpenACC directives, or OpenMP tasks, sections, targets or `default(none)`";
    return thread_obstacle(s, source, edit);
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
    if (obstacle) {
        diag_set(ARENA_PUSH(s->arena, plan->notes, plan->note_count), HBLTILE_UNSUPPORTED, first->at,
                 "`emit` leaves these loops as written: %s", obstacle);
        return;
    }
    /* A called function may have directives too. In a team of one thread, they all leave the code as it is written. */
    const bool needs_one_thread = s->function->has_inlined_loops ||
                                  directives_in(plan->source, s->function->begin, s->function->body->end).has_team;
    edit.condition = needs_one_thread ? "!HBL_IN_TEAM && " : "";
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
