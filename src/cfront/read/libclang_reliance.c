/* A function's meaning rests on its own text, that of the declarations that it uses, and so on the macros in those
 * texts and in the `#if`s in and around them.
 *
 * A macro that is defined at most once, and never undefined, is *settled*: it is enough that it ends the file with the
 * same expansion, however it came by that. Any other must start the file as it did, and all that decides its `#define`s
 * and `#undef`s must hold too. */
#include "cfront/read/libclang_reliance.h"

#include "base/text.h"
#include "loopnest/table.h"

#include <string.h>

enum { MAX_MACRO_DEPTH = 200 };

/* Each includes those before it. */
typedef enum { UNUSED, IN_CODE, IS_DEFINED_TESTED, VALUE_TESTED } reliance;

typedef struct {
    bool is_function_like;
    token_list parameters, body;
} definition;

typedef struct {
    int count;
    CXCursor *definitions; /* in the user's files */
    const CXCursor *first; /* the definition that the file starts with, if any */
    bool is_systems, is_undefined_somewhere, is_defined_late;
    enum { UNKNOWN, QUOTABLE, UNQUOTABLE } quoting;
    reliance level;
    int state; /* its place among the function's macro states, from 1 */
} macro;

/* From an `#if` to its `#endif`, as places among a file's tokens. */
typedef struct {
    const user_file *file;
    int first, last, outer; /* the last is a place among the conditionals, or -1 */
    int count, *tests;      /* where each `#if` and `#elif` starts */
    bool has_code;          /* and not only pragmas */
    bool is_relied_on;
} conditional;

typedef struct {
    const c_unit *unit;
    arena *arena;
    const cursor_list *top;
    file_list files;
    c_function *function;
    table macros, seen;
    int conditional_count, name_count, depth;
    conditional *conditionals;
    const char **names; /* of the macros that the user defines */
    bool pastes, is_borrowed;
} tracer;

static macro *macro_named(tracer *t, const char *name)
{
    void **slot = table_slot(&t->macros, name, strlen(name));
    if (!*slot)
        *slot = ARENA_NEW(t->arena, macro, 1);
    return *slot;
}

static bool is_new(tracer *t, const void *key, size_t length)
{
    void **slot = table_slot(&t->seen, key, length);
    const bool is = !*slot;
    *slot = t;
    return is;
}

static bool is_word(const c_token *token, const char *word)
{
    return strcmp(token->text, word) == 0;
}

static void list_definitions(tracer *t)
{
    bool is_late = false;
    for (const CXCursor *cursor = t->top->items; cursor < t->top->items + t->top->count; cursor++) {
        if (cursor->kind < CXCursor_FirstPreprocessing || cursor->kind > CXCursor_LastPreprocessing)
            continue;
        is_late |= libclang_begin(t->unit, *cursor, NULL) >= t->function->begin;
        if (cursor->kind != CXCursor_MacroDefinition)
            continue;

        const char *name = libclang_text(t->arena, libclang.getCursorSpelling(*cursor));
        const CXSourceLocation location = libclang.getCursorLocation(*cursor);
        macro *m = macro_named(t, name);
        CXFile file;
        libclang.getExpansionLocation(location, &file, NULL, NULL, NULL);
        m->is_defined_late |= is_late && !m->first && !m->count && !m->is_systems;
        if (!file)
            m->first = libclang_is_undefined(t->unit, name) ? NULL : cursor;
        else if (libclang.Location_isInSystemHeader(location))
            m->is_systems = true;
        else
            *ARENA_PUSH(t->arena, m->definitions, m->count) = *cursor;
        if (m->count || (m->first && *name != '_'))
            *ARENA_PUSH(t->arena, t->names, t->name_count) = name;
    }
}

static void list_directives(tracer *t, const user_file *file)
{
    const token_list tokens = file->tokens;
    int open = -1;
    for (int at = 0; at < tokens.count; at = libclang_line_end(tokens, at)) {
        const char *word = libclang_directive(tokens, at);
        word = word ? word : "";
        const bool opens = strncmp(word, "if", 2) == 0;
        if (opens) {
            *ARENA_PUSH(t->arena, t->conditionals, t->conditional_count) =
                (conditional){.file = file, .first = at, .last = at, .outer = open};
            open = t->conditional_count - 1;
        }
        if (strcmp(word, "undef") == 0 && at + 2 < tokens.count)
            macro_named(t, tokens.items[at + 2].text)->is_undefined_somewhere = true;
        if (open < 0)
            continue;

        conditional *c = &t->conditionals[open];
        c->last = at;
        if (opens || strncmp(word, "elif", 4) == 0) {
            *ARENA_PUSH(t->arena, c->tests, c->count) = at;
        } else if (strcmp(word, "endif") == 0) {
            open = c->outer;
            if (open >= 0)
                t->conditionals[open].has_code |= c->has_code;
        } else {
            c->has_code |= strcmp(word, "else") != 0 && strcmp(word, "pragma") != 0;
        }
    }
}

