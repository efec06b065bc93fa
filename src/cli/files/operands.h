/* The arrays of one run: from files or random, and back to files. Functions give exit statuses, as in command.h. */
#ifndef CLI_OPERANDS_H
#define CLI_OPERANDS_H

#include "command.h"

#include <stdio.h>

extern const flag in_flag, out_flag;

/* Numbered as the program's. An optional input without a file is NULL. */
typedef struct {
    int input_count, output_count;
    void **inputs, **outputs;
    const hbltile_program *program;
} operands;

/* Loads and parses the program, and makes sure that the files named suffice and can be written. */
int operands_settle(command *c);
/* Whether an output goes to standard output, which then has no room for anything else. */
bool operands_take_stdout(const command *c);
int operands_load(command *c, operands *o);
int operands_save(command *c, const operands *o);
/* A line for each array: its shape, and where it came from or went. */
void operands_print(FILE *stream, const command *c, const operands *o);
void operands_free(operands *o);

#endif
