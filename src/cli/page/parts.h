/* The parts of the page. It shows one level at a time: what belongs to level l has the classes `at` and `at-l`. */
#ifndef CLI_PAGE_PARTS_H
#define CLI_PAGE_PARTS_H

#include "page/html.h"
#include "view/answer.h"

typedef struct {
    FILE *out;
    const json_t *answer, *nests, *levels;
} page;

enum { PAGE_COLOURS = 6 }; /* of arrays: the classes `array-0` and so on */

/* The entry for the page's level l in a nest or its "given". NULL if that level cannot hold an iteration. */
const json_t *page_level(const page *p, const json_t *schedule, size_t l);
const char *page_level_name(const page *p, size_t l);

void page_style(const page *p);
void page_summary(const page *p);
void page_nest(const page *p, size_t n);
/* A sweep, with marks for the nest's own schedules unless it is NULL. */
void page_curve(const page *p, const json_t *sweep, const json_t *nest);
/* Of `count` nests from `first`. */
void page_roofline(const page *p, size_t l, size_t first, size_t count);
void page_picture(const page *p, const json_t *level);

/* The times of one pass, at the roofs; 0 if there are none. */
typedef struct {
    double arithmetic, traffic;
} roof_seconds;

roof_seconds page_roof_seconds(const page *p, const json_t *nest, size_t l);

#endif
