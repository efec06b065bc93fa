/* The translator's arguments are the model's path, the value of --dtype or an empty one, and each size's name and
 * value. It prints the commonest type on one line and then the program, or fails with a message of its own. */
#include "files/onnx_file.h"

#include "memory.h"
#include "view/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIXED_ARGUMENTS = 4, TYPE_LINE_BYTES = 16 };

bool onnx_file_is_subject(const command *c)
{
    return c->verb->takes_program && source_names_file(c->program_argument, ".onnx");
}

/* Gives 0 or the number of an error. */
static int start_translator(const command *c, const char *python, const char *script, int output, pid_t *child)
{
    const char **words = memory_new(FIXED_ARGUMENTS + 2 * (size_t)c->setting_count + 1, sizeof *words);
    const char *dtype = command_value(c, &dtype_flag);
    int count = 0;
    words[count++] = python;
    words[count++] = script;
    words[count++] = c->program_argument;
    words[count++] = dtype ? dtype : "";
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (!s->flag) {
            words[count++] = s->name;
            words[count++] = s->value;
        }

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn(child, python, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(words);
    return error;
}

static int read_translation(command *c, FILE *stream)
{
    char dtype[TYPE_LINE_BYTES];
    c->source = (source){.name = c->program_argument, .is_file = true};
    if (!fgets(dtype, sizeof dtype, stream))
        return EXIT_FAILURE;
    dtype[strcspn(dtype, "\n")] = '\0';

    if (verb_flag(c->verb, dtype_flag.name) && hbltile_options_set(c->options, "dtype", dtype, &c->diag))
        return command_outcome(c, c->diag.status);
    return source_read(&c->source, stream);
}

int onnx_file_load(command *c)
{
    const char *python = getenv("HBLTILE_PYTHON"), *script = getenv("HBLTILE_ONNX_TRANSLATOR");
    if (!python || !script)
        return terminal_error(EXIT_FAILURE, "%s is an ONNX model, which needs the command of the Python package",
                              c->program_argument);
    int ends[2];
    pid_t child;
    FILE *stream = pipe2(ends, O_CLOEXEC) == 0 ? fdopen(ends[0], "rb") : NULL;
    if (!stream)
        return terminal_error(EXIT_FAILURE, "cannot start %s: %s", python, strerror(errno));
    const int error = start_translator(c, python, script, ends[1], &child);
    close(ends[1]);
    const int status = error ? terminal_error(EXIT_FAILURE, "cannot start %s: %s", python, strerror(error))
                             : read_translation(c, stream);
    fclose(stream);

    int ending = 0;
    if (!error && waitpid(child, &ending, 0) == child && WIFSIGNALED(ending))
        return terminal_error(EXIT_FAILURE, "the translation of %s ended early: %s", c->program_argument,
                              strsignal(WTERMSIG(ending)));
    return ending ? EXIT_FAILURE : status;
}
