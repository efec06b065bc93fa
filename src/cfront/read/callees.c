#include "cfront/read/callees.h"

#include "cfront/read/compile_commands.h"
#include "cfront/read/inline.h"
#include "cfront/read/libclang_reliance.h"
#include "codegen/c/name.h"

#include <ctype.h>
#include <string.h>

enum { MAX_CALLEE_BYTES = 16000, MAX_OPEN_FILES = 32, MAX_FILES_DEEP = 8 };

typedef struct c_project {
    const c_reader *first;
    const c_input *given;
    int count, open_count, depth; /* the first is -1 until the files are listed */
    c_input *files;
    c_reader **readers; /* of each file; NULL until it is parsed, and without `top` if that fails */
    table functions;
    hbltile_diag ignored;
} c_project;

/* A function whose calls are being inlined. */
typedef struct {
    const c_reader *reader;
    c_function *function;
    cursor_list callees;
} caller;

c_project *c_project_start(const c_reader *first, const c_input *given)
{
    return ARENA_COPY(first->arena, (&(c_project){first, given, .count = -1, .functions.arena = first->arena}), 1);
}

void c_project_release(const c_project *p)
{
    for (int k = 0; k < p->count; k++)
        if (p->readers[k])
            libclang.disposeTranslationUnit(p->readers[k]->unit.unit);
}

static const char *printed(const c_reader *r, CXCursor cursor)
{
    return libclang_text(r->arena, libclang.getCursorPrettyPrinted(cursor, NULL));
}

/* The linker may put another function in its place. Any of its declarations can say so, or a pragma. */
static bool may_be_weak(const c_reader *r, const char *name)
{
    for (const CXCursor *cursor = r->top.items; cursor != r->top.items + r->top.count; cursor++)
        if (cursor->kind == CXCursor_FunctionDecl &&
            strcmp(libclang_text(r->arena, libclang.getCursorSpelling(*cursor)), name) == 0 &&
            (strstr(printed(r, *cursor), "((weak))") || strstr(printed(r, *cursor), "::weak]]")))
            return true;
    return strstr(r->input->source, arena_format(r->arena, "pragma weak %s", name));
}

/* It may be in a header, so its copy goes last, under another name. It has no body if it cannot be read. */
static c_function *converted_callee(c_reader r, CXCursor definition, const char *name)
{
    c_function *f = ARENA_COPY(r.arena, &(c_function){.name = name}, 1);
    if (strlen(printed(&r, definition)) > MAX_CALLEE_BYTES || may_be_weak(&r, name))
        return f;

    if (!libclang_is_own_function(&r.unit, definition)) {
        size_t length = 0;
        libclang.getExpansionLocation(libclang.getCursorLocation(definition), &r.unit.file, NULL, NULL, NULL);
        const char *contents = libclang.getFileContents(r.unit.unit, r.unit.file, &length);
        r.unit.source = arena_format(r.arena, "%.*s", (int)length, contents ? contents : "");
    }
    r.diag = &(hbltile_diag){0};
    const char *before = arena_format(r.arena, "%s\n\n#define %s hbl_callee\n", r.input->source, name);
    if (!libclang_convert_function(&r, definition, before, f) || f->begin < 0)
        f->body = NULL;
    return f;
}

static const CXCursor *definition_in(const c_reader *r, const char *name)
{
    for (const CXCursor *cursor = r->top.items; cursor != r->top.items + r->top.count; cursor++)
        if (cursor->kind == CXCursor_FunctionDecl && libclang.isCursorDefinition(*cursor) &&
            strcmp(libclang_text(r->arena, libclang.getCursorSpelling(*cursor)), name) == 0)
            return cursor;
    return NULL;
}

