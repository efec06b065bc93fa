/* What only the preprocessor knows: the scop pragmas, and the macros. */
#include "base/text.h"
#include "loopnest/c/libclang.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_MACRO_DEPTH = 32 };

typedef struct {
    const char *text;
    CXTokenKind kind;
    int offset;
    position at;
} c_token;

static c_token *tokens_of(const c_unit *u, CXSourceRange range, int *count)
{
    CXToken *found;
    unsigned found_count;
    libclang.tokenize(u->unit, range, &found, &found_count);
    c_token *tokens = ARENA_NEW(u->arena, c_token, found_count);
    *count = 0;
    for (unsigned k = 0; k < found_count; k++) {
        c_token t = {libclang_text(u->arena, libclang.getTokenSpelling(u->unit, found[k])),
                     libclang.getTokenKind(found[k]), 0, NOWHERE};
        t.offset = libclang_offset(u, libclang.getTokenLocation(u->unit, found[k]), &t.at);
        if (t.kind != CXToken_Comment)
            tokens[(*count)++] = t;
    }
    libclang.disposeTokens(u->unit, found, found_count);
    return tokens;
}

static bool is_skipped(const c_unit *u, int offset)
{
    CXSourceRangeList *list = libclang.getSkippedRanges(u->unit, u->file);
    bool skipped = false;
    for (unsigned k = 0; k < list->count; k++)
        skipped |= libclang_offset(u, libclang.getRangeStart(list->ranges[k]), NULL) <= offset &&
                   offset < libclang_offset(u, libclang.getRangeEnd(list->ranges[k]), NULL);
    libclang.disposeSourceRangeList(list);
    return skipped;
}

bool libclang_scops(const c_unit *u, size_t length, c_scop **scops, int *count, hbltile_diag *diag)
{
    int token_count;
    const c_token *tokens = tokens_of(u,
                                      libclang.getRange(libclang.getLocationForOffset(u->unit, u->file, 0),
                                                        libclang.getLocationForOffset(u->unit, u->file, length)),
                                      &token_count);
    c_scop *open = NULL;
    for (const c_token *t = tokens; t + 2 < tokens + token_count; t++) {
        const bool opens = strcmp(t[2].text, "scop") == 0;
        if (strcmp(t->text, "#") != 0 || strcmp(t[1].text, "pragma") != 0 ||
            (!opens && strcmp(t[2].text, "endscop") != 0) || is_skipped(u, t->offset))
            continue;
        if (opens == (open != NULL))
            return DIAG_FAIL(diag, HBLTILE_INVALID, t->at, "%s",
                             opens ? "this `#pragma scop` is inside another" : "no `#pragma scop` comes before this");
        if (opens)
            *(open = ARENA_PUSH(u->arena, *scops, *count)) = (c_scop){t[2].offset + (int)strlen("scop"), 0, t->at};
        else
            open->end = t->offset;
        open = opens ? open : NULL;
    }
    return !open || DIAG_FAIL(diag, HBLTILE_INVALID, open->at, "this `#pragma scop` has no `#pragma endscop`");
}

typedef struct {
    const char *name;
    CXCursor cursor;
    int order;   /* among the unit's cursors */
    int seen_by; /* the last use that reached it */
    bool is_number;
} macro;

typedef struct {
    const c_unit *unit;
    c_tree *tree;
    int count;
    macro *macros; /* by name, and then in order */
    int order, used_at;
} macro_table;

static int compare_macros(const void *left, const void *right)
{
    const macro *l = left, *r = right;
    return strcmp(l->name, r->name) ? strcmp(l->name, r->name) : l->order - r->order;
}

