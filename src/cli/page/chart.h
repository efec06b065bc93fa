/* Charts with two logarithmic axes, in SVG. */
#ifndef CLI_PAGE_CHART_H
#define CLI_PAGE_CHART_H

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *title;
    enum { TICKS_BYTES, TICKS_PLAIN, TICKS_METRIC } ticks;
    double low, high; /* both 0 until it has a value */
} chart_axis;

typedef struct {
    double left, top, right, bottom;
} chart_box;

enum { CHART_MAX_BOXES = 256 };

typedef struct {
    FILE *out;
    chart_axis x, y;
    int taken_count;
    chart_box taken[CHART_MAX_BOXES]; /* what labels must not cover */
} chart;

/* Whether a logarithmic axis has a place for the value. */
bool chart_shows(double value);
/* Widens the axis to hold the value, if it has a place. */
void chart_include(chart_axis *axis, double value);

/* Rounds the axes outward, and draws them. Each has a value. */
void chart_open(chart *c, const char *description);
/* Places in the SVG's coordinates. Values past the axes are at their ends. */
double chart_x(const chart *c, double value);
double chart_y(const chart *c, double value);
void chart_dot(const chart *c, const char *class, double x, double y, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
/* Keeps labels off words that end at this place of the SVG. */
void chart_avoid_words(chart *c, double right, double baseline, const char *words);
/* Keeps labels off a dot. */
void chart_avoid(chart *c, double x, double y);
/* Writes the words at the nearest free place to a dot, with a line to it; or not at all, if there is none. */
void chart_label(chart *c, const char *class, double x, double y, const char *words);
void chart_close(const chart *c);

#endif
