#include "codegen/c/name.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <gnu/lib-names.h>
#include <string.h>

enum { MAX_NAME_BYTES = 255 };

/* Keywords, then the types and constants of the included headers. Their macros give way to an #undef. */
static const char *const taken[] = {
    "alignas", "alignof",   "asm",           "auto",          "bool",     "break",    "case",         "char",
    "const",   "constexpr", "continue",      "default",       "defined",  "do",       "double",       "else",
    "enum",    "extern",    "false",         "float",         "for",      "goto",     "if",           "inline",
    "int",     "long",      "main",          "nullptr",       "register", "restrict", "return",       "short",
    "signed",  "sizeof",    "static",        "static_assert", "struct",   "switch",   "thread_local", "true",
    "typedef", "typeof",    "typeof_unqual", "union",         "unsigned", "void",     "volatile",     "while",
    "alloca",  "atexit",    "at_quick_exit", "fd_mask",       "fd_set",   "u_char",   "u_int",        "u_long",
    "u_short", "uint",      "ulong",         "ushort",        "_*",       "*_t",      "FP_*",         "omp_*",
    "GOMP_*",  "hbl_*",     "HBL_*",         "LAPACK*",       "lapack_*"};

bool c_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* The maths library's handle also finds the symbols of the C library, on which it depends. */
bool c_name_in_library(const char *name)
{
    void *library = dlopen(LIBM_SO, RTLD_LAZY);
    bool found = library && dlsym(library, name);
    if (library)
        dlclose(library);
    return found;
}

bool c_name_check(const char *name, hbltile_diag *diag)
{
    size_t length = 0;
    while (c_name_character(name[length]))
        length++;
    if (!length || name[length] || length > MAX_NAME_BYTES || (name[0] >= '0' && name[0] <= '9'))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "'%.100s' cannot name a C function: use up to %d letters, digits and underscores, starting "
                         "with a letter",
                         name, MAX_NAME_BYTES);
    bool is_taken = c_name_in_library(name);
    for (size_t t = 0; t < sizeof taken / sizeof *taken; t++)
        is_taken = is_taken || fnmatch(taken[t], name, 0) == 0;
    return !is_taken ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "'%s' cannot name the function: C, its library or the generated code reserves it", name);
}
