/* Parses the file, and chooses its functions. */
#include "cfront/read/libclang_read.h"

#include "base/text.h"
#include "cfront/read/callees.h"
#include "cfront/read/compile_commands.h"

#include <fnmatch.h>
#include <string.h>

enum { MAX_PARSES = 8 };

static bool parse(const c_reader *r, const char *source, size_t length, c_unit *u)
{
    const c_input *in = r->input;
    /* From version 15 on, Clang makes errors of what old C relies on, such as an undeclared function. */
    static const char *const own[] = {"-xc", "-w", "-Wno-everything", "-ferror-limit=0"};
    const char **arguments = NULL;
    int count = 0;
    for (size_t k = 0; k < sizeof own / sizeof *own; k++)
        *ARENA_PUSH(r->arena, arguments, count) = own[k];
    if (*libclang_header_flag)
        *ARENA_PUSH(r->arena, arguments, count) = libclang_header_flag;
    for (int k = 0; k < r->disguise.count; k++)
        *ARENA_PUSH(r->arena, arguments, count) = r->disguise.arguments[k];
    for (int k = 0; k < in->argument_count; k++)
        *ARENA_PUSH(r->arena, arguments, count) = in->arguments[k];

    struct CXUnsavedFile file = {in->path, source, length};
    *u = (c_unit){.arena = r->arena, .source = source, .argument_count = count, .arguments = arguments};
    if (libclang.parseTranslationUnit2(libclang_index, in->path, arguments, count, &file, 1,
                                       CXTranslationUnit_DetailedPreprocessingRecord, &u->unit) != CXError_Success)
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, NOWHERE, "libclang cannot parse it; check the -I and -D options");
    u->file = libclang.getFile(u->unit, in->path);
    return true;
}

static bool report(const c_reader *r, CXDiagnostic error)
{
    const CXSourceLocation location = libclang.getDiagnosticLocation(error);
    const char *message = libclang_text(r->arena, libclang.getDiagnosticSpelling(error));
    const char *advice = strstr(message, "file not found") ? "; -I names a folder of headers" : "";
    position at = NOWHERE;
    CXFile file;
    unsigned line;
    libclang.getExpansionLocation(location, &file, &line, NULL, NULL);
    if (libclang_offset(&r->unit, location, &at) >= 0 || !file)
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, at, "%s%s", message, advice);
    return DIAG_FAIL(r->diag, HBLTILE_INVALID, NOWHERE, "in %s:%u: %s%s",
                     libclang_text(r->arena, libclang.getFileName(file)), line, message, advice);
}

/* What libclang dislikes in a system header is most likely meant for another compiler. */
static bool check_errors(const c_reader *r)
{
    bool clean = true;
    for (unsigned k = 0; k < libclang.getNumDiagnostics(r->unit.unit) && clean; k++) {
        CXDiagnostic found = libclang.getDiagnostic(r->unit.unit, k);
        const enum CXDiagnosticSeverity severity = libclang.getDiagnosticSeverity(found);
        if (severity == CXDiagnostic_Fatal ||
            (severity == CXDiagnostic_Error &&
             !libclang.Location_isInSystemHeader(libclang.getDiagnosticLocation(found))))
            clean = report(r, found);
        libclang.disposeDiagnostic(found);
    }
    return clean;
}

bool libclang_is_own_function(const c_unit *u, CXCursor cursor)
{
    return cursor.kind == CXCursor_FunctionDecl && libclang.isCursorDefinition(cursor) &&
           libclang_begin(u, cursor, NULL) >= 0;
}

static enum CXChildVisitResult stop_at_loop(CXCursor cursor, CXCursor parent, CXClientData data)
{
    (void)parent, (void)data;
    return cursor.kind == CXCursor_ForStmt ? CXChildVisit_Break : CXChildVisit_Recurse;
}

static enum CXChildVisitResult stop_at_while(CXCursor cursor, CXCursor parent, CXClientData data)
{
    (void)parent, (void)data;
    return cursor.kind == CXCursor_WhileStmt || cursor.kind == CXCursor_DoStmt ? CXChildVisit_Break
                                                                               : CXChildVisit_Recurse;
}

typedef struct {
    CXCursor function, call;
} call_search;

static enum CXChildVisitResult stop_at_call(CXCursor cursor, CXCursor parent, CXClientData data)
{
    (void)parent;
    call_search *s = data;
    s->call = cursor;
    const bool found =
        cursor.kind == CXCursor_CallExpr && libclang.equalCursors(libclang.getCursorDefinition(cursor), s->function);
    return found ? CXChildVisit_Break : CXChildVisit_Recurse;
}

static bool argument_value(arena *a, CXCursor argument, double *number)
{
    while (!libclang_value(argument, number, NULL)) {
        if (argument.kind == CXCursor_DeclRefExpr)
            return libclang_hint(libclang.getCursorReferenced(argument), number);
        const cursor_list inside = libclang_children(a, argument);
        if (inside.count != 1 || (argument.kind != CXCursor_UnexposedExpr && argument.kind != CXCursor_ParenExpr))
            return false;
        argument = inside.items[0];
    }
    return true;
}

