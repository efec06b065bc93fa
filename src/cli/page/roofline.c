/* The place of nests under the two roofs of one level. */
#include "memory.h"
#include "page/chart.h"
#include "page/parts.h"
#include "view/wording.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_LABELS = 12, SLOPE_SAMPLES = 24 };

/* The nests from `first` to before `end`, at level l. */
typedef struct {
    const page *page;
    size_t l, first, end;
    bool shows_all;
    double bandwidth;
} scene;

static roof_seconds seconds_of(const page *p, const json_t *nest, size_t l,
                               double (*read)(const json_t *object, const char *key))
{
    const double bandwidth = answer_number(json_array_get(p->levels, l), "bandwidth");
    if (bandwidth == 0 || !json_object_get(nest, "flops") || json_object_get(nest, "group"))
        return (roof_seconds){0};
    return (roof_seconds){read(nest, "flops") / answer_number(nest, "peak"),
                          read(page_level(p, nest, l), "traffic_bytes") / bandwidth};
}

roof_seconds page_roof_seconds(const page *p, const json_t *nest, size_t l)
{
    return seconds_of(p, nest, l, answer_total);
}

/* In flops a byte, by the figure under this key of the schedule's level. It may be 0, infinite or NaN. */
static double intensity(const scene *s, const json_t *nest, const json_t *schedule, const char *key)
{
    const json_t *level = page_level(s->page, schedule, s->l);
    if (s->shows_all && schedule == nest)
        return answer_total(nest, "flops") / answer_total(level, key);
    return answer_number(nest, "flops") / answer_number(level, key);
}

static double rate_at(const scene *s, const json_t *nest, double flops_a_byte)
{
    return fmin(answer_number(nest, "peak"), flops_a_byte * s->bandwidth);
}

static void write_roof(chart *c, double peak, double bandwidth)
{
    const double ridge = peak / bandwidth, start = fmax(c->x.low, c->y.low / bandwidth);
    html(c->out,
         "<path class='roof' d='M%.1f %.1fL%.1f %.1fH%.1f'/><text class='end strong' x='%.1f' y='%.1f'>%s</text>\n",
         chart_x(c, start), chart_y(c, start * bandwidth), chart_x(c, ridge), chart_y(c, peak), chart_x(c, c->x.high),
         chart_x(c, c->x.high), chart_y(c, peak) - 9, answer_metric(peak, "flop/s").text);
    chart_avoid_words(c, chart_x(c, c->x.high), chart_y(c, peak) - 9, answer_metric(peak, "flop/s").text);
}

static void label_slope(chart *c, double peak, double bandwidth, const char *behind)
{
    const double start = fmax(c->x.low, c->y.low / bandwidth);
    const double x[] = {chart_x(c, start), chart_x(c, peak / bandwidth)};
    const double y[] = {chart_y(c, start * bandwidth), chart_y(c, peak)};
    html(c->out, "<text class='strong' y='-9' transform='translate(%.1f %.1f) rotate(%.1f)'>%s, %s</text>\n",
         (x[0] + x[1]) / 2, (y[0] + y[1]) / 2, atan2(y[1] - y[0], x[1] - x[0]) * 180 / M_PI, behind,
         answer_metric(bandwidth, "B/s").text);

    /* The names of dots keep off the slope, and so off these words. */
    for (int k = 0; k < SLOPE_SAMPLES; k++) {
        const double flops_a_byte = start * pow(peak / bandwidth / start, (double)k / SLOPE_SAMPLES);
        chart_avoid(c, flops_a_byte, flops_a_byte * bandwidth);
    }
}

static void write_dot(chart *c, const scene *s, const char *class, const json_t *nest, double flops_a_byte)
{
    const double rate = rate_at(s, nest, flops_a_byte);
    char *name = wording_name(nest);
    chart_dot(c, class, flops_a_byte, rate, "%s: %.3g flops a byte, %s", name, flops_a_byte,
              answer_metric(rate, "flop/s").text);
    free(name);
}

typedef struct {
    size_t nest;
    double seconds;
} timed_card;

static int compare_slowest_first(const void *first, const void *second)
{
    const timed_card *x = first, *y = second;
    if (x->seconds != y->seconds)
        return x->seconds > y->seconds ? -1 : 1;
    return x->nest < y->nest ? -1 : 1;
}

/* Equal nests share a dot. Where there is no room for all the names, those that take longest get theirs. */
static void label_dots(chart *c, const scene *s)
{
    const page *p = s->page;
    timed_card *cards = memory_new(s->end, sizeof *cards);
    for (size_t n = 0; n < s->end; n++) {
        const roof_seconds t = page_roof_seconds(p, json_array_get(p->nests, n), s->l);
        cards[n].nest = n;
        cards[page_card_of(p, n)].seconds += fmax(t.arithmetic, t.traffic);
    }
    qsort(cards, s->end, sizeof *cards, compare_slowest_first);

    for (size_t k = 0; k < s->end && k < MAX_LABELS && cards[k].seconds > 0; k++) {
        const json_t *nest = json_array_get(p->nests, cards[k].nest);
        const size_t others = page_card_size(p, cards[k].nest) - 1;
        const double flops_a_byte = intensity(s, nest, nest, "traffic_bytes");
        char *name = wording_name(nest), *with_others = memory_format("%s +%zu", name, others);
        chart_label(c, "", flops_a_byte, rate_at(s, nest, flops_a_byte), others ? with_others : name);
        free(name);
        free(with_others);
    }
    free(cards);
}

