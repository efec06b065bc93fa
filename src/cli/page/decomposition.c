#include "page/decomposition.h"

#include "memory.h"
#include "page/parts.h"

#include <math.h>

enum { WIDTH = 480, HEIGHT = 220, LEFT = 76, RIGHT = 454, TOP = 14, BOTTOM = 180, MAX_POINTS = 400 };
enum { SKETCH_WIDTH = 240, SKETCH_HEIGHT = 32 };

static double number_at(const json_t *list, size_t k)
{
    return json_number_value(json_array_get(list, k));
}

static void write_cards(FILE *out, const json_t *answer)
{
    figure fit, sweeps;
    snprintf(fit.text, sizeof fit.text, "%.6f", answer_number(answer, "fit"));
    snprintf(sweeps.text, sizeof sweeps.text, "%.0f", answer_number(answer, "sweeps"));
    html(out, "<div class='cards'>");
    html_card(out, "Fit", fit.text, json_object_get(answer, "loss") ? answer_string(answer, "loss") : "squares");
    html_card(out, "Sweeps", sweeps.text,
              json_is_true(json_object_get(answer, "converged")) ? "converged" : "not converged");
    html_card(out, "Entries", answer_count(json_object_get(answer, "entries")).text, "");
    html(out, "</div>\n");
}

static void write_fits(FILE *out, const json_t *fits)
{
    const size_t count = json_array_size(fits);
    double low = INFINITY, high = -INFINITY;
    for (size_t k = 0; k < count; k++) {
        low = fmin(low, number_at(fits, k));
        high = fmax(high, number_at(fits, k));
    }
    html(out,
         "<h3>Fit by sweep</h3><svg class='chart ours' viewBox='0 0 %d %d' role='img' aria-label='Fit by sweep'>\n",
         WIDTH, HEIGHT);
    html(out, "<path class='grid' d='M%d %dH%d'/><path class='frame' d='M%d %dV%dH%d'/>\n", LEFT, TOP, RIGHT, LEFT, TOP,
         BOTTOM, RIGHT);
    html(out, "<text class='end' x='%d' y='%d'>%.6g</text><text class='end' x='%d' y='%d'>%.6g</text>\n", LEFT - 6,
         TOP + 4, high, LEFT - 6, BOTTOM + 4, low);
    html(out, "<text x='%d' y='%d'>1</text><text x='%d' y='%d'>%zu</text><text x='%d' y='%d'>sweep</text>\n", LEFT,
         BOTTOM + 18, RIGHT, BOTTOM + 18, count, (LEFT + RIGHT) / 2, HEIGHT - 6);

    const size_t points = count < MAX_POINTS ? count : MAX_POINTS;
    double y = TOP;
    html(out, "<polyline points='");
    for (size_t point = 0; point < points; point++) {
        const double along = points > 1 ? (double)point / (double)(points - 1) : 1;
        const double fit = number_at(fits, (size_t)lround(along * (double)(count - 1)));
        y = high > low ? BOTTOM - (BOTTOM - TOP) * (fit - low) / (high - low) : TOP;
        html(out, "%.1f,%.1f ", LEFT + (RIGHT - LEFT) * along, y);
    }
    html(out, "'/><circle class='large' cx='%d' cy='%.1f' r='5'/></svg>\n", RIGHT, y);
}

/* A bar for each bin of rows, from its least number to its greatest. */
static void write_sketch(FILE *out, const json_t *bins)
{
    const size_t count = json_array_size(bins);
    double low = 0, high = 0;
    for (size_t k = 0; k < count; k++) {
        low = fmin(low, number_at(json_array_get(bins, k), 0));
        high = fmax(high, number_at(json_array_get(bins, k), 1));
    }

    const double scale = high > low ? SKETCH_HEIGHT / (high - low) : 0, step = SKETCH_WIDTH / (double)count;
    html(out, "<svg width='%d' height='%d' role='img' aria-label='The column, from its first row to its last'>",
         SKETCH_WIDTH, SKETCH_HEIGHT);
    html(out, "<path class='grid' d='M0 %.1fH%d'/><path stroke='var(--mark)' stroke-width='%.1f' d='", scale * high,
         SKETCH_WIDTH, 0.8 * step);
    for (size_t k = 0; k < count; k++) {
        const json_t *bin = json_array_get(bins, k);
        html(out, "M%.1f %.1fV%.1f", ((double)k + 0.5) * step, scale * (high - number_at(bin, 0)),
             scale * (high - number_at(bin, 1)));
    }
    html(out, "'/></svg>");
}

static void write_mode(FILE *out, const json_t *answer, size_t mode, const json_t *columns)
{
    const double base = answer_number(answer, "index_base");
    html(out, "<section class='array-%zu'><h2>Mode %zu <small>%.0f rows, counted from %.0f</small></h2>\n",
         mode % PAGE_COLOURS, mode + 1, number_at(json_object_get(answer, "shape"), mode), base);
    html(out, "<div class='scroll'><table><tr><th>column</th><th>weight</th><th class='words'>by row</th>"
              "<th class='words'>largest rows</th></tr>\n");
    size_t k, place;
    const json_t *column, *row;
    json_array_foreach (columns, k, column) {
        html(out, "<tr><td>%.0f</td><td>%.4g</td><td class='words'>", answer_number(column, "column"),
             answer_number(column, "weight"));
        write_sketch(out, json_object_get(column, "bins"));
        html(out, "</td><td class='words'>");
        json_array_foreach (json_object_get(column, "largest"), place, row)
            html(out, "%s%.0f <small>(%.2g)</small>", place ? ", " : "", answer_number(row, "row") + base,
                 answer_number(row, "value"));
        html(out, "</td></tr>\n");
    }
    html(out, "</table></div></section>\n");
}

char *decomposition_page(const json_t *answer, const json_t *fits, const char *title)
{
    memory_text made;
    const page p = {.out = memory_text_open(&made)};
    page_head(&p, title);
    html(p.out,
         "<header><h1>%s</h1><p>How well the model fits, and the heaviest columns of its factors.</p></header>\n"
         "<main><section>\n",
         title);
    write_cards(p.out, answer);
    write_fits(p.out, fits);
    html(p.out, "</section>\n");

    size_t mode;
    const json_t *columns;
    json_array_foreach (json_object_get(answer, "columns"), mode, columns)
        write_mode(p.out, answer, mode, columns);
    html(p.out, "</main></body></html>\n");
    return memory_text_close(&made);
}
