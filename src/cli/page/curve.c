/* Bound and traffic against the size of the fast memory. */
#include "memory.h"
#include "page/chart.h"
#include "page/parts.h"

#include <math.h>
#include <stdlib.h>

/* The figure under one key, at each capacity of a list. */
typedef struct {
    const json_t *levels;
    const char *key, *class, *name;
} series;

static series bounds_of(const json_t *levels, const char *name)
{
    return (series){levels, "lower_bound_bytes", "bound", name};
}

static bool is_there(const series *s)
{
    return json_object_get(json_array_get(s->levels, 0), s->key) != NULL;
}

static void include(chart *c, const series *s)
{
    size_t l;
    json_t *level;
    json_array_foreach (s->levels, l, level) {
        chart_include(&c->x, answer_number(level, "capacity_bytes"));
        chart_include(&c->y, answer_number(level, s->key) / 1.1);
        chart_include(&c->y, answer_number(level, s->key) * 1.1);
    }
}

static void write_points(const chart *c, const series *s)
{
    size_t l;
    json_t *level;
    json_array_foreach (s->levels, l, level)
        if (chart_shows(answer_number(level, s->key)))
            html(c->out, " %.1f,%.1f", chart_x(c, answer_number(level, "capacity_bytes")),
                 chart_y(c, answer_number(level, s->key)));
}

static void write_dots(const chart *c, const series *s)
{
    size_t l;
    json_t *level;
    json_array_foreach (s->levels, l, level) {
        const double capacity = answer_number(level, "capacity_bytes"), bytes = answer_number(level, s->key);
        chart_dot(c, s->class, capacity, bytes, "%s in %s: %s", s->name, answer_size(capacity).text,
                  answer_size(bytes).text);
    }
}

static void write_line(const chart *c, const series *s)
{
    html(c->out, "<polyline class='%s' points='", s->class);
    write_points(c, s);
    html(c->out, "'/>\n");
    write_dots(c, s);
}

/* No schedule is below a bound. */
static void shade_below(const chart *c, const series *bound)
{
    const json_t *last = json_array_get(bound->levels, json_array_size(bound->levels) - 1);
    html(c->out, "<polygon class='impossible' points='%.1f,%.1f",
         chart_x(c, answer_number(json_array_get(bound->levels, 0), "capacity_bytes")), chart_y(c, 0));
    write_points(c, bound);
    html(c->out, " %.1f,%.1f'/>\n", chart_x(c, answer_number(last, "capacity_bytes")), chart_y(c, 0));
}

/* A rule at the chosen level, and a label on each series that has a dot there. */
static void mark_level(const page *p, chart *c, size_t l, const series *all, size_t count)
{
    const double capacity = answer_number(json_array_get(p->levels, l), "capacity_bytes");
    if (capacity < c->x.low || capacity > c->x.high)
        return;
    html(p->out, "<path class='rule at at-%zu' d='M%.1f %.1fV%.1f'/>\n", l, chart_x(c, capacity), chart_y(c, 0),
         chart_y(c, c->y.high));

    /* One level is shown at a time, so its labels may take the places of another's. */
    c->taken_count = 0;
    char *class = memory_format("at at-%zu", l);
    double labelled = 0;
    for (const series *s = all; s != all + count; s++) {
        size_t k;
        json_t *level;
        json_array_foreach (s->levels, k, level) {
            const double bytes = answer_number(level, s->key);
            if (answer_number(level, "capacity_bytes") != capacity || bytes == labelled)
                continue;
            chart_label(c, class, capacity, bytes, answer_size(bytes).text);
            labelled = bytes;
        }
    }
    free(class);
}

/* The first series is the bound. The first `line_count` are joined by lines, and the others are large dots. */
static void write_chart(const page *p, const series *all, size_t line_count, size_t count)
{
    chart c = {.out = p->out,
               .x = {.title = "fast memory", .ticks = TICKS_BYTES},
               .y = {.title = "traffic", .ticks = TICKS_BYTES}};
    for (size_t k = 0; k < count; k++)
        include(&c, &all[k]);
    if (c.y.high == 0) {
        html(p->out, "<p>Nothing moves.</p>");
        return;
    }

    chart_open(&c, "Lower bound and traffic against the size of the fast memory");
    if (is_there(&all[0]))
        shade_below(&c, &all[0]);
    for (size_t k = 0; k < count; k++)
        if (k < line_count && is_there(&all[k]))
            write_line(&c, &all[k]);
        else
            write_dots(&c, &all[k]);
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        mark_level(p, &c, l, all, count);
    chart_close(&c);

    html(p->out, "<p class='legend'>");
    for (const series *s = all; s != all + count; s++)
        if (is_there(s))
            html(p->out, "<span class='%s'>%s</span>", s->class, s->name);
    html(p->out, "</p>\n");
}

