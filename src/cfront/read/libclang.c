#include "cfront/read/libclang.h"

#include "cfront/libclang_path.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

libclang_functions libclang;
CXIndex libclang_index;
char libclang_header_flag[PATH_MAX];

static char load_failure[400];

static void load_function(void *library, const char *name, void *field)
{
    void *function = dlsym(library, name);
    if (!function)
        snprintf(load_failure, sizeof load_failure, "it is too old to have %s", name);
    memcpy(field, &function, sizeof function);
}

/* Some builds of libclang look for stddef.h and its kin beside the program that runs, and not beside themselves. */
static void find_own_headers(void *library)
{
    char folder[PATH_MAX], pattern[2 * PATH_MAX];
    if (dlinfo(library, RTLD_DI_ORIGIN, folder) != 0)
        return;

    snprintf(pattern, sizeof pattern, "%s/clang/*/include", folder);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) == 0)
        snprintf(libclang_header_flag, sizeof libclang_header_flag, "-idirafter%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
}

/* The one of the build comes first. On another machine, as with a wheel, it is the loader's, or one that a distribution
 * keeps under a versioned name. */
static void *open_library(void)
{
    static const char *const places[] = {LIBCLANG_PATH, "libclang.so",
                                         "/usr/lib/llvm-[1-9][0-9]/lib/libclang-[1-9][0-9].so.1",
                                         "/usr/lib64/libclang.so.*", "/usr/lib/libclang.so.*"};
    void *library = NULL;
    for (size_t k = 0; !library && k < sizeof places / sizeof *places; k++) {
        glob_t found;
        if (glob(places[k], GLOB_NOCHECK, NULL, &found) == 0)
            library = dlopen(found.gl_pathv[found.gl_pathc - 1], RTLD_LAZY | RTLD_LOCAL);
        globfree(&found);
    }
    return library;
}

static void load(void)
{
    void *library = open_library();
    if (!library) {
        snprintf(load_failure, sizeof load_failure,
                 "install it (Debian: libclang-dev), or put libclang.so on LD_LIBRARY_PATH");
        return;
    }
#define LOAD(name) load_function(library, "clang_" #name, &libclang.name);
    LIBCLANG_FUNCTIONS(LOAD)
    if (*load_failure)
        return;

    /* Each new index takes over SIGSEGV and five more signals, to recover from crashes. So there is one, and it gives
     * them back at once. The environment variable that would prevent this is not ours to set. */
    libclang_index = libclang.createIndex(0, 0);
    libclang.toggleCrashRecovery(0);
    find_own_headers(library);
}

bool libclang_load(hbltile_diag *diag)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return !*load_failure || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "reading C needs libclang: %s", load_failure);
}

bool libclang_is_undefined(const c_unit *u, const char *name)
{
    for (int k = 0; k < u->argument_count; k++)
        if (strncmp(u->arguments[k], "-U", 2) == 0 && strcmp(u->arguments[k] + 2, name) == 0)
            return true;
    return false;
}

const char *libclang_text(arena *a, CXString string)
{
    const char *bytes = libclang.getCString(string);
    const char *copy = arena_format(a, "%s", bytes ? bytes : "");
    libclang.disposeString(string);
    return copy;
}

static enum CXChildVisitResult list_child(CXCursor child, CXCursor parent, CXClientData data)
{
    (void)parent;
    cursor_list *list = data;
    if (list->items)
        list->items[list->count] = child;
    list->count++;
    return CXChildVisit_Continue;
}

/* Counts first, since a full arena must not jump out of libclang. */
cursor_list libclang_children(arena *a, CXCursor parent)
{
    cursor_list list = {0};
    libclang.visitChildren(parent, list_child, &list);
    list = (cursor_list){0, ARENA_NEW(a, CXCursor, list.count)};
    libclang.visitChildren(parent, list_child, &list);
    return list;
}

int libclang_offset(const c_unit *u, CXSourceLocation location, position *at)
{
    CXFile file;
    unsigned line, column, offset;
    libclang.getExpansionLocation(location, &file, &line, &column, &offset);
    if (!file || !libclang.File_isEqual(file, u->file))
        return -1;
    if (at)
        *at = (position){(int)line, (int)column};
    return (int)offset;
}

int libclang_begin(const c_unit *u, CXCursor cursor, position *at)
{
    return libclang_offset(u, libclang.getRangeStart(libclang.getCursorExtent(cursor)), at);
}

int libclang_end(const c_unit *u, CXCursor cursor)
{
    return libclang_offset(u, libclang.getRangeEnd(libclang.getCursorExtent(cursor)), NULL);
}

bool libclang_value(CXCursor cursor, double *real, int64_t *integer)
{
    CXEvalResult result = libclang.Cursor_Evaluate(cursor);
    if (!result)
        return false;
    const CXEvalResultKind kind = libclang.EvalResult_getKind(result);
    if (kind == CXEval_Int) {
        const int64_t whole = libclang.EvalResult_getAsLongLong(result);
        *real = (double)whole;
        if (integer)
            *integer = whole;
    } else if (kind == CXEval_Float) {
        *real = libclang.EvalResult_getAsDouble(result);
    }
    libclang.EvalResult_dispose(result);
    return kind == CXEval_Int || kind == CXEval_Float;
}

bool libclang_hint(CXCursor variable, double *real)
{
    return libclang_value(variable, real, NULL) &&
           (*real != 0 || libclang.Cursor_hasVarDeclGlobalStorage(variable) != 1 ||
            libclang.isConstQualifiedType(libclang.getCursorType(variable)));
}
