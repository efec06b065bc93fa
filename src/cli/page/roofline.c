/* The place of nests under the two roofs of one level. */
#include "page/chart.h"
#include "page/parts.h"

#include <math.h>

roof_seconds page_roof_seconds(const page *p, const json_t *nest, size_t l)
{
    const double bandwidth = answer_number(json_array_get(p->levels, l), "bandwidth");
    if (bandwidth == 0 || !json_object_get(nest, "flops"))
        return (roof_seconds){0};
    return (roof_seconds){answer_number(nest, "flops") / answer_number(nest, "peak"),
                          answer_number(page_level(p, nest, l), "traffic_bytes") / bandwidth};
}

/* In flops a byte, by the figure under this key of the schedule's level. It may be 0, infinite or NaN. */
static double intensity(const page *p, const json_t *nest, const json_t *schedule, size_t l, const char *key)
{
    return answer_number(nest, "flops") / answer_number(page_level(p, schedule, l), key);
}

static void write_roof(const chart *c, double peak, double bandwidth)
{
    const double ridge = peak / bandwidth, start = fmax(c->x.low, c->y.low / bandwidth);
    html(c->out,
         "<path class='roof' d='M%.1f %.1fL%.1f %.1fH%.1f'/><text class='end strong' x='%.1f' y='%.1f'>%s</text>\n",
         chart_x(c, start), chart_y(c, start * bandwidth), chart_x(c, ridge), chart_y(c, peak), chart_x(c, c->x.high),
         chart_x(c, c->x.high), chart_y(c, peak) - 9, answer_metric(peak, "flop/s").text);
}

static void label_slope(const chart *c, double peak, double bandwidth, const char *behind)
{
    const double start = fmax(c->x.low, c->y.low / bandwidth);
    const double x[] = {chart_x(c, start), chart_x(c, peak / bandwidth)};
    const double y[] = {chart_y(c, start * bandwidth), chart_y(c, peak)};
    html(c->out, "<text class='strong' y='-9' transform='translate(%.1f %.1f) rotate(%.1f)'>%s, %s</text>\n",
         (x[0] + x[1]) / 2, (y[0] + y[1]) / 2, atan2(y[1] - y[0], x[1] - x[0]) * 180 / M_PI, behind,
         answer_metric(bandwidth, "B/s").text);
}

static void write_dot(const chart *c, const char *class, const json_t *nest, double flops_a_byte, double bandwidth)
{
    const double rate = fmin(answer_number(nest, "peak"), flops_a_byte * bandwidth);
    chart_dot(c, class, flops_a_byte, rate, "%s: %.3g flops a byte, %s", answer_string(nest, "name"), flops_a_byte,
              answer_metric(rate, "flop/s").text);
}

static void write_verdict(const page *p, size_t l, size_t first, size_t count)
{
    const json_t *nest = json_array_get(p->nests, first);
    if (count == 1) {
        const roof_seconds t = page_roof_seconds(p, nest, l);
        html(p->out,
             "<p>At %.3g flops a byte, <b>%s is the limit</b>: the arithmetic takes <span>%s,</span> "
             "and the traffic <span>%s.</span></p>\n",
             intensity(p, nest, nest, l, "traffic_bytes"), t.traffic > t.arithmetic ? "bandwidth" : "arithmetic",
             answer_metric(t.arithmetic, "s").text, answer_metric(t.traffic, "s").text);
        return;
    }
    size_t starved = 0;
    double seconds = 0;
    bool counted = true;
    for (size_t n = first; n < first + count; n++) {
        nest = json_array_get(p->nests, n);
        const roof_seconds t = page_roof_seconds(p, nest, l);
        counted &= json_object_get(nest, "flops") && page_level(p, nest, l);
        starved += t.traffic > t.arithmetic;
        if (answer_number(nest, "count") > 0)
            seconds += answer_number(nest, "count") * fmax(t.traffic, t.arithmetic);
    }
    html(p->out, "<p>Bandwidth limits <b>%zu of the %zu nests</b>.", starved, count);
    if (chart_shows(seconds) && counted)
        html(p->out, " On the roofs, one after another, all take <span>%s.</span>", answer_metric(seconds, "s").text);
    html(p->out, "</p>\n");
}

static void write_chart(const page *p, chart *c, const chart_axis *peaks, size_t l, size_t first, size_t count)
{
    const json_t *level = json_array_get(p->levels, l);
    const double bandwidth = answer_number(level, "bandwidth");
    chart_include(&c->x, peaks->low / bandwidth / 8);
    chart_include(&c->x, peaks->high / bandwidth * 4);
    chart_include(&c->y, pow(10, floor(log10(c->x.low))) * bandwidth);
    chart_include(&c->y, peaks->high * 2);
    chart_open(c, "The roofline");
    write_roof(c, peaks->high, bandwidth);
    if (peaks->low < peaks->high) /* there are two types to compute in, at most */
        write_roof(c, peaks->low, bandwidth);
    label_slope(c, peaks->high, bandwidth, answer_text(level, "behind"));
    const json_t *given = NULL;
    for (size_t n = first; n < first + count; n++) {
        const json_t *nest = json_array_get(p->nests, n);
        given = json_object_get(nest, "given");
        if (count == 1)
            write_dot(c, "bound hollow", nest, intensity(p, nest, nest, l, "lower_bound_bytes"), bandwidth);
        write_dot(c, "yours large", nest, intensity(p, nest, given, l, "traffic_bytes"), bandwidth);
        write_dot(c, "ours large", nest, intensity(p, nest, nest, l, "traffic_bytes"), bandwidth);
    }
    chart_close(c);
    html(p->out, "<p class='legend'><span class='ours'>%s</span>", count == 1 ? "the loops below" : "a nest");
    if (given)
        html(p->out, "<span class='yours'>your schedule</span>");
    if (count == 1)
        html(p->out, "<span class='bound hollow'>no schedule is farther right</span>");
    html(p->out, "</p>\n");
    write_verdict(p, l, first, count);
}

void page_roofline(const page *p, size_t l, size_t first, size_t count)
{
    chart c = {
        p->out, {.title = "flops a byte", .ticks = TICKS_PLAIN}, {.title = "flops a second", .ticks = TICKS_METRIC}};
    chart_axis peaks = {0};
    for (size_t n = first; n < first + count; n++) {
        const json_t *nest = json_array_get(p->nests, n);
        const double ours = intensity(p, nest, nest, l, "traffic_bytes");
        if (!chart_shows(ours))
            continue;
        chart_include(&c.x, ours / 1.2);
        chart_include(&c.x, ours * 1.2);
        chart_include(&c.x, intensity(p, nest, nest, l, "lower_bound_bytes"));
        chart_include(&c.x, intensity(p, nest, json_object_get(nest, "given"), l, "traffic_bytes"));
        chart_include(&peaks, answer_number(nest, "peak"));
    }
    html(p->out, "<div class='roofline at at-%zu'><h3>Roofline, with %s as the fast memory</h3>\n", l,
         page_level_name(p, l));
    if (c.x.high == 0)
        html(p->out, "<p>A place on it needs a count of flops and one of bytes, both above 0.</p>\n");
    else if (peaks.high == 0)
        html(p->out, "<p>%s</p>\n", answer_text(p->answer, "roofline"));
    else
        write_chart(p, &c, &peaks, l, first, count);
    html(p->out, "</div>\n");
}
