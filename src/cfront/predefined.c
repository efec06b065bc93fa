#include "cfront/predefined.h"

#include "exec/compiler/cache_folder.h"
#include "exec/compiler/compiler.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LINE = 4096 };

/* The listing has the compiler's own definitions, and then a line marker for a header in its own folder:
 *   #define __GNUC__ 12
 *   # 1 "/usr/lib/gcc/x86_64-linux-gnu/12/include/stddef.h" 1 3 4 */
static void read_listing(arena *a, FILE *listing, c_predefined *found)
{
    static const char define[] = "#define ";
    char line[MAX_LINE];
    while (!found->header_folder && fgets(line, sizeof line, listing)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '"'), *header = strstr(line, "/stddef.h\"");
        if (strncmp(line, define, strlen(define)) == 0)
            *ARENA_PUSH(a, found->definitions, found->count) = arena_format(a, "%s", line + strlen(define));
        else if (header && path < header)
            found->header_folder = arena_format(a, "%.*s", (int)(header - path - 1), path + 1);
    }
}

bool c_predefined_find(arena *a, const machine *m, c_predefined *found)
{
    static const char *const flags[] = {"-E", "-dD", "-include", "stddef.h", "-xc"};
    enum { FLAG_COUNT = sizeof flags / sizeof *flags };
    hbltile_diag unsaid;
    compiler c;
    *found = (c_predefined){0};
    if (!compiler_find(a, m, &c, &unsaid) || c.word_count + FLAG_COUNT > COMPILER_MAX_WORDS)
        return false;
    const char *scratch = cache_scratch_make(a, NULL, &unsaid);
    if (!scratch)
        return false;

    compiler_as_user(&c);
    compiler_work_in(a, &c, scratch);
    for (int k = 0; k < FLAG_COUNT; k++)
        c.words[c.word_count++] = flags[k];
    const char *path = arena_format(a, "%s/macros", scratch);
    FILE *listing =
        compiler_run(&c, "/dev/null", path, arena_format(a, "%s/log", scratch), &unsaid) ? fopen(path, "re") : NULL;
    cache_scratch_remove(scratch);
    if (!listing)
        return false;

    read_listing(a, listing, found);
    fclose(listing);
    return found->header_folder;
}
