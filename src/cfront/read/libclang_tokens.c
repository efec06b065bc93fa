#include "cfront/read/libclang_tokens.h"

#include <string.h>

/* Whether a line ends in these bytes, which lie between two tokens. */
static bool ends_line(const char *gap, int length)
{
    bool is_continued = false;
    for (const char *c = gap; c < gap + length; c++) {
        if (*c == '\n' && !is_continued)
            return true;
        is_continued = *c == '\\' || (is_continued && *c != '\n');
    }
    return false;
}

token_list libclang_tokens(const c_unit *u, CXSourceRange range)
{
    CXFile file;
    libclang.getExpansionLocation(libclang.getRangeStart(range), &file, NULL, NULL, NULL);
    const char *contents = file ? libclang.getFileContents(u->unit, file, NULL) : NULL;
    CXToken *found;
    unsigned found_count, past_last = 0;
    libclang.tokenize(u->unit, range, &found, &found_count);

    token_list tokens = {0, ARENA_NEW(u->arena, c_token, found_count)};
    c_token next = {.starts_line = true};
    for (unsigned k = 0; k < found_count; k++) {
        const CXSourceRange extent = libclang.getTokenExtent(u->unit, found[k]);
        unsigned line, column, offset;
        libclang.getExpansionLocation(libclang.getRangeStart(extent), NULL, &line, &column, &offset);
        next.kind = libclang.getTokenKind(found[k]);
        next.follows_space |= offset > past_last || next.kind == CXToken_Comment;
        next.starts_line |= k && contents && ends_line(contents + past_last, (int)(offset - past_last));
        libclang.getExpansionLocation(libclang.getRangeEnd(extent), NULL, NULL, NULL, &past_last);
        if (next.kind == CXToken_Comment)
            continue;

        next.text = libclang_text(u->arena, libclang.getTokenSpelling(u->unit, found[k]));
        next.text += strspn(next.text, "\\\r\n"); /* a continued line's break counts as part of the next token */
        next.offset = (int)offset;
        next.at = (position){(int)line, (int)column};
        tokens.items[tokens.count++] = next;
        next = (c_token){0};
    }
    libclang.disposeTokens(u->unit, found, found_count);
    return tokens;
}

static void add_file(const c_unit *u, file_list *files, CXFile file)
{
    for (int k = 0; k < files->count; k++)
        if (libclang.File_isEqual(files->items[k].file, file))
            return;

    size_t length = 0;
    libclang.getFileContents(u->unit, file, &length);
    const CXSourceLocation start = libclang.getLocationForOffset(u->unit, file, 0);
    if (libclang.Location_isInSystemHeader(start))
        return;
    const CXSourceRange all = libclang.getRange(start, libclang.getLocationForOffset(u->unit, file, length));
    *ARENA_PUSH(u->arena, files->items, files->count) = (user_file){file, libclang_tokens(u, all)};
}

file_list libclang_user_files(const c_unit *u, const cursor_list *top)
{
    file_list files = {0};
    add_file(u, &files, u->file);
    for (const CXCursor *cursor = top->items; cursor < top->items + top->count; cursor++)
        if (cursor->kind == CXCursor_InclusionDirective && libclang.getIncludedFile(*cursor) &&
            !libclang.Location_isInSystemHeader(libclang.getCursorLocation(*cursor)))
            add_file(u, &files, libclang.getIncludedFile(*cursor));
    return files;
}

const char *libclang_directive(token_list tokens, int at)
{
    const c_token *t = &tokens.items[at];
    const bool is_one = t->starts_line && strcmp(t->text, "#") == 0 && at + 1 < tokens.count && !t[1].starts_line;
    return is_one ? t[1].text : NULL;
}

int libclang_line_end(token_list tokens, int at)
{
    do
        at++;
    while (at < tokens.count && !tokens.items[at].starts_line);
    return at;
}
