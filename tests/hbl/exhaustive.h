/* Searches every order of a tiny nest's points, or every legal one of a tiny program's steps, with every choice of what
 * to evict. */
#ifndef TESTS_HBL_EXHAUSTIVE_H
#define TESTS_HBL_EXHAUSTIVE_H

#include "hbl/word_graph.h"

enum { EXHAUSTIVE_MAX_POINTS = 32, EXHAUSTIVE_MAX_ELEMENTS = 64 };

/* True if some execution moves fewer bytes than the limit. */
bool exhaustive_beats(const nest *n, int64_t capacity_bytes, int64_t limit_bytes);
bool exhaustive_beats_program(const word_graph *graph, int64_t capacity_bytes, int64_t limit_bytes);

#endif
