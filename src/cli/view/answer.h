/* Reading an analysis's JSON, and its numbers as people read them. */
#ifndef CLI_ANSWER_H
#define CLI_ANSWER_H

#include <jansson.h>
#include <stdbool.h>

/* A figure as text. It is returned by value, so `answer_bytes(x).text` lasts to the end of its statement. */
typedef struct {
    char text[48];
} figure;

/* The string under a key of the object, or under that key of its "text"; "" if there is none. */
const char *answer_string(const json_t *object, const char *key);
const char *answer_text(const json_t *object, const char *key);
/* The number under a key. Traffic past the largest integer, which is null, gives infinity. */
double answer_number(const json_t *object, const char *key);

/* A figure of a nest, or of one of its levels, over all the nest's passes: the one under "total_" and the key, if the
 * object has that. */
double answer_total(const json_t *object, const char *key);
/* The entry of the object's "levels" that has the capacity of `level`, or NULL. */
const json_t *answer_level(const json_t *object, const json_t *level);
/* Of a program's level: the bound that its traffic compares with, since that is for the most passes of each block. */
const json_t *answer_bound_of_all_passes(const json_t *level);
/* Whether the program as a whole has figures that no one nest's entry gives: it has several nests or passes, or a
 * better bound than its only nest. */
bool answer_exceeds_one_nest(const json_t *answer);

/* "1,073,741,824" */
figure answer_count(const json_t *count);
/* "267.5 MiB": four digits, rounded down so that a lower bound stays one. */
figure answer_bytes(const json_t *bytes);
figure answer_size(double bytes);
/* "18.2 ms", "118 Gflop/s" */
figure answer_metric(double amount, const char *unit);
/* "1.04", or "-" where there is none. */
figure answer_ratio(const json_t *above, const json_t *below);

#endif
