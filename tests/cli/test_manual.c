/* In a page's `console` blocks, each line "$ hbltile ..." must print the lines below it. A line "..." stands for any.
 */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <stdbool.h>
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

static void expect_true_page(const char *path)
{
    int commands = 0;
    bool in_console = false;
    for (const char *line = shell_read_file(path); *line; line = next_line(line)) {
        if (starts_with(line, "```"))
            in_console = starts_with(line, "```console");
        if (!in_console || !starts_with(line, "$ hbltile "))
            continue;
        const char *script = arena_format(&shell_arena, "exec 2>&1; %.*s", (int)strcspn(line + 2, "\n"), line + 2);
        const char *printed = shell_run(script).out;
        cr_expect(matches(next_line(line), printed), "%s is out of date: %s\nprints\n%s", path, script, printed);
        commands++;
    }
    cr_expect_gt(commands, 0);
}

Test(cli_manual, the_readme_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/README.md");
}

Test(cli_manual, the_page_on_commands_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/commands.md");
}

Test(cli_manual, the_page_on_conditions_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/domains.md");
}

Test(cli_manual, the_page_on_schedules_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/schedules.md");
}

Test(cli_manual, the_page_on_derivatives_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/derivatives.md");
}

Test(cli_manual, the_page_on_the_optimizer_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/optimizer.md");
}

Test(cli_manual, the_page_on_symmetry_shows_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/symmetry.md");
}

Test(cli_manual, the_pages_on_solvers_and_memory_show_real_output)
{
    expect_true_page(SOURCE_FOLDER "/docs/solvers.md");
    expect_true_page(SOURCE_FOLDER "/docs/memory.md");
}
