#include "page/chart.h"

#include "memory.h"
#include "page/html.h"
#include "view/answer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 480, HEIGHT = 300, LEFT = 76, RIGHT = 454, TOP = 14, BOTTOM = 254, MAX_TICKS = 6 };
enum { DOT_RADIUS = 5, LABEL_HEIGHT = 14, ROWS_BELOW = 8, ROWS_ABOVE = 5, LETTER_WIDTH = 7 };

bool chart_shows(double value)
{
    return value > 0 && value < 1e300;
}

void chart_include(chart_axis *axis, double value)
{
    if (!chart_shows(value))
        return;
    axis->low = axis->low > 0 ? fmin(axis->low, value) : value;
    axis->high = fmax(axis->high, value);
}

static double share(const chart_axis *axis, double value)
{
    return (log(fmin(fmax(value, axis->low), axis->high)) - log(axis->low)) / (log(axis->high) - log(axis->low));
}

double chart_x(const chart *c, double value)
{
    return LEFT + (RIGHT - LEFT) * share(&c->x, value);
}

double chart_y(const chart *c, double value)
{
    return BOTTOM - (BOTTOM - TOP) * share(&c->y, value);
}

/* Ticks are the powers of the base from `first` to `last`, by `step`. */
typedef struct {
    double base;
    int first, last, step;
} ticks;

static ticks round_outward(chart_axis *axis)
{
    const bool binary = axis->ticks == TICKS_BYTES;
    ticks t = {binary ? 2 : 10, (int)floor(binary ? log2(axis->low) : log10(axis->low)),
               (int)ceil(binary ? log2(axis->high) : log10(axis->high)), 1};
    t.last += t.last == t.first;
    t.step += (t.last - t.first) / MAX_TICKS;
    axis->low = pow(t.base, t.first);
    axis->high = pow(t.base, t.last);
    return t;
}

static figure tick_text(const chart_axis *axis, double value)
{
    figure f;
    snprintf(f.text, sizeof f.text, "%g", value);
    return axis->ticks == TICKS_BYTES ? answer_size(value) : axis->ticks == TICKS_METRIC ? answer_metric(value, "") : f;
}

void chart_open(chart *c, const char *description)
{
    const ticks across = round_outward(&c->x), up = round_outward(&c->y);
    html(c->out, "<svg class='chart' viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH, HEIGHT, description);
    for (int power = across.first; power <= across.last; power += across.step) {
        const double value = pow(across.base, power), x = chart_x(c, value);
        html(c->out, "<path class='grid' d='M%.1f %dV%d'/><text x='%.1f' y='%d'>%s</text>\n", x, TOP, BOTTOM, x,
             BOTTOM + 18, tick_text(&c->x, value).text);
    }
    for (int power = up.first; power <= up.last; power += up.step) {
        const double value = pow(up.base, power), y = chart_y(c, value);
        html(c->out, "<path class='grid' d='M%d %.1fH%d'/><text class='end' x='%d' y='%.1f'>%s</text>\n", LEFT, y,
             RIGHT, LEFT - 6, y + 4, tick_text(&c->y, value).text);
    }
    html(c->out,
         "<path class='frame' d='M%d %dV%dH%d'/><text x='%d' y='%d'>%s</text>"
         "<text transform='translate(12 %d) rotate(-90)'>%s</text>\n",
         LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, HEIGHT - 6, c->x.title, (TOP + BOTTOM) / 2, c->y.title);
}

void chart_dot(const chart *c, const char *class, double x, double y, const char *format, ...)
{
    if (!chart_shows(x) || !chart_shows(y))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *hint = memory_vformat(format, arguments);
    va_end(arguments);
    html(c->out, "<circle class='%s' cx='%.1f' cy='%.1f' r='3'><title>%s</title></circle>\n", class, chart_x(c, x),
         chart_y(c, y), hint);
    free(hint);
}

static void take(chart *c, chart_box box)
{
    if (c->taken_count < CHART_MAX_BOXES)
        c->taken[c->taken_count++] = box;
}

void chart_avoid_words(chart *c, double right, double baseline, const char *words)
{
    take(c, (chart_box){right - LETTER_WIDTH * (double)strlen(words), baseline - LABEL_HEIGHT, right, baseline});
}

void chart_avoid(chart *c, double x, double y)
{
    if (!chart_shows(x) || !chart_shows(y))
        return;
    const double across = chart_x(c, x), down = chart_y(c, y);
    take(c, (chart_box){across - DOT_RADIUS, down - DOT_RADIUS, across + DOT_RADIUS, down + DOT_RADIUS});
}

static bool is_free(const chart *c, chart_box box)
{
    bool fits = box.left >= LEFT && box.right <= WIDTH && box.top >= 0 && box.bottom <= BOTTOM;
    for (const chart_box *other = c->taken; fits && other != c->taken + c->taken_count; other++)
        fits = box.left >= other->right || box.right <= other->left || box.top >= other->bottom ||
               box.bottom <= other->top;
    return fits;
}

/* Rows count outward from the dot: below it from 0 up, and above it from -1 down. */
static bool try_label(chart *c, const char *class, double across, double down, int row, bool is_right,
                      const char *words)
{
    const double width = LETTER_WIDTH * (double)strlen(words), outward = row < 0 ? -DOT_RADIUS : DOT_RADIUS;
    const double top = down + outward + row * LABEL_HEIGHT, left = is_right ? across + 2 : across - 2 - width;
    const chart_box box = {left, top, left + width, top + LABEL_HEIGHT};
    const double baseline = box.bottom - 3, start = down + 2 * outward;
    const chart_box leader = {across, fmin(start, baseline), across, fmax(start, baseline)};
    if (!is_free(c, box) || (row != 0 && row != -1 && !is_free(c, leader)))
        return false;

    take(c, box);
    take(c, leader);
    html(c->out, "<g class='label %s'><path d='M%.1f %.1fV%.1f'/><text class='%s' x='%.1f' y='%.1f'>%s</text></g>\n",
         class, across, down + outward, baseline, is_right ? "start" : "end", is_right ? box.left : box.right, baseline,
         words);
    return true;
}

void chart_label(chart *c, const char *class, double x, double y, const char *words)
{
    if (!chart_shows(x) || !chart_shows(y) || c->taken_count + 2 > CHART_MAX_BOXES)
        return;

    /* The rows below come first, since the roofs have their own words above them. */
    const double across = chart_x(c, x), down = chart_y(c, y);
    for (int attempt = 0; attempt < ROWS_BELOW + ROWS_ABOVE; attempt++) {
        const int row = attempt < ROWS_BELOW ? attempt : ROWS_BELOW - 1 - attempt;
        if (try_label(c, class, across, down, row, true, words) || try_label(c, class, across, down, row, false, words))
            return;
    }
}

void chart_close(const chart *c)
{
    html(c->out, "</svg>\n");
}
