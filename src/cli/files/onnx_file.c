/* The translator's arguments are the model's path, the verb, the value of --dtype or an empty one, and the path of an
 * empty file. Then come three words for each size, --in and --out: "size" or that option, the name, and the value.
 *
 * It saves the inputs and, for `run`, the weights in that file, as an .npz archive in which each name has a prefix. It
 * prints JSON with the "program", its commonest "dtype", the names of the "weights", and under "--in" and "--out" the
 * program's name for each of the model's. Or it fails with a message of its own. */
#include "files/onnx_file.h"

#include "files/operands.h"
#include "memory.h"
#include "ranks.h"
#include "view/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIXED_ARGUMENTS = 6 };

bool onnx_file_is_subject(const command *c)
{
    return c->verb->takes_program && source_names_file(c->program_argument, ".onnx");
}

/* Gives 0 or the number of an error. */
static int start_translator(const command *c, const char *python, const char *script, const char *archive, int output,
                            pid_t *child)
{
    const char **words = memory_new(FIXED_ARGUMENTS + 3 * (size_t)c->setting_count + 1, sizeof *words);
    const char *dtype = command_value(c, &dtype_flag);
    int count = 0;
    words[count++] = python;
    words[count++] = script;
    words[count++] = c->program_argument;
    words[count++] = c->verb->name;
    words[count++] = dtype ? dtype : "";
    words[count++] = archive;
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (!s->flag || s->flag == verb_flag(c->verb, "--in") || s->flag == &out_flag) {
            words[count++] = s->flag ? s->flag->name : "size";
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

/* NULL if the translator fails, once the cause has been told. */
static json_t *translate(const command *c, const char *python, const char *script, const char *archive)
{
    int ends[2];
    pid_t child;
    FILE *stream = pipe2(ends, O_CLOEXEC) == 0 ? fdopen(ends[0], "rb") : NULL;
    const int error = stream ? start_translator(c, python, script, archive, ends[1], &child) : errno;
    if (stream)
        close(ends[1]);
    json_t *answer = stream && !error ? json_loadf(stream, JSON_ALLOW_NUL, NULL) : NULL;
    if (stream)
        fclose(stream);

    int ending = 0;
    if (!stream || error)
        terminal_error(EXIT_FAILURE, "cannot start %s: %s", python, strerror(error));
    else if (waitpid(child, &ending, 0) == child && WIFSIGNALED(ending))
        terminal_error(EXIT_FAILURE, "the translation of %s ended early: %s", c->program_argument,
                       strsignal(WTERMSIG(ending)));
    else if (!ending && !answer)
        terminal_error(EXIT_FAILURE, "the translation of %s cannot be read", c->program_argument);
    return answer;
}

/* The settings get the program's names. That of an input which the program does not read is dropped. */
static void rename_settings(command *c, const json_t *answer)
{
    int kept = 0;
    for (setting *s = c->settings; s != c->settings + c->setting_count; s++) {
        const json_t *names = s->flag ? json_object_get(answer, s->flag->name) : NULL;
        if (names) {
            const char *own = json_string_value(json_object_get(names, s->name));
            free(s->name);
            s->name = own ? memory_format("%s", own) : NULL;
        }
        if (!names || s->name)
            c->settings[kept++] = *s;
    }
    c->setting_count = kept;
}

static void add_weights(command *c, const json_t *weights)
{
    setting *longer = memory_new((size_t)c->setting_count + json_array_size(weights), sizeof *longer);
    memcpy(longer, c->settings, (size_t)c->setting_count * sizeof *longer);
    free(c->settings);
    c->settings = longer;

    size_t k;
    const json_t *name;
    json_array_foreach (weights, k, name) {
        c->settings[c->setting_count++] = (setting){.flag = &in_flag,
                                                    .name = memory_format("%s", json_string_value(name)),
                                                    .value = c->program_argument,
                                                    .is_constant = true};
    }
}

static hbltile_status take_answer(command *c, const json_t *answer, const char *archive)
{
    c->source.text = memory_format("%s", json_string_value(json_object_get(answer, "program")));
    c->source.length = strlen(c->source.text);
    rename_settings(c, answer);
    add_weights(c, json_object_get(answer, "weights"));

    hbltile_status status = HBLTILE_OK;
    if (verb_flag(c->verb, dtype_flag.name))
        status =
            hbltile_options_set(c->options, "dtype", json_string_value(json_object_get(answer, "dtype")), &c->diag);
    for (setting *s = c->settings; !status && s != c->settings + c->setting_count; s++)
        if (s->flag && s->flag == verb_flag(c->verb, "--in")) {
            char *member = memory_format("%s:of_%s", archive, s->name);
            status = hbltile_file_open(&s->file, member, &c->diag);
            free(member);
        }
    return status;
}

int onnx_file_load(command *c)
{
    const char *python = getenv("HBLTILE_PYTHON"), *script = getenv("HBLTILE_ONNX_TRANSLATOR");
    if (!python || !script)
        return terminal_error(EXIT_FAILURE, "%s is an ONNX model, which needs the command of the Python package",
                              c->program_argument);
    if (command_value(c, &mpi_flag))
        return terminal_error(EXIT_FAILURE, "an ONNX model runs on one machine; `show` gives its program for --mpi");
    const int arrays = memfd_create("hbltile", 0);
    if (arrays < 0)
        return terminal_error(EXIT_FAILURE, "cannot start %s: %s", python, strerror(errno));

    c->source = (source){.name = c->program_argument, .is_file = true};
    char *archive = memory_format("/proc/self/fd/%d", arrays);
    json_t *answer = translate(c, python, script, archive);
    const int status = answer ? command_outcome(c, take_answer(c, answer, archive)) : EXIT_FAILURE;
    json_decref(answer);
    free(archive);
    close(arrays);
    return status;
}
