/* The parts of the page. It shows one level at a time: what belongs to level l has the classes `at` and `at-l`. */
#ifndef CLI_PAGE_PARTS_H
#define CLI_PAGE_PARTS_H

#include "page/html.h"
#include "view/answer.h"

#include <stdbool.h>

typedef struct {
    FILE *out;
    const json_t *answer, *nests, *levels;
} page;

enum { PAGE_COLOURS = 6 }; /* of arrays: the classes `array-0` and so on */

/* The entry for the page's level l in a nest or its "given". NULL if that level cannot hold an iteration. */
const json_t *page_level(const page *p, const json_t *schedule, size_t l);
const char *page_level_name(const page *p, size_t l);

/* The number of the nest whose section shows nest n: the first that is equal to it. */
size_t page_card_of(const page *p, size_t n);
/* How many nests the section of nest n shows. */
size_t page_card_size(const page *p, size_t n);

/* All that comes before the content of the body. */
void page_head(const page *p, const char *title);
void page_style(const page *p);
void page_summary(const page *p);
void page_nest(const page *p, size_t n);
/* A nest's sweep, with marks for its own schedules. */
void page_nest_curve(const page *p, const json_t *nest);
/* The whole program's bound and traffic, beside that of its nests run one by one. */
void page_program_curve(const page *p);
/* The statements, the arrays between them and their groups; and the groups' loops. Nothing if there are no groups. */
void page_dataflow(const page *p, size_t l);
void page_group_loops(const page *p, size_t l);
/* With all the nests, each over all its passes; else with one pass of nest n. */
void page_roofline(const page *p, size_t l, bool shows_all, size_t n);
/* Some traffic, and its ratio to the bound unless that is NULL. */
void page_traffic_card(FILE *out, const char *caption, double bytes, const json_t *bound);
void page_picture(const page *p, const json_t *level);

/* The times of all its passes, at the roofs; 0 if there are none. */
typedef struct {
    double arithmetic, traffic;
} roof_seconds;

roof_seconds page_roof_seconds(const page *p, const json_t *nest, size_t l);

#endif
