/* An analysis's answer as JSON. Each node joins its parent as it is made, so releasing the root releases all. */
#ifndef REPORT_JSON_H
#define REPORT_JSON_H

#include "hbl/bound.h"

#include <jansson.h>

/* The caller frees `*json`, also if memory runs out. */
void report_print(char **json, const json_t *root);

/* Puts a node under a key of an object, or with no key at the end of an array, and returns it. */
json_t *report_add(json_t *parent, const char *key, json_t *node);
/* Wording for people, which goes under the key "text" of the object. */
void report_add_text(json_t *object, const char *key, const char *words);
void report_add_fractions(arena *a, json_t *parent, const char *key, const fraction *fractions, int count);
void report_add_basis(json_t *parent, const char *key, const hbl_subgroup *h, const nest *n);
void report_add_indices(json_t *object, const nest *n);
/* Adds an entry with the nest's name, line and count to a list of nests. */
json_t *report_add_nest(json_t *nests, const nest *n, int64_t count);

/* A count that may have saturated. A lower limit is then a real number; an upper limit is unknown, so it is null. */
json_t *report_at_least(int64_t count, double real_count);
json_t *report_at_most(int64_t count);
/* An integer, if it fits in one. */
json_t *report_flops(double flops);

#endif