/* Whether the text has `name(…)` and then neither an operator nor a `;`. Only such a file is worth a parse. */
static bool may_define(const char *source, const char *name)
{
    static const char spaces[] = " \t\r\n";
    for (const char *at = source; (at = strstr(at, name)); at++) {
        const char *end = at + strlen(name);
        end += strspn(end, spaces);
        if ((at > source && c_name_character(at[-1])) || *end++ != '(')
            continue;
        for (int depth = 1; depth && *end && *end != ';'; end++)
            depth += (*end == '(') - (*end == ')');
        end += strspn(end, spaces);
        if (*end && (isalpha((unsigned char)*end) || strchr("{/#_", *end)))
            return true;
    }
    return false;
}

/* NULL if it cannot be parsed. */
static const c_reader *reader_of(c_project *p, int file)
{
    arena *a = p->first->arena;
    if (!p->readers[file] && p->open_count++ < MAX_OPEN_FILES) {
        c_reader *r = p->readers[file] = ARENA_NEW(a, c_reader, 1);
        *r = (c_reader){a, &p->files[file], p->first->disguise, .project = p, .diag = &p->ignored};
        r->disguise.count = 0;
        r->disguise.arguments = NULL;
        r->known_callees = ARENA_COPY(a, &(table){.arena = a}, 1);
        if (!libclang_parse(r))
            r->top.count = 0;
    }
    return p->readers[file] && p->readers[file]->top.count ? p->readers[file] : NULL;
}

/* The one file that defines it for others to call; NULL if there are several, or may be. */
static const c_reader *definer_of(c_project *p, const char *name)
{
    if (p->count < 0) {
        p->count = c_project_files(p->first->arena, p->given, &p->files);
        p->readers = ARENA_NEW(p->first->arena, c_reader *, p->count);
    }
    const c_reader *found = NULL;
    for (int k = 0; k < p->count; k++) {
        if (!may_define(p->files[k].source, name))
            continue;
        const c_reader *r = reader_of(p, k);
        const CXCursor *definition = r ? definition_in(r, name) : NULL;
        const bool defines = definition && libclang_is_own_function(&r->unit, *definition) &&
                             libclang.getCursorLinkage(*definition) == CXLinkage_External;
        if (!r || (defines && found))
            return NULL;
        found = defines ? r : found;
    }
    return found;
}

static const char *key_of_structure(arena *a, CXCursor declaration)
{
    unsigned offset;
    const CXType type = libclang.getCursorType(declaration);
    libclang.getExpansionLocation(libclang.getCursorLocation(declaration), NULL, NULL, NULL, &offset);
    return arena_format(a, "%s %u %lld", libclang_text(a, libclang.getTypeSpelling(type)), offset,
                        libclang.Type_getSizeOf(type));
}

/* Whether the file that is being tuned can name each member that the code does. */
static bool has_known_members(const c_reader *first, CXCursor code)
{
    arena *a = first->arena;
    bool has = code.kind != CXCursor_MemberRefExpr;
    const char *key =
        has ? "" : key_of_structure(a, libclang.getCursorSemanticParent(libclang.getCursorReferenced(code)));
    for (const CXCursor *own = first->top.items; !has && own != first->top.items + first->top.count; own++)
        has = own->kind == CXCursor_StructDecl && strcmp(key_of_structure(a, *own), key) == 0;

    const cursor_list parts = libclang_children(a, code);
    for (int k = 0; has && k < parts.count; k++)
        has = has_known_members(first, parts.items[k]);
    return has;
}

static bool has_only_locals(const c_function *f)
{
    for (int k = 0; k < f->symbol_count; k++)
        if (!f->symbols[k]->is_automatic && !f->symbols[k]->owner)
            return false;
    return true;
}

/* Whether the code calls only the C library. The other file may lack <math.h>, so those functions get their built-in
 * names. */
static bool detach_calls(arena *a, const c_node *n)
{
    if (n->kind == C_CALL && c_pure_function(a, n) && *n->text != '_')
        ((c_node *)n)->text = arena_format(a, "__builtin_%s", n->text);
    bool is = n->kind != C_CALL || (!n->is_user_defined && !n->is_external);
    for (int k = 0; is && k < n->count; k++)
        is = detach_calls(a, n->children[k]);
    return is;
}