/* The last definition before the use at hand. */
static macro *macro_named(const macro_table *table, const char *name)
{
    int low = 0, high = table->count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (compare_macros(&table->macros[middle], &(macro){.name = name, .order = table->order}) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && strcmp(table->macros[low - 1].name, name) == 0 ? &table->macros[low - 1] : NULL;
}

static bool is_arithmetic(const c_token *t)
{
    return t->kind == CXToken_Literal ? !strpbrk(t->text, "\"'") : strlen(t->text) == 1 && strchr("+-*/()", *t->text);
}

/* Lists it if it is a number, and follows the macros in it. Gives whether it is one. */
static bool follow(macro_table *table, macro *m, int depth)
{
    const c_unit *u = table->unit;
    if (m->seen_by == table->order || depth > MAX_MACRO_DEPTH)
        return m->is_number;
    m->seen_by = table->order;
    int count, nesting = 0;
    const c_token *tokens = tokens_of(u, libclang.getCursorExtent(m->cursor), &count);
    bool is_number = !libclang.Cursor_isMacroFunctionLike(m->cursor), has_operand = false;
    text definition = {.arena = u->arena};
    for (const c_token *t = tokens + 1; t < tokens + count; t++) {
        macro *inner = t->kind == CXToken_Identifier ? macro_named(table, t->text) : NULL;
        is_number &= inner ? follow(table, inner, depth + 1) : is_arithmetic(t);
        const bool starts_operand = t->kind != CXToken_Punctuation || *t->text == '(';
        is_number &= has_operand ? !starts_operand : !strchr("*/)", *t->text);
        has_operand = t->kind != CXToken_Punctuation || *t->text == ')';
        nesting += (*t->text == '(') - (*t->text == ')');
        text_add(&definition, "%s%s", definition.length ? " " : "", t->text);
    }
    m->is_number = is_number && has_operand && nesting == 0;
    if (m->is_number)
        *ARENA_PUSH(u->arena, table->tree->constants, table->tree->constant_count) =
            (c_constant){m->name, text_string(&definition), table->used_at, libclang_begin(u, m->cursor, NULL)};
    return m->is_number;
}

static bool is_in_function(const c_tree *tree, int offset)
{
    for (const c_function *f = tree->functions; f < tree->functions + tree->function_count; f++)
        if (f->begin <= offset && offset < f->body->end)
            return true;
    return false;
}

/* The compiler's own macros are in no file, as those of the command line are, but their names are reserved. */
static bool is_users(const c_unit *u, CXCursor cursor, const char **name)
{
    const CXSourceLocation location = libclang.getCursorLocation(cursor);
    CXFile file;
    libclang.getExpansionLocation(location, &file, NULL, NULL, NULL);
    if (file && libclang.Location_isInSystemHeader(location))
        return false;
    *name = libclang_text(u->arena, libclang.getCursorSpelling(cursor));
    return file || **name != '_';
}

void libclang_names(const c_unit *u, const cursor_list *top, c_tree *tree)
{
    macro_table table = {.unit = u, .tree = tree, .macros = ARENA_NEW(u->arena, macro, top->count)};
    for (int k = 0; k < top->count; k++) {
        const enum CXCursorKind kind = top->items[k].kind;
        const char *name;
        if (kind == CXCursor_MacroDefinition && is_users(u, top->items[k], &name)) {
            table.macros[table.count++] = (macro){name, top->items[k], k, -1, false};
            *ARENA_PUSH(u->arena, tree->macros, tree->macro_count) = name;
        } else if ((kind == CXCursor_VarDecl || kind == CXCursor_FunctionDecl) && is_users(u, top->items[k], &name)) {
            *ARENA_PUSH(u->arena, tree->globals, tree->global_count) = name;
        }
    }
    qsort(table.macros, (size_t)table.count, sizeof *table.macros, compare_macros);
    for (table.order = 0; table.order < top->count; table.order++) {
        const CXCursor use = top->items[table.order];
        table.used_at = use.kind == CXCursor_MacroExpansion ? libclang_begin(u, use, NULL) : -1;
        if (!is_in_function(tree, table.used_at))
            continue;
        macro *m = macro_named(&table, libclang_text(u->arena, libclang.getCursorSpelling(use)));
        if (m)
            follow(&table, m, 0);
    }
}