/* Where more memory stops paying, if that is inside the sweep. `subject` is what stops falling. */
static void write_knee(const page *p, const series *s, const char *subject)
{
    const size_t count = json_array_size(s->levels);
    const json_t *last = json_array_get(s->levels, count - 1);
    const double least = answer_number(last, s->key);
    size_t knee = 0;
    while (knee + 1 < count && answer_number(json_array_get(s->levels, knee), s->key) > 1.1 * least)
        knee++;
    if (knee + 1 < count && chart_shows(least))
        html(p->out, "<p>From <b>%s</b> on, %s is within 10%% of the <span>%s</span> that <span>%s</span> gives.</p>\n",
             answer_size(answer_number(json_array_get(s->levels, knee), "capacity_bytes")).text, subject,
             answer_size(least).text, answer_size(answer_number(last, "capacity_bytes")).text);
}

void page_nest_curve(const page *p, const json_t *nest)
{
    const json_t *sweep = json_object_get(nest, "sweep"), *ours = json_object_get(nest, "levels");
    const series all[] = {
        bounds_of(sweep, "lower bound"),
        {sweep, "traffic_bytes", "best", "best schedule found for each size"},
        {ours, "traffic_bytes", "ours large",
         json_array_size(ours) > 1 ? "the loops below, which serve all the levels at once" : "the loops below"},
        {json_object_get(json_object_get(nest, "given"), "levels"), "traffic_bytes", "yours large", "your schedule"}};
    html(p->out, "<div class='curve'><h3>Traffic against memory size</h3>\n");
    write_chart(p, all, 2, sizeof all / sizeof *all);

    /* What more memory does for one nest of several says nothing of what it does for the program. */
    if (!answer_exceeds_one_nest(p->answer))
        write_knee(p, &all[1], "the traffic");
    html(p->out, "</div>\n");
}

/* NaN if the series has no finite figure there. */
static double figure_at(const series *s, double capacity)
{
    size_t l;
    json_t *level;
    json_array_foreach (s->levels, l, level)
        if (answer_number(level, "capacity_bytes") == capacity && json_is_number(json_object_get(level, s->key)))
            return answer_number(level, s->key);
    return NAN;
}

/* What fusion gains at the level, and what twice the memory would. */
static void write_advice(const page *p, size_t l, const series *fused, const series *apart)
{
    const double capacity = answer_number(json_array_get(p->levels, l), "capacity_bytes");
    const double bytes = figure_at(fused, capacity), gain = figure_at(apart, capacity) / bytes;
    const double saved = 1 - (figure_at(fused, 2 * capacity) / bytes);
    if (!isfinite(gain))
        return;

    html(p->out, "<p class='at at-%zu'>In %s, ", l, page_level_name(p, l));
    if (gain >= 1.05)
        html(p->out, "the nests one by one move <b>%.1f times</b> as much as the fused schedule.", gain);
    else
        html(p->out, "the fusion that was found gains less than 5%%.");
    if (isfinite(saved))
        html(p->out, " Twice the memory saves <b>%.0f%%</b> of the fused traffic.", 100 * saved);
    html(p->out, "</p>\n");
}

void page_program_curve(const page *p)
{
    const json_t *sweep = json_object_get(json_object_get(p->answer, "program"), "sweep");
    const series all[] = {bounds_of(sweep, "lower bound, under any fusion"),
                          {sweep, "traffic_bytes", "best", "best fused schedule found"},
                          {json_object_get(p->answer, "unfused_totals"), "traffic_bytes", "apart",
                           "nests one by one, tiled for each size"}};
    html(p->out, "<div class='curve'><h3>Traffic against memory size</h3>\n");
    write_chart(p, all, 3, 3);
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        write_advice(p, l, &all[1], &all[2]);
    if (is_there(&all[1]))
        write_knee(p, &all[1], "the fused traffic");
    html(p->out, "</div>\n");
}