static definition definition_at(const tracer *t, CXCursor cursor)
{
    const token_list all = libclang_tokens(t->unit, libclang.getCursorExtent(cursor));
    definition d = {.is_function_like = all.count > 1 && is_word(&all.items[1], "(") && !all.items[1].follows_space};
    int body = 1;
    while (d.is_function_like && body < all.count && !is_word(&all.items[body - 1], ")"))
        body++;
    d.parameters = (token_list){d.is_function_like ? body - 3 : 0, all.items + 2};
    d.body = (token_list){all.count - body, all.items + body};
    return d;
}

static bool is_parameter(const definition *d, const c_token *token)
{
    for (int k = 0; k < d->parameters.count; k++)
        if (is_word(&d->parameters.items[k], token->text))
            return true;
    return false;
}

static const CXCursor *last_definition(const macro *m)
{
    return m->count ? &m->definitions[m->count - 1] : m->first;
}

/* Whether its expansion, with numbers for arguments, can be made a string without an error. */
static bool is_quotable(tracer *t, macro *m, int depth)
{
    if (m->quoting != UNKNOWN || !last_definition(m))
        return m->quoting != UNQUOTABLE;
    m->quoting = QUOTABLE;

    const token_list body = definition_at(t, *last_definition(m)).body;
    bool is = depth < MAX_MACRO_DEPTH;
    int nesting = 0;
    for (const c_token *token = body.items; is && token < body.items + body.count; token++) {
        nesting += is_word(token, "(") - is_word(token, ")");
        const bool pastes_sign = is_word(token, "##") && !is_word(token - 1, ",") &&
                                 (token[-1].kind == CXToken_Punctuation || token[1].kind == CXToken_Punctuation);
        is = nesting >= 0 && !pastes_sign && !is_word(token, "_Pragma") && !is_word(token, "__COUNTER__") &&
             (token->kind != CXToken_Identifier || is_quotable(t, macro_named(t, token->text), depth + 1));
    }
    m->quoting = is && !nesting ? QUOTABLE : UNQUOTABLE;
    return m->quoting == QUOTABLE;
}

static const char *spelled(arena *a, token_list tokens)
{
    text all = {.arena = a};
    for (int k = 0; k < tokens.count; k++)
        text_add(&all, "%s%s", k && tokens.items[k].follows_space ? " " : "", tokens.items[k].text);
    return text_string(&all);
}

static c_macro_state state_of(tracer *t, const char *name, macro *m)
{
    const bool is_settled =
        !t->is_borrowed && !m->is_undefined_somewhere && m->count + (m->first != NULL) <= 1 && is_quotable(t, m, 0);
    const CXCursor *cursor = is_settled ? last_definition(m) : m->first;
    c_macro_state state = {name, .at_end = is_settled, .is_defined = cursor || (is_settled && m->is_systems)};
    if (cursor && is_quotable(t, m, 0)) {
        const definition d = definition_at(t, *cursor);
        state.parameters = d.is_function_like ? spelled(t->arena, d.parameters) : NULL;
        state.body = spelled(t->arena, d.body);
    }
    return state;
}

static void rely_on_name(tracer *t, const char *name, reliance level);
static void rely_on_conditionals(tracer *t, const user_file *file, int first, int end);

/* Of the keywords, these two are the ones that people redefine. */
static void rely_on_token(tracer *t, const c_token *token, reliance level)
{
    if (token->kind == CXToken_Identifier || is_word(token, "double") || is_word(token, "float"))
        rely_on_name(t, token->text, level);
}

static void rely_on_body(tracer *t, CXCursor cursor, reliance level)
{
    const definition d = definition_at(t, cursor);
    for (const c_token *token = d.body.items; token < d.body.items + d.body.count; token++) {
        t->pastes |= is_word(token, "##");
        if (!is_parameter(&d, token))
            rely_on_token(t, token, level);
    }
}

