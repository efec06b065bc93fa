/* The folder of compiled kernels. Code is loaded from it, so nobody but its owner may be able to change it. */
#ifndef EXEC_COMPILER_CACHE_FOLDER_H
#define EXEC_COMPILER_CACHE_FOLDER_H

#include "base/arena.h"
#include "base/diag.h"

enum { CACHE_MAX_ENTRIES = 4096 };

#define CACHE_KERNELS "kernels-1" /* the number is the version of the entries' format */
#define CACHE_TUNING "tuning"

/* The absolute path of one of those folders, created if need be. NULL if it cannot be, or is not private. */
const char *cache_folder_open(arena *a, const char *name, hbltile_diag *diag);
/* The same, but NULL if it is not there yet. */
const char *cache_folder_find(arena *a, const char *name);
/* Whether it can be written. For work that is of no use unless its result is kept. */
bool cache_folder_probe(arena *a, const char *name, hbltile_diag *diag);
/* A new private folder inside `parent`, or with NULL among the temporary files. NULL on failure. */
const char *cache_scratch_make(arena *a, const char *parent, hbltile_diag *diag);
/* Removes it with its files. */
void cache_scratch_remove(const char *scratch);
/* Removes the scratch folders of killed runs and, past `most` entries, those longest unused. */
void cache_folder_trim(const char *folder, int most);

#endif
