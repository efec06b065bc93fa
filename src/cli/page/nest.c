/* One nest's section. */
#include "memory.h"
#include "page/parts.h"
#include "view/wording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The later nests that this section stands for too. */
static void write_equals(const page *p, size_t n)
{
    bool any = false;
    for (size_t other = n + 1; other < json_array_size(p->nests); other++) {
        if (page_card_of(p, other) != n)
            continue;

        const json_t *nest = json_array_get(p->nests, other);
        char *name = wording_name(nest);
        html(p->out, "%s<b title='%s'>%s</b> <small>line %.0f</small>", any ? ", " : "", answer_text(nest, "statement"),
             name, answer_number(nest, "line"));
        free(name);
        any = true;
    }
}

static void write_heading(const page *p, size_t n)
{
    const json_t *nest = json_array_get(p->nests, n), *iterations = json_object_get(nest, "iterations");
    char *name = wording_name(nest), *passes = wording_passes(nest), *part = wording_part(nest);
    html(p->out, "<h2>%s <small>line %.0f</small></h2>\n<pre class='statement'>%s</pre>\n<p>%s iteration%s", name,
         answer_number(nest, "line"), answer_text(nest, "statement"), answer_count(iterations).text,
         json_integer_value(iterations) == 1 ? "" : "s");
    size_t l;
    json_t *index;
    json_array_foreach (json_object_get(nest, "indices"), l, index)
        html(p->out, "%s <code>%s=%s</code>", l ? "" : " over", json_string_value(index),
             answer_count(json_array_get(json_object_get(nest, "extents"), l)).text);
    html(p->out, "%s.%s", passes, *passes ? " The figures below are for one pass." : "");
    if (json_object_get(nest, "accumulator"))
        html(p->out, " Partial sums are held in <code>%s</code>.", answer_string(nest, "accumulator"));
    html(p->out, "%s%s</p>\n", *part ? " " : "", part);
    free(name);
    free(passes);
    free(part);

    if (page_card_size(p, n) > 1) {
        html(p->out, "<p>The same figures hold for each of ");
        write_equals(p, n);
        html(p->out, ".</p>\n");
    }
}

void page_traffic_card(FILE *out, const char *caption, double bytes, const json_t *bound)
{
    const double ratio = bytes / json_number_value(bound);
    char *remark = memory_format("%.2f times the bound", ratio);
    html_card(out, caption, answer_size(bytes).text, isfinite(ratio) ? remark : "");
    free(remark);
}

static void write_cards(const page *p, const json_t *nest, size_t l)
{
    const json_t *level = page_level(p, nest, l), *given = page_level(p, json_object_get(nest, "given"), l);
    const json_t *bound = json_object_get(level, "lower_bound_bytes");
    if (!level) {
        html(p->out, "<p class='at at-%zu'>One iteration does not fit in %s.</p>\n", l, page_level_name(p, l));
        return;
    }
    html(p->out, "<div class='cards at at-%zu'>\n", l);
    html_card(p->out, "Lower bound", answer_bytes(bound).text, answer_text(level, "regime"));
    if (!json_object_get(nest, "group"))
        page_traffic_card(p->out, "Traffic", answer_number(level, "traffic_bytes"), bound);
    if (given)
        page_traffic_card(p->out, "Your schedule", answer_number(given, "traffic_bytes"), bound);
    if (json_object_get(nest, "flops"))
        html_card(p->out, "Arithmetic", answer_metric(answer_number(nest, "flops"), "flop").text, "");
    const char *exponent = answer_string(nest, "exponent");
    html_card(p->out, *answer_string(nest, "exponent_at_least") ? "Exponent, at most" : "Exponent",
              *exponent ? exponent : "none",
              *exponent ? answer_text(nest, "inequality") : "a loop changes no subscript");
    html(p->out, "</div>\n");
}

/* Comments are dimmed, and the indentation is halved to fit a column. */
static void write_loops(FILE *out, const char *title, const json_t *schedule)
{
    html(out, "<h3>%s</h3><pre class='loops'>", title);
    for (const char *line = answer_text(schedule, "loops"); *line;) {
        const size_t indent = strspn(line, " "), length = strcspn(line, "\n");
        html(out, "<span%s>%.*s</span>\n", line[indent] == '#' ? " class=comment" : "", (int)(length - indent / 2),
             line + indent / 2);
        line += length + (line[length] == '\n');
    }
    html(out, "</pre>\n");
}

static double percent(double part, double whole)
{
    return whole > 0 && isfinite(whole) ? 100 * part / whole : 0;
}

