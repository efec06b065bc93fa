/* The text that a PROGRAM argument stands for. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include <hbltile.h>

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *name; /* for messages: the path, "<stdin>" or "<program>" */
    bool is_file;
    char *text; /* the caller frees it */
    size_t length;
} source;

/* Gives an exit status, and has said why if that is not 0. */
int source_load(source *s, const char *argument);
/* Its last step, for a source that has its name. */
int source_read(source *s, FILE *stream);
/* Whether the argument is a path with this ending, and not a program whose last comment has it. */
bool source_names_file(const char *argument, const char *ending);
/* Prints a failure, with its line and a caret if it has a position. Gives the exit status. */
int source_blame(const source *s, const hbltile_diag *diag);
void source_warn(const source *s, const hbltile_diag *diag);

#endif
