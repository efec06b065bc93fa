/* What tuning has learnt, as JSON files beside the compiled kernels. docs/tuning.md has the formats. */
#ifndef TUNE_STORE_H
#define TUNE_STORE_H

#include "base/arena.h"
#include "machine/machine.h"

#include <jansson.h>

/* A file is found by its kind, this machine's processor and vector unit, and a description of its subject. */
typedef struct {
    const char *folder; /* of the cache */
    const char *kind;
    int version;
    const machine *machine;
    const char *subject;
} store_key;

/* NULL if there is no such file, or it is damaged or of a later version. The caller releases it. */
json_t *store_load(arena *a, const store_key *key);
/* Takes over the object, and saves it with the key's fields. */
bool store_save(arena *a, const store_key *key, json_t *object, hbltile_diag *diag);

#endif