static void write_arrays(const page *p, const char *title, const json_t *level)
{
    json_t *arrays = json_object_get(level, "arrays"), *moved;
    const char *name;
    double most = 0;
    json_object_foreach (arrays, name, moved)
        most = fmax(most, answer_number(moved, "load_bytes") + answer_number(moved, "store_bytes"));
    html(p->out,
         "<h3>%s</h3><div class='scroll'><table class='arrays'>"
         "<tr><th>Array</th><th>Loads</th><th>Stores</th><td></td></tr>\n",
         title);
    int number = 0;
    json_object_foreach (arrays, name, moved) {
        const double loads = answer_number(moved, "load_bytes"), stores = answer_number(moved, "store_bytes");
        html(p->out,
             "<tr class='array-%d'><th><code>%s</code></th><td>%s</td><td>%s</td><td class='bar'>"
             "<i style='width:%.1f%%'></i><i class='pale' style='width:%.1f%%'></i></td></tr>\n",
             number++ % PAGE_COLOURS, name, answer_size(loads).text, answer_size(stores).text, percent(loads, most),
             percent(stores, most));
    }
    html(p->out, "</table></div>\n");
}

static void write_group(const page *p, const json_t *nest)
{
    const json_t *groups = json_object_get(json_object_get(p->answer, "program"), "groups");
    html(p->out,
         "<h3>The group that it runs in</h3><p>It works on the group’s tiles and buffers, so it has no traffic of its "
         "own.</p><pre class='loops'>%s</pre>\n",
         answer_string(json_array_get(groups, (size_t)answer_number(nest, "group")), "schedule"));
}

static void write_schedules(const page *p, const json_t *nest)
{
    const json_t *schedules[] = {nest, json_object_get(nest, "given")};
    for (int s = 0; s < 2 && schedules[s]; s++) {
        html(p->out, "<div class='pair uneven'><div>");
        write_loops(p->out, s ? "Your loops" : "Tiled loops", schedules[s]);
        html(p->out, "</div>\n");
        for (size_t l = 0; l < json_array_size(p->levels); l++)
            if (page_level(p, schedules[s], l)) {
                html(p->out, "<div class='at at-%zu'>", l);
                write_arrays(p, "Traffic of each array", page_level(p, schedules[s], l));
                html(p->out, "</div>\n");
            }
        html(p->out, "</div>\n");
        for (size_t l = 0; l < json_array_size(p->levels); l++) {
            html(p->out, "<div class='at at-%zu'>", l);
            page_picture(p, page_level(p, schedules[s], l));
            html(p->out, "</div>\n");
        }
    }
}

static void write_levels(FILE *out, const json_t *levels)
{
    html(out,
         "<h3>The bound at each level</h3><div class='scroll'><table class='levels'><tr><th>Fast memory</th>"
         "<th>Size M</th><th>Lower bound</th><th>Traffic</th><th>Ratio</th><th class='words'>Regime</th>"
         "<th class='words'>Leading terms, in %s</th></tr>\n",
         answer_text(json_array_get(levels, 0), "unit"));
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        const json_t *bound = json_object_get(level, "lower_bound_bytes"),
                     *moved = json_object_get(level, "traffic_bytes");
        html(out,
             "<tr><th>%s</th><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td class='words'>%s%s</td>"
             "<td class='words'>",
             answer_text(level, "name"), answer_bytes(json_object_get(level, "capacity_bytes")).text,
             answer_bytes(bound).text, moved ? answer_bytes(moved).text : "-",
             moved ? answer_ratio(moved, bound).text : "-", answer_text(level, "regime"),
             json_is_true(json_object_get(level, "weakened")) ? " (proved, but the search was cut short)" : "");
        html_formula(out, answer_string(level, "formula"));
        html(out, "</td></tr>\n");
    }
    html(out, "</table></div>\n");
}

static void write_proof(const page *p, const json_t *nest)
{
    html(p->out, "<details class='proof'%s><summary>The proof</summary>\n<h4>The exponent</h4><pre>%s</pre>\n",
         json_array_size(p->nests) == 1 ? " open" : "", answer_text(nest, "proof"));
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        if (page_level(p, nest, l))
            html(p->out, "<div class='at at-%zu'><h4>The bound for %s</h4><pre>%s</pre></div>\n", l,
                 page_level_name(p, l), answer_text(page_level(p, nest, l), "proof"));
    html(p->out, "</details>\n");
}

void page_nest(const page *p, size_t n)
{
    const json_t *nest = json_array_get(p->nests, n);
    html(p->out, "<section class='nest' id='nest-%zu'>\n", n + 1);
    write_heading(p, n);
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        write_cards(p, nest, l);
    html(p->out, "<div class='pair'>\n");
    page_nest_curve(p, nest);
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        if (page_level(p, nest, l) && !json_object_get(nest, "group"))
            page_roofline(p, l, false, n);
    html(p->out, "</div>\n");
    if (json_object_get(nest, "group"))
        write_group(p, nest);
    else
        write_schedules(p, nest);
    write_levels(p->out, json_object_get(nest, "levels"));
    write_proof(p, nest);
    html(p->out, "</section>\n");
}
