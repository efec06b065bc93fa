/* The C compiler that CC names, as a maker of shared objects. No shell is involved. */
#ifndef EXEC_COMPILER_COMPILER_H
#define EXEC_COMPILER_COMPILER_H

#include "base/arena.h"
#include "machine/machine.h"

enum { COMPILER_MAX_WORDS = 64 };

typedef struct {
    int word_count;
    const char *words[COMPILER_MAX_WORDS]; /* the command, with its flags */
    const char *identity;                  /* changes with the command, its programs' files and the processor */
    char **environment;
} compiler;

/* Runs nothing. False if there is no such program. */
bool compiler_find(arena *a, const machine *m, compiler *c, hbltile_diag *diag);
/* Changes the flags to those that users build their own loops with. */
void compiler_as_user(compiler *c);
/* Has its temporary files go to this folder, so that none outlives that. Call it before the first run. */
void compiler_work_in(arena *a, compiler *c, const char *scratch);
/* What the compiler prints goes to the file `log`, and its first error into the diagnostic. Threads may share `c`. */
bool compiler_run(const compiler *c, const char *source, const char *object, const char *log, hbltile_diag *diag);

#endif