/* From the file's first call of the function. */
static void add_hints(const c_reader *r, CXCursor function, c_function *f)
{
    call_search s = {.function = function};
    int caller = 0;
    while (caller < r->top.count && !(libclang_is_own_function(&r->unit, r->top.items[caller]) &&
                                      libclang.visitChildren(r->top.items[caller], stop_at_call, &s)))
        caller++;
    const int count = caller < r->top.count ? libclang.Cursor_getNumArguments(s.call) : 0;
    for (int k = 0; k < count && k < libclang.Cursor_getNumArguments(function); k++) {
        const char *name =
            libclang_text(r->arena, libclang.getCursorSpelling(libclang.Cursor_getArgument(function, k)));
        int found = 0;
        while (found < f->symbol_count && strcmp(f->symbols[found]->spelling, name) != 0)
            found++;
        if (found < f->symbol_count)
            f->symbols[found]->has_hint =
                argument_value(r->arena, libclang.Cursor_getArgument(s.call, k), &f->symbols[found]->hint);
    }
}

/* libclang prints a variable's attributes after its initializer, where C does not take them. These two change no value.
 */
static const char *printed_function(arena *a, CXCursor function)
{
    static const char *const idle[] = {" __attribute__((aligned", " __attribute__((unused"};
    char *code = arena_format(a, "%s", libclang_text(a, libclang.getCursorPrettyPrinted(function, NULL)));
    for (size_t k = 0; k < sizeof idle / sizeof *idle; k++)
        for (char *at = code; (at = strstr(at, idle[k]));) {
            char *end = strchr(at, '(') + 1;
            for (int depth = 1; depth && *end; end++)
                depth += (*end == '(') - (*end == ')');
            memset(at, ' ', (size_t)(end - at));
        }
    return code;
}

bool libclang_convert_function(const c_reader *r, CXCursor function, const char *context, c_function *f)
{
    const char *source = arena_format(r->arena, "%s%s", context, printed_function(r->arena, function));
    c_unit expanded;
    if (!parse(r, source, strlen(source), &expanded))
        return false;
    const cursor_list top = libclang_children(r->arena, libclang.getTranslationUnitCursor(expanded.unit));
    int last = top.count - 1;
    while (last > 0 && !libclang_is_own_function(&expanded, top.items[last]))
        last--;
    const bool read = libclang_convert(&r->unit, function, &expanded, top.items[last], f, r->diag);
    libclang.disposeTranslationUnit(expanded.unit);
    return read;
}

/* Whether the file has `#pragma omp threadprivate(…, name, …)`. If a macro or a string has that word, any name may be
 * meant. */
static bool is_threadprivate(token_list tokens, const char *name)
{
    for (int k = 0, line = 0; k < tokens.count; k++) {
        line = tokens.items[k].starts_line ? k : line;
        const c_token *word = &tokens.items[k];
        if (!strstr(word->text, "threadprivate") ||
            (word->kind != CXToken_Literal && strcmp(word->text, "threadprivate") != 0))
            continue;
        const char *directive = libclang_directive(tokens, line);
        if (!directive || strcmp(directive, "pragma") != 0)
            return true;
        for (const c_token *end = tokens.items + libclang_line_end(tokens, k); word < end; word++)
            if (strcmp(word->text, name) == 0)
                return true;
    }
    return false;
}

static void mark_threadprivate(const c_reader *r, const c_function *f)
{
    for (const user_file *file = r->files.items; file < r->files.items + r->files.count; file++) {
        size_t length = 0;
        const char *contents = libclang.getFileContents(r->unit.unit, file->file, &length);
        if (!contents || !memmem(contents, length, "threadprivate", strlen("threadprivate")))
            continue;
        for (int k = 0; k < f->symbol_count; k++)
            if (!f->symbols[k]->is_automatic && !f->symbols[k]->owner)
                f->symbols[k]->is_thread_local |= is_threadprivate(file->tokens, f->symbols[k]->spelling);
    }
}

static bool read_function(const c_reader *r, CXCursor function, c_function *f)
{
    position at = NOWHERE;
    const int begin = libclang_begin(&r->unit, function, &at);
    const char *source = r->input->source, *mark = strstr(source + begin, C_TUNED_MARK);
    if (mark && mark < source + libclang_end(&r->unit, function))
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, at, "'%s' has been tuned already; start from the original file",
                         f->name);
    if (!libclang_convert_function(r, function, arena_format(r->arena, "%.*s", begin, source), f))
        return false;
    c_take_in_callees(r, function, f);
    mark_threadprivate(r, f);
    add_hints(r, function, f);
    return true;
}

