#include "command.h"

#include "c_file.h"
#include "memory.h"
#include "path.h"
#include "ranks.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

int command_outcome(const command *c, hbltile_status status)
{
    return status == HBLTILE_OK ? 0 : source_blame(&c->source, &c->diag);
}

static hbltile_status open_inputs(command *c)
{
    const flag *in = verb_flag(c->verb, "--in");
    const char *widest = NULL;
    for (setting *s = c->settings; in && s != c->settings + c->setting_count; s++) {
        if (s->flag != in)
            continue;
        if ((command_value(c, &mpi_flag) ? hbltile_mpi_file_open : hbltile_file_open)(&s->file, path_to_read(s->value),
                                                                                      &c->diag))
            return c->diag.status;
        const hbltile_array *array = hbltile_file_array(s->file);
        if (array->sparse ? hbltile_options_set_sparse_shape(c->options, s->name, array->rank, array->shape,
                                                             array->entries, &c->diag)
                          : hbltile_options_set_shape(c->options, s->name, array->rank, array->shape, &c->diag))
            return c->diag.status;
        if (!widest || strcmp(array->dtype, "f64") == 0)
            widest = array->dtype;
    }
    return widest && !command_value(c, &dtype_flag) ? hbltile_options_set(c->options, "dtype", widest, &c->diag)
                                                    : HBLTILE_OK;
}

int command_load(command *c)
{
    const flag *in = verb_flag(c->verb, "--in");
    int from_stdin = strcmp(c->program_argument, "-") == 0;
    for (const setting *s = c->settings; in && s != c->settings + c->setting_count; s++)
        from_stdin += s->flag == in && strcmp(s->value, "-") == 0;
    if (from_stdin > 1)
        return command_misused(c, "only one argument can be -, for standard input");
    int status = source_load(&c->source, c->program_argument);
    status = status ? status : c_file_announce(c);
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
        json_decref(answer);
    } else {
        puts(json);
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
