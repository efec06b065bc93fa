/* The text that a PROGRAM argument stands for. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include <hbltile.h>

#include <stdbool.h>

typedef struct {
    const char *name; /* for messages: the path, "<stdin>" or "<program>" */
    bool is_file;
    char *text; /* the caller frees it */
    size_t length;
} source;

/* Gives an exit status, and has said why if that is not 0. */
int source_load(source *s, const char *argument);
/* Prints a failure, with its line and a caret if it has a position. Gives the exit status. */
int source_blame(const source *s, const hbltile_diag *diag);
void source_warn(const source *s, const hbltile_diag *diag);

#endif
