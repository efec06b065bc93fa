/* The help, which leads with examples. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "verb.h"

#include <stdio.h>

extern const char help_about_program[];

void help_overview(FILE *stream);
void help_verb(const verb *v);

#endif
