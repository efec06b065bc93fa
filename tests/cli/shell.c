#include "cli/shell.h"

#include "base/text.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

arena shell_arena;
static char *folder;
static json_t *parsed;

void shell_enter(void)
{
    const char *temporary = getenv("TMPDIR"), *path = getenv("PATH");
    folder = arena_format(&shell_arena, "%s/hbltile-test-XXXXXX", temporary ? temporary : "/tmp");
    cr_assert(mkdtemp(folder) && chdir(folder) == 0 && symlink(SOURCE_FOLDER "/examples", "examples") == 0);
    setenv("PATH", arena_format(&shell_arena, "%s:%s", BUILD_FOLDER, path ? path : "/usr/bin:/bin"), 1);
    setenv("HBLTILE_CACHE", arena_format(&shell_arena, "%s/cache", folder), 1);
    parsed = json_array();
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

void shell_leave(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    json_decref(parsed);
    arena_free(&shell_arena);
}

const char *shell_read_file(const char *path)
{
    FILE *stream = fopen(path, "rb");
    cr_assert_not_null(stream, "there is no %s", path);
    text content = {.arena = &shell_arena};
    char block[4096];
    for (size_t count; (count = fread(block, 1, sizeof block, stream)) > 0;)
        text_add(&content, "%.*s", (int)count, block);
    fclose(stream);
    return text_string(&content);
}

void shell_write_file(const char *path, const char *content)
{
    FILE *stream = fopen(path, "wb");
    cr_assert(stream && fputs(content, stream) >= 0 && fclose(stream) == 0);
}

shell_result shell_run(const char *script)
{
    char *arguments[] = {"sh", "-c", arena_format(&shell_arena, "exec </dev/null >.out 2>.err\n%s", script), NULL};
    pid_t child = 0;
    int status = 0;
    cr_assert(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ) == 0);
    cr_assert(waitpid(child, &status, 0) == child);
    return (shell_result){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), shell_read_file(".out"),
                          shell_read_file(".err")};
}

const char *shell_output(const char *script)
{
    const shell_result result = shell_run(script);
    cr_assert_eq(result.status, 0, "%s\nended with %d:\n%s", script, result.status, result.err);
    return result.out;
}

json_t *shell_json(const char *script)
{
    const char *output = shell_output(script);
    json_t *root = json_loads(output, JSON_REJECT_DUPLICATES, NULL);
    cr_assert(json_is_object(root), "%s\nprinted more or less than one JSON object:\n%s", script, output);
    json_array_append_new(parsed, root);
    return root;
}

void shell_expect_words(const char *text, const char *words)
{
    cr_expect_not_null(strstr(text, words), "\"%s\" is not in:\n%s", words, text);
}

void shell_expect_refusal(const char *script, int status, const char *words)
{
    const shell_result result = shell_run(script);
    cr_expect(result.status == status && !*result.out && strstr(result.err, words),
              "%s\nshould end with %d and say \"%s\", but ended with %d:\n%s%s", script, status, words, result.status,
              result.out, result.err);
}

json_t *json_at(json_t *root, const char *path)
{
    char *rest = arena_format(&shell_arena, "%s", path);
    for (const char *step; (step = strsep(&rest, "."));)
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10)) : json_object_get(root, step);
    cr_assert_not_null(root, "the answer has no %s", path);
    return root;
}

int64_t json_integer_at(json_t *root, const char *path)
{
    const json_t *number = json_at(root, path);
    cr_assert(json_is_integer(number), "%s is not an integer", path);
    return json_integer_value(number);
}