static void write_nest_verdict(const scene *s)
{
    const json_t *nest = json_array_get(s->page->nests, s->first);
    const roof_seconds t = seconds_of(s->page, nest, s->l, answer_number);
    html(s->page->out,
         "<p>At %.3g flops a byte, <b>%s is the limit</b>: the arithmetic takes <span>%s,</span> "
         "and the traffic <span>%s.</span></p>\n",
         intensity(s, nest, nest, "traffic_bytes"), t.traffic > t.arithmetic ? "bandwidth" : "arithmetic",
         answer_metric(t.arithmetic, "s").text, answer_metric(t.traffic, "s").text);
}

static void write_program_verdict(const scene *s)
{
    const page *p = s->page;
    size_t starved = 0, alone = 0;
    double seconds = 0;
    bool counted = !json_object_get(p->answer, "calls_left_out");
    for (size_t n = 0; n < s->end; n++) {
        const json_t *nest = json_array_get(p->nests, n);
        const roof_seconds t = page_roof_seconds(p, nest, s->l);
        counted &= json_object_get(nest, "flops") && !json_object_get(nest, "group") && page_level(p, nest, s->l);
        alone += !json_object_get(nest, "group");
        starved += t.traffic > t.arithmetic;
        seconds += fmax(t.traffic, t.arithmetic);
    }

    html(p->out, "<p>Unfused, bandwidth limits <b>%zu of the %zu nests</b>.", starved, alone);
    if (chart_shows(seconds) && counted)
        html(p->out, " On the roofs, one after another, all take <span>%s.</span>", answer_metric(seconds, "s").text);
    html(p->out, "</p>\n");
}

/* Returns whether the user's schedule has dots too. */
static bool write_dots(chart *c, const scene *s)
{
    bool has_given = false;
    for (size_t n = s->first; n < s->end; n++) {
        const json_t *nest = json_array_get(s->page->nests, n), *given = json_object_get(nest, "given");
        const double ours = intensity(s, nest, nest, "traffic_bytes");
        if (page_card_of(s->page, n) != n || json_object_get(nest, "group"))
            continue;

        has_given |= given != NULL;
        if (!s->shows_all)
            write_dot(c, s, "bound hollow", nest, intensity(s, nest, nest, "lower_bound_bytes"));
        write_dot(c, s, "yours large", nest, intensity(s, nest, given, "traffic_bytes"));
        write_dot(c, s, "ours large", nest, ours);
        chart_avoid(c, ours, rate_at(s, nest, ours));
    }
    return has_given;
}

static void write_chart(const scene *s, chart *c, const chart_axis *peaks)
{
    FILE *out = s->page->out;
    chart_include(&c->x, peaks->low / s->bandwidth / 8);
    chart_include(&c->x, peaks->high / s->bandwidth * 4);
    chart_include(&c->y, pow(10, floor(log10(c->x.low))) * s->bandwidth);
    chart_include(&c->y, peaks->high * 2);
    chart_open(c, "The roofline");
    write_roof(c, peaks->high, s->bandwidth);
    if (peaks->low < peaks->high) /* there are two types to compute in, at most */
        write_roof(c, peaks->low, s->bandwidth);
    label_slope(c, peaks->high, s->bandwidth, answer_text(json_array_get(s->page->levels, s->l), "behind"));

    const bool has_given = write_dots(c, s);
    if (s->shows_all)
        label_dots(c, s);
    chart_close(c);

    html(out, "<p class='legend'><span class='ours'>%s</span>", s->shows_all ? "a nest alone" : "the loops below");
    if (has_given)
        html(out, "<span class='yours'>your schedule</span>");
    if (!s->shows_all)
        html(out, "<span class='bound hollow'>no schedule is farther right</span>");
    html(out, "</p>\n");
    if (s->shows_all)
        write_program_verdict(s);
    else
        write_nest_verdict(s);
}

void page_roofline(const page *p, size_t l, bool shows_all, size_t n)
{
    const scene s = {.page = p,
                     .l = l,
                     .first = shows_all ? 0 : n,
                     .end = shows_all ? json_array_size(p->nests) : n + 1,
                     .shows_all = shows_all,
                     .bandwidth = answer_number(json_array_get(p->levels, l), "bandwidth")};
    chart c = {.out = p->out,
               .x = {.title = "flops a byte", .ticks = TICKS_PLAIN},
               .y = {.title = "flops a second", .ticks = TICKS_METRIC}};
    chart_axis peaks = {0};
    for (size_t k = s.first; k < s.end; k++) {
        const json_t *nest = json_array_get(p->nests, k);
        const double ours = intensity(&s, nest, nest, "traffic_bytes");
        if (!chart_shows(ours))
            continue;
        chart_include(&c.x, ours / 1.2);
        chart_include(&c.x, ours * 1.2);
        if (!shows_all)
            chart_include(&c.x, intensity(&s, nest, nest, "lower_bound_bytes"));
        chart_include(&c.x, intensity(&s, nest, json_object_get(nest, "given"), "traffic_bytes"));
        chart_include(&peaks, answer_number(nest, "peak"));
    }

    html(p->out, "<div class='roofline at at-%zu'><h3>Roofline, with %s as the fast memory</h3>\n", l,
         page_level_name(p, l));
    if (c.x.high == 0)
        html(p->out, "<p>A place on it needs a count of flops and one of bytes, both above 0.</p>\n");
    else if (peaks.high == 0)
        html(p->out, "<p>%s</p>\n", answer_text(p->answer, "roofline"));
    else
        write_chart(&s, &c, &peaks);
    html(p->out, "</div>\n");
}