/* On whatever decides which of the macro's `#define`s and `#undef`s take effect. */
static void rely_on_directives(tracer *t, const char *name)
{
    for (const user_file *file = t->files.items; file < t->files.items + t->files.count; file++)
        for (int at = 0; at + 2 < file->tokens.count; at++) {
            const char *word = libclang_directive(file->tokens, at);
            if (word && (strcmp(word, "define") == 0 || strcmp(word, "undef") == 0) &&
                is_word(&file->tokens.items[at + 2], name))
                rely_on_conditionals(t, file, at, at + 1);
        }
}

/* These have no definition, but count as defined. */
static bool is_operator(const char *name)
{
    static const char others[] =
        " defined _Pragma __VA_ARGS__ __VA_OPT__ __LINE__ __FILE__ __DATE__ __TIME__ __COUNTER__ ";
    const char *found = strstr(others, name);
    return strncmp(name, "__has_", strlen("__has_")) == 0 || (found && found[-1] == ' ' && found[strlen(name)] == ' ');
}

/* In code, the names of the C library mean what the standard says, whichever of them are macros. */
static void rely_on_name(tracer *t, const char *name, reliance level)
{
    macro *m = macro_named(t, name);
    if (strcmp(name, "assert") == 0 && last_definition(macro_named(t, "NDEBUG")))
        rely_on_name(t, "NDEBUG", IN_CODE);
    const bool is_librarys = !last_definition(m) && (m->is_systems || strncmp(name, "__", 2) == 0);
    if (level <= m->level || is_operator(name) || (level == IN_CODE && is_librarys))
        return;

    c_function *f = t->function;
    m->level = level;
    if (!m->state) {
        const c_macro_state made = state_of(t, name, m);
        *ARENA_PUSH(t->arena, f->macro_states, f->macro_state_count) = made;
        m->state = f->macro_state_count;
    }
    c_macro_state *state = &f->macro_states[m->state - 1];
    const bool is_settled = state->at_end;
    state->chooses_code = level >= IS_DEFINED_TESTED && is_settled && !m->is_defined_late;
    state->is_tested_number = level == VALUE_TESTED && state->body && *state->body && !state->parameters &&
                              !state->body[strspn(state->body, "0123456789")];

    t->depth++;
    f->has_deep_macros |= t->depth > MAX_MACRO_DEPTH;
    for (int k = m->first ? -1 : 0; k < m->count && !f->has_deep_macros; k++)
        rely_on_body(t, k < 0 ? *m->first : m->definitions[k], level == VALUE_TESTED ? level : IN_CODE);
    if (!is_settled && !f->has_deep_macros)
        rely_on_directives(t, name);
    t->depth--;
}

static void rely_on_test(tracer *t, token_list tokens, int at)
{
    const bool asks_if_defined = strstr(libclang_directive(tokens, at), "def");
    for (int k = at + 2; k < libclang_line_end(tokens, at); k++) {
        const c_token *token = &tokens.items[k];
        const bool is_asked = asks_if_defined || is_word(token - 1 - is_word(token - 1, "("), "defined");
        rely_on_token(t, token, is_asked ? IS_DEFINED_TESTED : VALUE_TESTED);
    }
}

static const user_file *file_of(const tracer *t, CXSourceLocation location, int *place)
{
    CXFile file;
    unsigned offset;
    libclang.getExpansionLocation(location, &file, NULL, NULL, &offset);
    for (const user_file *own = t->files.items; file && own < t->files.items + t->files.count; own++) {
        if (!libclang.File_isEqual(own->file, file))
            continue;
        int high = own->tokens.count;
        for (*place = 0; *place < high;) {
            const int middle = (*place + high) / 2;
            if (own->tokens.items[middle].offset < (int)offset)
                *place = middle + 1;
            else
                high = middle;
        }
        return own;
    }
    return NULL;
}

/* On those in or around these tokens, and around each `#include` that leads to them. */
static void rely_on_conditionals(tracer *t, const user_file *file, int first, int end)
{
    for (conditional *c = t->conditionals; c != t->conditionals + t->conditional_count; c++) {
        if (c->file != file || c->first >= end || c->last < first || !c->has_code || c->is_relied_on)
            continue;
        c->is_relied_on = true;
        for (int k = 0; k < c->count; k++)
            rely_on_test(t, file->tokens, c->tests[k]);
    }
    if (!is_new(t, (const void *)&file->file, sizeof file->file))
        return;

    for (const CXCursor *cursor = t->top->items; cursor < t->top->items + t->top->count; cursor++) {
        if (cursor->kind != CXCursor_InclusionDirective ||
            !libclang.File_isEqual(libclang.getIncludedFile(*cursor), file->file))
            continue;
        int at;
        const user_file *includer = file_of(t, libclang.getRangeStart(libclang.getCursorExtent(*cursor)), &at);
        if (!includer)
            continue;
        rely_on_conditionals(t, includer, at, at + 1);
        rely_on_token(t, &includer->tokens.items[at + 2], IN_CODE);
    }
}

