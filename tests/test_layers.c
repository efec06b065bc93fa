/* A folder of `src` uses only those before it in the list of the top meson.build. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

SHELL_SUITE(layers);

/* Where the list names the folder, or NULL. */
static const char *place_in(const char *list, const char *folder)
{
    return strstr(list, arena_format(&shell_arena, "'%s'", folder));
}

Test(layers, no_folder_includes_a_later_one)
{
    const char *list = strstr(shell_read_file(SOURCE_FOLDER "/meson.build"), "\nforeach folder : [");
    cr_assert(list);
    list = arena_format(&shell_arena, "%.*s", (int)strcspn(list, "]"), list);

    /* The build gives the command no header of the library but the public one. */
    const char *lines = shell_output("cd '" SOURCE_FOLDER "/src' && grep -r --exclude-dir=cli '^ *# *include \".*/' *");
    int count = 0;
    for (const char *line = lines; *line; line = strchr(line, '\n') + 1, count++) {
        char user[64], used[64];
        const int length = (int)strcspn(line, "\n");
        cr_assert_eq(sscanf(line, "%63[^/]%*[^\"]\"%63[^/]", user, used), 2, "%.*s", length, line);
        const char *user_place = place_in(list, user), *used_place = place_in(list, used);
        cr_expect(user_place && used_place && used_place <= user_place, "src/%.*s", length, line);
    }
    cr_expect_gt(count, 1000);
}

Test(layers, each_folder_has_one_of_tests)
{
    cr_expect_str_empty(
        shell_output("cd '" SOURCE_FOLDER "/src' && for f in */; do test -d ../tests/$f || echo $f; done"));
}
