#include "command.h"

#include "files/c_file.h"
#include "files/onnx_file.h"
#include "files/path.h"
#include "memory.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>

int command_outcome(const command *c, hbltile_status status)
{
    return status == HBLTILE_OK ? 0 : source_blame(&c->source, &c->diag);
}

static hbltile_status open_inputs(command *c)
{
    const flag *in = verb_flag(c->verb, "--in");
    const char **names = memory_new((size_t)c->setting_count, sizeof *names);
    hbltile_file **files = memory_new((size_t)c->setting_count, sizeof *files);
    int count = 0;
    hbltile_status status = HBLTILE_OK;
    for (setting *s = c->settings; in && !status && s != c->settings + c->setting_count; s++) {
        if (s->flag != in)
            continue;
        if (!s->file)
            status = hbltile_file_open_for(&s->file, path_to_read(s->value), s->name, c->options, &c->diag);
        names[count] = s->name;
        files[count++] = s->file;
    }

    if (!status)
        status = hbltile_options_set_files(c->options, count, names, files, &c->diag);
    free(names);
    free(files);
    return status;
}

static bool is_tns_input(const setting *s)
{
    return s->file && hbltile_file_array(s->file)->sparse;
}

static void print_index_bases(const command *c)
{
    const char *gap = "\n";
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (is_tns_input(s)) {
            printf("%s%s is read with index base %d\n", gap, s->name, hbltile_file_array(s->file)->index_base);
            gap = "";
        }
}

void command_add_index_bases(const command *c, json_t *answer)
{
    json_t *bases = json_object();
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (is_tns_input(s))
            json_object_set_new(bases, s->name, json_integer(hbltile_file_array(s->file)->index_base));
    if (json_object_size(bases))
        json_object_set(answer, "index_base", bases);
    json_decref(bases);
}

void command_print_answer(const command *c, const char *json)
{
    json_t *answer = json_loads(json, 0, NULL);
    command_add_index_bases(c, answer);
    json_dumpf(answer, stdout, 0);
    putchar('\n');
    json_decref(answer);
}

int command_load(command *c)
{
    const flag *in = verb_flag(c->verb, "--in");
    int from_stdin = strcmp(c->program_argument, "-") == 0;
    for (const setting *s = c->settings; in && s != c->settings + c->setting_count; s++)
        from_stdin += s->flag == in && strcmp(s->value, "-") == 0;
    if (from_stdin > 1)
        return command_misused(c, "only one argument can be -, for standard input");
    int status = onnx_file_is_subject(c) ? onnx_file_load(c) : source_load(&c->source, c->program_argument);
    status = status ? status : c_file_announce(c);
    if (!status && hbltile_options_check(c->options, c->verb->name, &c->diag))
        status = command_misused(c, "%s", c->diag.message);
    return status ? status : command_outcome(c, open_inputs(c));
}

hbltile_status command_parse(command *c)
{
    const hbltile_status status =
        hbltile_program_parse(&c->program, c->source.text, c->source.length, c->options, &c->diag);
    if (status && c->diag.line == 0 && c->source.is_file) {
        char *message = memory_format("%s: %s", c->source.name, c->diag.message);
        snprintf(c->diag.message, sizeof c->diag.message, "%s", message);
        free(message);
    }
    for (int k = 0; !status && hbltile_program_warning(c->program, k); k++)
        source_warn(&c->source, hbltile_program_warning(c->program, k));
    return status;
}

int command_analyse(command *c, analysis *analyse, void (*show)(const json_t *answer))
{
    const int status = command_load(c);
    if (status)
        return status;
    const bool for_person = !command_value(c, &json_flag);
    char *json;
    if ((for_person && hbltile_options_set(c->options, "describe", "true", &c->diag)) || command_parse(c) ||
        analyse(&json, c->program, c->options, &c->diag))
        return source_blame(&c->source, &c->diag);
    if (for_person) {
        json_t *answer = json_loads(json, 0, NULL);
        show(answer);
        print_index_bases(c);
        json_decref(answer);
    } else {
        command_print_answer(c, json);
    }
    hbltile_free(json);
    return 0;
}

int command_probe_output(command *c, const char *path)
{
    if (c->source.is_file && path_same_file(path, c->source.name))
        return terminal_error(EXIT_FAILURE, "%s holds the program, which the result would replace", path);
    return command_outcome(c, hbltile_save_probe(path, &c->diag));
}

void command_print_json(json_t *object)
{
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

void command_release(command *c)
{
    for (int s = 0; s < c->setting_count; s++) {
        free(c->settings[s].name);
        hbltile_file_close(c->settings[s].file);
    }
    free(c->settings);
    free(c->source.text);
    hbltile_program_free(c->program);
    hbltile_options_free(c->options);
}