static c_function outline_of(const c_reader *r, CXCursor function, const c_scop *scops, int scop_count)
{
    c_function f = {.name = libclang_text(r->arena, libclang.getCursorSpelling(function))};
    const int begin = libclang_begin(&r->unit, function, NULL), end = libclang_end(&r->unit, function);
    for (const c_scop *s = scops; s < scops + scop_count; s++)
        if (begin < s->begin && s->end < end)
            *ARENA_PUSH(r->arena, f.scops, f.scop_count) = *s;
    return f;
}

static bool refuse_choice(const c_reader *r, const char *names, int count)
{
    const char *function = r->input->function;
    if (function && strcmp(function, "*") != 0)
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, NOWHERE, "the file defines no function '%.100s'%s%.600s", function,
                         count ? "; these have loops: " : "", names);
    if (!count)
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, NOWHERE, "no function of the file has a loop");
    return DIAG_FAIL(
        r->diag, HBLTILE_INVALID, NOWHERE,
        "put the loops between `#pragma scop` and `#pragma endscop`, or choose with --function among %.600s", names);
}

static bool read_functions(const c_reader *r, c_tree *tree)
{
    c_scop *scops = NULL;
    int scop_count = 0, scops_placed = 0, candidates = 0, with_for = 0;
    if (!libclang_scops(&r->unit, r->files.items->tokens, &scops, &scop_count, r->diag))
        return false;
    text names = {.arena = r->arena};
    const CXCursor *candidate = NULL;
    for (const CXCursor *cursor = r->top.items; cursor < r->top.items + r->top.count; cursor++) {
        if (!libclang_is_own_function(&r->unit, *cursor))
            continue;
        c_function f = outline_of(r, *cursor, scops, scop_count);
        scops_placed += f.scop_count;
        const bool has_for = libclang.visitChildren(*cursor, stop_at_loop, NULL);
        const bool has_loops =
            fnmatch("hbl*_*", f.name, 0) != 0 && (has_for || libclang.visitChildren(*cursor, stop_at_while, NULL));
        if (has_loops) {
            text_add(&names, "%s%s", candidates++ ? ", " : "", f.name);
            with_for += has_for;
            candidate = has_for || !with_for ? cursor : candidate;
        }
        if (tree->is_survey ? !has_loops : r->input->function ? strcmp(r->input->function, f.name) != 0 : !f.scop_count)
            continue;
        if (read_function(r, *cursor, &f))
            *ARENA_PUSH(r->arena, tree->functions, tree->function_count) = f;
        else if (tree->is_survey)
            *ARENA_PUSH(r->arena, tree->unread, tree->unread_count) = *r->diag;
        else
            return false;
    }
    if (scops_placed < scop_count)
        return DIAG_FAIL(r->diag, HBLTILE_INVALID, scops->at, "each scop must begin and end inside one function");
    if (tree->function_count)
        return true;
    if (r->input->function || (candidates != 1 && with_for != 1))
        return refuse_choice(r, text_string(&names), candidates);
    c_function *only = ARENA_PUSH(r->arena, tree->functions, tree->function_count);
    *only = outline_of(r, *candidate, NULL, 0);
    return read_function(r, *candidate, only);
}

static bool parse_file(c_reader *r)
{
    libclang.disposeTranslationUnit(r->unit.unit);
    if (!parse(r, r->input->source, r->input->length, &r->unit))
        return false;
    r->top = libclang_children(r->arena, libclang.getTranslationUnitCursor(r->unit.unit));
    r->files = libclang_user_files(&r->unit, &r->top);
    return true;
}

/* A branch that the user's compiler takes may include a header that asks about more of its macros. It may also be in a
 * dialect that libclang cannot read. Then libclang's own branches will do, since the replacement checks the macros. */
bool libclang_parse(c_reader *r)
{
    bool parsed = parse_file(r);
    for (int k = 1; parsed && k < MAX_PARSES && libclang_disguise(&r->unit, &r->top, r->files, r->input, &r->disguise);
         k++)
        parsed = parse_file(r);
    if (parsed && check_errors(r))
        return true;
    if (!r->disguise.count)
        return false;

    r->disguise.count = 0;
    return parse_file(r) && check_errors(r);
}

bool c_tree_read(arena *a, const c_input *input, c_tree *tree, hbltile_diag *diag)
{
    *tree = (c_tree){.fast_math = input->fast_math};
    tree->is_survey = input->function && strcmp(input->function, "*") == 0;
    if (!libclang_load(diag))
        return false;
    c_input *whole = ARENA_COPY(a, input, 1);
    c_add_compile_commands(a, whole);
    c_reader r = {.arena = a, .input = whole, .known_callees = &(table){.arena = a}, .diag = diag};
    r.project = c_project_start(&r, input);
    const bool read = libclang_parse(&r) && read_functions(&r, tree);
    if (read)
        libclang_names(&r.unit, &r.top, tree);
    c_project_release(r.project);
    libclang.disposeTranslationUnit(r.unit.unit);
    return read;
}
