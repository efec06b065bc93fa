#include "cfront/directives.h"

#include "cfront/simplify/walk.h"

#include <ctype.h>
#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

int c_next_byte(const char *source, int at, int limit)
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
    const bool is_loop = starts_with(words, "parallel") && starts_with(second, "for");

    /* Under `default(none)`, a block may name only the variables that are listed, and under `default(private)` all are
     * private. */
    for (const char *at = words; *at && (*at != '\n' || at[-1] == '\\' || starts_with(at - 2, "\\\r")); at++)
        is |= starts_with(at, "private)") ||
              (!is_loop && (starts_with(at, "none") || starts_with(at, "sections") || starts_with(at, "task")));
    return is;
}

c_directives c_directives_in(const char *source, int begin, int end)
{
    c_directives found = {.is_balanced = true};
    int depth = 0;
    for (int at = begin; at < end; at = c_next_byte(source, at, end)) {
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
            found.takes_turns |= starts_with(kind, "critical") || starts_with(kind, "atomic");
            found.shares_work |= starts_with(kind, "for") || starts_with(kind, "single") || starts_with(kind, "master");
        }
    }
    found.is_balanced &= depth == 0;
    return found;
}

bool c_ends_in_macro(const char *source, int begin, int end)
{
    char last = ';';
    bool in_directive = false;
    for (int at = begin, next; at < end; at = next) {
        next = c_next_byte(source, at, end);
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
bool c_is_in_shared_loop(const char *source, const c_node *n, const c_node *inner)
{
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        if (child == inner || child->begin > inner->begin || child->end < inner->end)
            continue;
        const int before = k ? n->children[k - 1]->end : n->begin;
        const bool is_marked = child->is_loop && before >= 0 &&
                               (c_directives_in(source, before, child->begin).has_openmp ||
                                (n->kind == C_BLOCK && c_ends_in_macro(source, before, child->begin)));
        if (is_marked || c_is_in_shared_loop(source, child, inner))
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

/* Some bytes of a function: those of an edit, or all of a function that it calls. */
typedef struct {
    arena *arena;
    const c_function *function;
    int begin, end;
    const c_node *team; /* the innermost `parallel` construct around the place at hand, or NULL */
} passage;

static bool is_private(const char *source, int begin, int end, const c_symbol *symbol)
{
    return is_listed(source, begin, end, "private", symbol->spelling) ||
           is_listed(source, begin, end, "firstprivate", symbol->spelling);
}

/* Whether every thread of the team makes this assignment to something shared, so that their number may show in it. */
static bool counts_threads(const passage *p, const c_node *n)
{
    const c_node *target = c_node_assigns(n) ? c_array_of(n->children[0]) : NULL;
    return target && ((target->type.is_pointer && target != n->children[0]) ||
                      !(c_node_declares(p->team, target->symbol) ||
                        is_private(p->function->source, p->begin, p->end, target->symbol)));
}

/* A variable that the statement changes in each thread's copy alone, though its value matters; or NULL. The statement's
 * directives start at `before`. If a macro hides them, any variable may be private. */
static const c_symbol *lost_variable(const passage *p, const c_node *n, int before, bool is_hidden)
{
    const c_function *f = p->function;
    scop alone = {.arena = p->arena, .function = f, .item_count = 1, .items = &(c_item){.written = n}};
    alone.variables = ARENA_NEW(p->arena, c_variable, f->symbol_count);
    for (int k = 0; k < f->symbol_count; k++)
        alone.variables[k].symbol = f->symbols[k];
    scop_find_liveness(&alone);

    for (int k = 0; k < f->symbol_count; k++) {
        const c_symbol *own = f->symbols[k];
        const bool is_array = own->type.rank && !own->type.is_pointer;
        const bool is_named = is_private(f->source, before, n->begin, own);
        if (!(is_array ? is_named && c_stores_to(n, own) : c_node_sets(n, own)) || c_node_declares(n, own))
            continue;
        if (is_listed(f->source, before, n->begin, "firstprivate", own->spelling) && (alone.repeats || n->is_loop))
            return own; /* a pass may read what another left in the copy */
        if (alone.variables[k].is_needed && !is_listed(f->source, before, n->begin, "lastprivate", own->spelling) &&
            (is_named || is_hidden || (n->is_loop && c_is_index_in(n, own))))
            return own;
    }
    return NULL;
}

static const char *obstacle_in(passage p, const c_node *n, int before, bool is_hidden);

/* Those that were inlined under the node. Each has its directives in its own text. */
static const char *obstacle_of_callees(const passage *p, const c_node *n)
{
    const c_function *f = n->callee;
    const char *found = NULL;
    if (f && c_directives_in(f->source, f->begin, f->body->end).has_foreign)
        found = arena_format(p->arena, "'%s' has OpenACC directives, or OpenMP tasks, sections or targets", f->name);
    else if (f && p->team && c_directives_in(f->source, f->begin, f->body->end).takes_turns)
        found = "every thread of their team changes what the threads share"; /* which otherwise would be a race */
    else if (f)
        found = obstacle_in((passage){p->arena, f, f->begin, f->body->end, NULL}, f->body, f->body->begin, false);
    for (int k = 0; !found && k < n->count; k++)
        found = obstacle_of_callees(p, n->children[k]);
    return found;
}

static const char *obstacle_in(passage p, const c_node *n, int before, bool is_hidden)
{
    const char *source = p.function->source;
    const c_directives own = c_directives_in(source, before, n->begin);
    const c_symbol *lost = own.has_openmp || is_hidden ? lost_variable(&p, n, before, is_hidden) : NULL;
    if (lost)
        return arena_format(p.arena, "OpenMP keeps the value of '%s' from before them, which may be read later",
                            lost->spelling);

    p.team = own.shares_work ? NULL : own.starts_team ? n : p.team;
    if (n->is_inlined)
        return obstacle_of_callees(&p, n);
    if (p.team && counts_threads(&p, n))
        return "every thread of their team changes what the threads share";

    const char *found = NULL;
    for (int k = 0; !found && k < n->count; k++) {
        const c_node *child = n->children[k];
        const int start = k && n->children[k - 1]->end > n->begin ? n->children[k - 1]->end : n->begin;
        const bool follows_macro = n->kind == C_BLOCK && child->is_loop && start >= 0 && start < child->begin &&
                                   c_ends_in_macro(source, start, child->begin);
        found = obstacle_in(p, child, start < 0 ? child->begin : start, follows_macro);
    }
    return found;
}

const char *c_thread_obstacle(const scop *s, const c_edit *edit)
{
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->role != C_UNUSED && v->symbol->is_thread_local)
            return arena_format(s->arena, "each thread has its own '%s'", v->symbol->spelling);

    const passage all = {s->arena, edit->function, edit->begin, edit->end, NULL};
    const char *found = NULL;
    for (int k = edit->first_item; !found && k < edit->end_item; k++)
        found = obstacle_in(all, s->items[k].written, k > edit->first_item ? s->items[k - 1].written->end : edit->begin,
                            false);
    return found;
}