static void rely_on_tokens(tracer *t, const user_file *file, int first, int end)
{
    for (int at = first; at < end; at++) {
        if (libclang_directive(file->tokens, at))
            at = libclang_line_end(file->tokens, at) - 1;
        else
            rely_on_token(t, &file->tokens.items[at], IN_CODE);
    }
}

/* The cursor's tokens, with the arguments of a macro that it ends in. NULL if they are the system's. */
static const user_file *tokens_of_cursor(const tracer *t, CXCursor cursor, int *first, int *end)
{
    const CXSourceRange extent = libclang.getCursorExtent(cursor);
    const user_file *file = file_of(t, libclang.getRangeStart(extent), first);
    if (!file || file_of(t, libclang.getRangeEnd(extent), end) != file)
        return NULL;

    const c_token *tokens = file->tokens.items;
    while (*end < file->tokens.count && (*end <= *first || !strchr(";{}", *tokens[*end - 1].text)))
        ++*end;
    return file;
}

static void rely_on_declaration(tracer *t, CXCursor declaration);

/* The guard checks the types of the variables that the loops name, but `sizeof` has become a number by then, and a
 * global array may have become a pointer that overlaps another. */
static void rely_on_references(tracer *t, CXCursor cursor, bool is_measured)
{
    const CXCursor named = libclang.getCursorReferenced(cursor);
    const bool is_global = named.kind == CXCursor_VarDecl && libclang.Cursor_hasVarDeclGlobalStorage(named) == 1;
    if (named.kind == CXCursor_EnumConstantDecl)
        rely_on_declaration(t, libclang.getCursorSemanticParent(named));
    else if (cursor.kind == CXCursor_TypeRef || ((is_measured || is_global) && cursor.kind == CXCursor_DeclRefExpr))
        rely_on_declaration(t, named);

    const cursor_list children = libclang_children(t->arena, cursor);
    for (int k = 0; k < children.count; k++)
        rely_on_references(t, children.items[k], is_measured || cursor.kind == CXCursor_UnaryExpr);
}

static void rely_on_declaration(tracer *t, CXCursor declaration)
{
    int first, end;
    const user_file *file = tokens_of_cursor(t, declaration, &first, &end);
    if (!file || !is_new(t, (const int[]){(int)(file - t->files.items), first, declaration.kind}, 3 * sizeof(int)))
        return;
    rely_on_tokens(t, file, first, end);
    rely_on_conditionals(t, file, first, end);
    rely_on_references(t, declaration, false);
}

/* `##` may make the name of another macro, which then starts with a name that has been met. */
static void rely_on_pasted_names(tracer *t)
{
    for (int known = 0; t->pastes && known < t->function->macro_state_count;) {
        known = t->function->macro_state_count;
        for (int k = 0; k < t->name_count; k++)
            for (size_t length = 1; t->names[k][length]; length++) {
                const macro *start = table_find(&t->macros, t->names[k], length);
                if (start && start->level)
                    rely_on_name(t, t->names[k], IN_CODE);
            }
    }
}

void libclang_reliance(const c_unit *u, const cursor_list *top, file_list files, c_reading read, c_function *f)
{
    tracer t = {u, u->arena, top, files, f, .macros.arena = u->arena, .seen.arena = u->arena};
    t.is_borrowed = read.is_borrowed;
    list_definitions(&t);
    for (int k = 0; k < files.count; k++)
        list_directives(&t, &files.items[k]);

    int first, end;
    const user_file *file = tokens_of_cursor(&t, read.function, &first, &end);
    if (file)
        rely_on_conditionals(&t, file, first, end);

    const cursor_list parts = libclang_children(t.arena, read.function);
    rely_on_declaration(&t, parts.items[parts.count - 1]);
    for (int k = 0; k < read.callees.count; k++)
        rely_on_declaration(&t, read.callees.items[k]);
    rely_on_pasted_names(&t);
}