/* A function of another file comes with its own calls inlined, since their names may mean others here. */
static const c_function *borrowed(c_project *p, const char *name)
{
    void **known = table_slot(&p->functions, name, strlen(name));
    if (*known || p->depth == MAX_FILES_DEEP)
        return *known && *known != p ? *known : NULL;
    *known = p; /* for none, as it stays if the function calls itself */
    const c_reader *r = definer_of(p, name);
    const CXCursor *definition = r ? definition_in(r, name) : NULL;
    c_function *f = r ? converted_callee(*r, *definition, name) : NULL;
    if (!f || !f->body)
        return NULL;

    f->path = r->input->path;
    p->depth++;
    const cursor_list callees = c_take_in_callees(r, *definition, f);
    p->depth--;
    bool is_usable = has_only_locals(f) && detach_calls(r->arena, f->body) && has_known_members(p->first, *definition);
    for (int k = 0; is_usable && k < callees.count; k++)
        is_usable = has_known_members(p->first, callees.items[k]);
    *known = is_usable ? (void *)f : p;
    return is_usable ? f : NULL;
}

static const c_function *read_callee(void *context, const char *name)
{
    caller *c = context;
    const c_reader *r = c->reader;
    const CXCursor *definition = definition_in(r, name);
    if (!definition) {
        const c_function *f = borrowed(r->project, name);
        for (int k = -1; f && k < f->borrowed_count; k++)
            *ARENA_PUSH(r->arena, c->function->borrowed, c->function->borrowed_count) = k < 0 ? f : f->borrowed[k];
        return f;
    }

    void **known = table_slot(r->known_callees, name, strlen(name));
    *known = *known ? *known : converted_callee(*r, *definition, name);
    const c_function *f = *known;
    if (!f->body)
        return NULL;
    *ARENA_PUSH(r->arena, c->callees.items, c->callees.count) = *definition;
    return f;
}

static void add_state(arena *a, c_function *f, const c_macro_state *state)
{
    for (const c_macro_state *own = f->macro_states; own != f->macro_states + f->macro_state_count; own++)
        if (!own->at_end && !own->is_defined && !state->is_defined && strcmp(own->name, state->name) == 0)
            return;
    *ARENA_PUSH(a, f->macro_states, f->macro_state_count) = *state;
}

/* A callee's variables were named without regard to the macros that hold where it is called. */
static void avoid_macros(const c_reader *r, c_function *f, int first_symbol)
{
    for (int m = 0; first_symbol < f->symbol_count && m < r->top.count; m++) {
        if (r->top.items[m].kind != CXCursor_MacroDefinition)
            continue;
        const char *name = libclang_text(r->arena, libclang.getCursorSpelling(r->top.items[m]));
        for (int k = first_symbol; k < f->symbol_count; k++)
            if (strcmp(f->symbols[k]->name, name) == 0)
                f->symbols[k]->name = arena_format(r->arena, "%s_inlined", name);
    }
}

/* Another file is taken to be built with the macros that this one is. */
cursor_list c_take_in_callees(const c_reader *r, CXCursor function, c_function *f)
{
    caller c = {r, f, {0}};
    const int own_symbols = f->symbol_count;
    c_inline_calls(r->arena, f, read_callee, &c);
    avoid_macros(r, f, own_symbols);
    libclang_reliance(&r->unit, &r->top, r->files, (c_reading){function, c.callees, f->path != NULL}, f);
    for (int k = 0; k < f->borrowed_count; k++) {
        f->has_deep_macros |= f->borrowed[k]->has_deep_macros;
        for (int m = 0; m < f->borrowed[k]->macro_state_count; m++)
            add_state(r->arena, f, &f->borrowed[k]->macro_states[m]);
    }
    return c.callees;
}
