/* Programs as text, and their results as numbers, to compare with what a test spells out. */
#ifndef SUPPORT_LISTING_H
#define SUPPORT_LISTING_H

#include "loopnest/program.h"

/* The nests, joined by "; ". Derivatives are left out. */
const char *support_listing(arena *a, const program *p);
/* The program with its derivatives expanded; fails the test if it is refused. */
program *support_expand(arena *a, const char *source, dtype type);
/* Runs a program whose inputs are all optional, and gives its outputs as in "y = 1 2.5; z = 3", to 6 digits. */
const char *support_results(arena *a, const char *source, dtype type);

#endif
