/* In a page's `console` blocks, each line "$ ..." must print the lines below it. A line "..." stands for any.
 * python/tests/test_manual.py runs the other blocks. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

SHELL_SUITE(cli_manual);

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool matches(const char *shown, const char *printed)
{
    if (starts_with(shown, "$ ") || starts_with(shown, "```"))
        return !*printed;
    if (starts_with(shown, "...\n"))
        return matches(next_line(shown), printed) || (*printed && matches(shown, next_line(printed)));
    return *printed && strncmp(shown, printed, (size_t)(next_line(shown) - shown)) == 0 &&
           matches(next_line(shown), next_line(printed));
}

typedef struct {
    char name[64];
} page;

ParameterizedTestParameters(cli_manual, a_page_shows_real_output)
{
    static page pages[64];
    glob_t found;
    size_t count = 0;
    glob(SOURCE_FOLDER "/{README,docs/*}.md", GLOB_BRACE, NULL, &found);
    for (; count < found.gl_pathc && count < sizeof pages / sizeof *pages; count++)
        snprintf(pages[count].name, sizeof pages->name, "%s", found.gl_pathv[count] + strlen(SOURCE_FOLDER));
    globfree(&found);
    return cr_make_param_array(page, pages, count);
}

ParameterizedTest(page *p, cli_manual, a_page_shows_real_output)
{
    bool in_console = false;
    const char *path = arena_format(&shell_arena, SOURCE_FOLDER "%s", p->name);
    for (const char *line = shell_read_file(path); *line; line = next_line(line)) {
        if (starts_with(line, "```"))
            in_console = starts_with(line, "```console");
        if (!in_console || !starts_with(line, "$ "))
            continue;
        const char *script = arena_format(&shell_arena, "exec 2>&1; %.*s", (int)strcspn(line + 2, "\n"), line + 2);
        const char *printed = shell_run(script).out;
        cr_expect(matches(next_line(line), printed), "%s is out of date: %s\nprints\n%s", path, script, printed);
    }
}
