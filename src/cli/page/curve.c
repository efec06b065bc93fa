/* Bound and traffic against the size of the fast memory. */
#include "page/chart.h"
#include "page/parts.h"

static void include_levels(chart *c, const json_t *levels)
{
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        chart_include(&c->x, answer_number(level, "capacity_bytes"));
        chart_include(&c->y, answer_number(level, "lower_bound_bytes") / 1.1);
        chart_include(&c->y, answer_number(level, "traffic_bytes") * 1.1);
    }
}

static void write_points(const chart *c, const json_t *sweep, const char *key)
{
    size_t l;
    json_t *level;
    json_array_foreach (sweep, l, level)
        if (chart_shows(answer_number(level, key)))
            html(c->out, " %.1f,%.1f", chart_x(c, answer_number(level, "capacity_bytes")),
                 chart_y(c, answer_number(level, key)));
}

static void write_dots(const chart *c, const json_t *levels, const char *key, const char *class, const char *what)
{
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        const double capacity = answer_number(level, "capacity_bytes"), bytes = answer_number(level, key);
        chart_dot(c, class, capacity, bytes, "%s in %s: %s", what, answer_size(capacity).text, answer_size(bytes).text);
    }
}

static void write_line(const chart *c, const json_t *sweep, const char *key, const char *class, const char *what)
{
    html(c->out, "<polyline class='%s' points='", class);
    write_points(c, sweep, key);
    html(c->out, "'/>\n");
    write_dots(c, sweep, key, class, what);
}

static void write_chart(const page *p, chart *c, const json_t *sweep, const json_t *ours, const json_t *yours)
{
    const char *bound = ours ? "lower bound" : "sum of the bounds";
    chart_open(c, "Lower bound and traffic against the size of the fast memory");
    const double bottom = chart_y(c, 0);
    html(p->out, "<polygon class='impossible' points='%.1f,%.1f",
         chart_x(c, answer_number(json_array_get(sweep, 0), "capacity_bytes")), bottom);
    write_points(c, sweep, "lower_bound_bytes");
    html(p->out, " %.1f,%.1f'/>\n",
         chart_x(c, answer_number(json_array_get(sweep, json_array_size(sweep) - 1), "capacity_bytes")), bottom);
    size_t l;
    json_t *level;
    json_array_foreach (p->levels, l, level) {
        const double capacity = answer_number(level, "capacity_bytes");
        if (capacity >= c->x.low && capacity <= c->x.high)
            html(p->out, "<path class='rule at at-%zu' d='M%.1f %.1fV%.1f'/>\n", l, chart_x(c, capacity), bottom,
                 chart_y(c, c->y.high));
    }
    write_line(c, sweep, "lower_bound_bytes", "bound", bound);
    write_line(c, sweep, "traffic_bytes", "best", "best schedule found");
    write_dots(c, ours, "traffic_bytes", "ours large", "the loops below");
    write_dots(c, yours, "traffic_bytes", "yours large", "your schedule");
    chart_close(c);
    html(p->out,
         "<p class='legend'><span class='bound'>%s</span>"
         "<span class='best'>best schedule found for each size</span>",
         bound);
    if (ours)
        html(p->out, "<span class='ours'>the loops below%s</span>",
             json_array_size(ours) > 1 ? ", which serve all the levels at once" : "");
    if (yours)
        html(p->out, "<span class='yours'>your schedule</span>");
    html(p->out, "</p>\n");
}

/* Where more memory stops paying, if that is inside the sweep. */
static void write_knee(const page *p, const json_t *sweep)
{
    const size_t count = json_array_size(sweep);
    const json_t *last = json_array_get(sweep, count - 1);
    const double least = answer_number(last, "traffic_bytes");
    size_t knee = 0;
    while (knee + 1 < count && answer_number(json_array_get(sweep, knee), "traffic_bytes") > 1.1 * least)
        knee++;
    if (knee + 1 < count && chart_shows(least))
        html(p->out,
             "<p>From <b>%s</b> on, the traffic is within 10%% of the <span>%s</span> that <span>%s</span> "
             "gives.</p>\n",
             answer_size(answer_number(json_array_get(sweep, knee), "capacity_bytes")).text, answer_size(least).text,
             answer_size(answer_number(last, "capacity_bytes")).text);
}

void page_curve(const page *p, const json_t *sweep, const json_t *nest)
{
    const json_t *ours = json_object_get(nest, "levels");
    const json_t *yours = json_object_get(json_object_get(nest, "given"), "levels");
    chart c = {p->out, {.title = "fast memory", .ticks = TICKS_BYTES}, {.title = "traffic", .ticks = TICKS_BYTES}};
    include_levels(&c, sweep);
    html(p->out, "<div class='curve'><h3>Traffic against memory size</h3>\n");
    if (c.y.high > 0) {
        include_levels(&c, ours);
        include_levels(&c, yours);
        write_chart(p, &c, sweep, ours, yours);
        write_knee(p, sweep);
    } else {
        html(p->out, "<p>Nothing moves.</p>");
    }
    html(p->out, "</div>\n");
}
