/* A temporary folder for one test. Give a suite `.init = support_scratch_enter, .fini = support_scratch_leave`. */
#ifndef SUPPORT_SCRATCH_H
#define SUPPORT_SCRATCH_H

#include "base/arena.h"

/* Freed by support_scratch_leave. */
extern arena support_arena;

/* Makes the folder the working one, with the kernel cache at ./cache, and clears hbltile's other settings. */
void support_scratch_enter(void);
void support_scratch_leave(void);

void support_write_file(const char *path, const void *bytes, size_t count);
/* The file's bytes and a final 0, in support_arena. `count` may be NULL. */
char *support_read_file(const char *path, size_t *count);
/* Of what is directly in the folder, hidden files included. */
int support_count_files(const char *folder);
/* Runs a program on the PATH, and gives its exit status. The arguments end with NULL. */
int support_run(const char *const *arguments);

#endif
