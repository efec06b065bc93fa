#include "cfront/read/libclang_macros.h"

#include "loopnest/table.h"

#include <string.h>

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

bool libclang_scops(const c_unit *u, token_list tokens, c_scop **scops, int *count, hbltile_diag *diag)
{
    c_scop *open = NULL;
    for (const c_token *t = tokens.items; t + 2 < tokens.items + tokens.count; t++) {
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
    for (int k = 0; k < top->count; k++) {
        const enum CXCursorKind kind = top->items[k].kind;
        const char *name;
        if (kind == CXCursor_MacroDefinition && is_users(u, top->items[k], &name))
            *ARENA_PUSH(u->arena, tree->macros, tree->macro_count) = name;
        else if ((kind == CXCursor_VarDecl || kind == CXCursor_FunctionDecl) && is_users(u, top->items[k], &name))
            *ARENA_PUSH(u->arena, tree->globals, tree->global_count) = name;
    }
}

/* Of "-DNAME=TEXT", "-UNAME" or "NAME TEXT". */
static size_t name_length(const char *name)
{
    return strcspn(name, "=( ");
}

static table reserved_names(arena *a, file_list files)
{
    table names = {.arena = a};
    for (const user_file *file = files.items; file < files.items + files.count; file++)
        for (c_token *t = file->tokens.items; t < file->tokens.items + file->tokens.count; t++)
            if (t->kind == CXToken_Identifier && *t->text == '_')
                *table_slot(&names, t->text, strlen(t->text)) = t;
    return names;
}

/* Takes the name off the list, and gives whether it was there. */
static bool take_name(table *names, const char *name)
{
    const bool is_listed = table_find(names, name, name_length(name));
    if (is_listed)
        *table_slot(names, name, name_length(name)) = NULL;
    return is_listed;
}

bool libclang_disguise(const c_unit *u, const cursor_list *top, file_list files, const c_input *input, c_disguise *d)
{
    arena *a = u->arena;
    table names = reserved_names(a, files);
    if (names.count && !d->is_asked) {
        d->is_asked = true;
        d->is_known = input->ask_compiler(a, &d->compiler);
    }
    if (!d->is_known)
        return false;
    for (int k = 0; k < u->argument_count; k++)
        if (strncmp(u->arguments[k], "-D", 2) == 0 || strncmp(u->arguments[k], "-U", 2) == 0)
            take_name(&names, u->arguments[k] + 2);

    const int before = d->count;
    for (int k = 0; k < d->compiler.count; k++) {
        const char *definition = d->compiler.definitions[k];
        const int head = (int)strcspn(definition, " ");
        if (take_name(&names, definition))
            *ARENA_PUSH(a, d->arguments, d->count) =
                arena_format(a, "-D%.*s=%s", head, definition, definition + head + (definition[head] == ' '));
    }
    for (const CXCursor *cursor = top->items; cursor < top->items + top->count; cursor++) {
        CXFile file;
        libclang.getExpansionLocation(libclang.getCursorLocation(*cursor), &file, NULL, NULL, NULL);
        if (cursor->kind != CXCursor_MacroDefinition || file)
            continue;
        const char *name = libclang_text(a, libclang.getCursorSpelling(*cursor));
        if (take_name(&names, name))
            *ARENA_PUSH(a, d->arguments, d->count) = arena_format(a, "-U%s", name);
    }
    if (d->count && !before)
        *ARENA_PUSH(a, d->arguments, d->count) = arena_format(a, "-idirafter%s", d->compiler.header_folder);
    return d->count > before;
}
