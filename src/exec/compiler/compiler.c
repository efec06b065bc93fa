#include "exec/compiler/compiler.h"

#include "base/text.h"
#include "io/unfinished.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Contraction is spelled out because its default depends on the compiler and its dialect. */
static const char *const flags[] = {"-O2",  "-ffp-contract=fast", "-fno-math-errno", "-fopenmp", "-fPIC", "-shared",
                                    "-pipe"};
enum { FLAG_COUNT = sizeof flags / sizeof *flags, MAX_OWN_WORDS = COMPILER_MAX_WORDS - FLAG_COUNT - 1 };

static bool is_program(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

/* The file that execvp would run, or NULL. */
static const char *find_program(arena *a, const char *name, struct stat *status)
{
    if (strchr(name, '/'))
        return is_program(name, status) ? name : NULL;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        const char *path = length ? arena_format(a, "%.*s/%s", length, at, name) : arena_format(a, "./%s", name);
        if (is_program(path, status))
            return path;
        at += length;
        if (!*at)
            return NULL;
    }
}

/* CC is a program's path, which may hold spaces, or else words, such as "ccache gcc -m64". */
static bool split_command(arena *a, compiler *c, hbltile_diag *diag)
{
    const char *command = getenv("CC");
    struct stat status;
    if (!command || !command[strspn(command, " \t")])
        command = "cc";
    char *rest = arena_format(a, "%s", command);
    const char *separators = find_program(a, command, &status) ? "" : " \t";
    for (const char *word; (word = strtok_r(rest, separators, &rest));) {
        if (c->word_count == MAX_OWN_WORDS)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "CC has more than %d words", MAX_OWN_WORDS);
        c->words[c->word_count++] = word;
    }
    return true;
}

bool compiler_find(arena *a, const machine *m, compiler *c, hbltile_diag *diag)
{
    *c = (compiler){0};
    if (!split_command(a, c, diag))
        return false;
    /* A file's size and date stand for its version: asking for that would take longer than all the rest of a start. */
    text identity = {.arena = a};
    for (int w = 0; w < c->word_count; w++) {
        struct stat status;
        const char *path = find_program(a, c->words[w], &status);
        if (path)
            text_line(&identity, "%s %lld %lld", path, (long long)status.st_size, (long long)status.st_mtime);
        else if (w == 0)
            return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "found no C compiler '%.200s' (set CC to name one)",
                             c->words[0]);
    }
    for (int f = 0; f < FLAG_COUNT; f++)
        c->words[c->word_count++] = flags[f];
    if (m->vector.compiler_flag && *m->vector.compiler_flag)
        c->words[c->word_count++] = m->vector.compiler_flag;
    for (int w = 0; w < c->word_count; w++)
        text_line(&identity, "%s", c->words[w]);
    text_line(&identity, "%s", m->cpu);
    c->identity = text_string(&identity);
    return true;
}

void compiler_as_user(compiler *c)
{
    for (int w = 1; w < c->word_count; w++)
        c->words[w] = c->words[w] == flags[0] ? "-O3" : c->words[w] == flags[2] ? "-fmath-errno" : c->words[w];
}

void compiler_work_in(arena *a, compiler *c, const char *scratch)
{
    static const char name[] = "TMPDIR=";
    int count = 0;
    c->environment = NULL;
    *ARENA_PUSH(a, c->environment, count) = arena_format(a, "%s%s", name, scratch);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, strlen(name)) != 0)
            *ARENA_PUSH(a, c->environment, count) = *entry;
    *ARENA_PUSH(a, c->environment, count) = NULL;
}

/* In a process group of its own, so that it can be ended together with the assembler and the linker that it starts. */
static int spawn(pid_t *child, const compiler *c, const char *const *arguments,
                 const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;

    /* If the host ignores SIGCHLD the compiler would too, and Clang could then not wait for its linker. */
    sigset_t defaults;
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGCHLD);
    posix_spawnattr_setsigdefault(&attributes, &defaults);

    unfinished_making making = unfinished_begin(UNFINISHED_GROUP, "");
    posix_spawnattr_setsigmask(&attributes, &making.callers_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    error = posix_spawnp(child, arguments[0], actions, &attributes, (char *const *)arguments, c->environment);
    unfinished_end(&making, !error, *child);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Gives 0 or an error number. */
static int start(pid_t *child, const compiler *c, const char *const *arguments, const char *log)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!error)
        error = spawn(child, c, arguments, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool report_failure(const compiler *c, int status, const char *log, hbltile_diag *diag)
{
    char line[512], cause[sizeof line] = "";
    FILE *stream = fopen(log, "re");
    while (stream && !strstr(cause, "error") && fgets(line, sizeof line, stream))
        if (!*cause || strstr(line, "error"))
            snprintf(cause, sizeof cause, "%.*s", (int)strcspn(line, "\r\n"), line);
    if (stream)
        fclose(stream);
    if (WIFSIGNALED(status))
        snprintf(cause, sizeof cause, "%s", strsignal(WTERMSIG(status)));
    else if (!*cause)
        snprintf(cause, sizeof cause, "it ended with status %d and no %s", WEXITSTATUS(status),
                 status ? "message" : "result");
    return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "the C compiler '%.200s' failed: %s", c->words[0], cause);
}

bool compiler_run(const compiler *c, const char *source, const char *object, const char *log, hbltile_diag *diag)
{
    const char *const files[] = {source, "-o", object, "-lm", NULL};
    const char *arguments[COMPILER_MAX_WORDS + sizeof files / sizeof *files];
    memcpy(arguments, c->words, sizeof c->words);
    memcpy(arguments + c->word_count, files, sizeof files);
    pid_t child = 0;
    int error = start(&child, c, arguments, log), status = 0;
    if (error)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot start the C compiler '%.200s': %s", c->words[0],
                         strerror(error));
    /* A host that ignores SIGCHLD loses the status; then the object alone tells. */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    unfinished_forget("", child);
    return (status == 0 && access(object, R_OK) == 0) || report_failure(c, status, log, diag);
}
