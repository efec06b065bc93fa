/* One use of a verb: its arguments, and what has been made of them. A function that gives an int gives an exit status,
 * and has said why if that is not 0. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "files/source.h"
#include "verb.h"

#include <jansson.h>

typedef struct {
    const flag *flag; /* NULL for a size */
    char *name;       /* of a size, or of the array in NAME=FILE; else NULL */
    const char *value;
    hbltile_file *file; /* of --in, once the program is loaded */
    bool is_constant;   /* it is a model's weights, which no argument gave */
} setting;

struct command {
    const verb *verb;
    const char *program_argument; /* or the file, of a verb that takes one */
    bool wants_help;
    int setting_count;
    setting *settings;
    hbltile_options *options;
    source source;
    hbltile_program *program;
    hbltile_diag diag; /* of the last call that failed */
};

/* Reads what follows the verb (arguments.c). */
int command_read_arguments(command *c, int count, char *const *arguments);
/* Prints a message about the arguments, and where to find help. */
int command_misused(const command *c, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The option's argument, "true" if it takes none, or NULL if it was not given. */
const char *command_value(const command *c, const flag *f);
/* What the option, or a size if it is NULL, says about this name; else NULL. */
const setting *command_setting(const command *c, const flag *f, const char *name);

/* Prints c->diag, unless the call succeeded. */
int command_outcome(const command *c, hbltile_status status);

/* Reads the program's text, and gives the options the shapes and type of the --in files. */
int command_load(command *c);
hbltile_status command_parse(command *c);

typedef hbltile_status analysis(char **json, const hbltile_program *program, const hbltile_options *options,
                                hbltile_diag *diag);
/* The whole of a verb that analyses the program: prints the JSON, or has `show` print it for a person. */
int command_analyse(command *c, analysis *analyse, void (*show)(const json_t *answer));

/* Fails early on a path that cannot be written, or that holds the program. */
int command_probe_output(command *c, const char *path);
/* Gives the JSON the key "index_base", if an input is a .tns file. */
void command_add_index_bases(const command *c, json_t *answer);
/* Prints the library's JSON with that key. */
void command_print_answer(const command *c, const char *json);
/* Prints the object as one line, and releases it. */
void command_print_json(json_t *object);

void command_release(command *c);

#endif
