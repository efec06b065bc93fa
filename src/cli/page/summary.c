/* All the nests of a program, side by side. */
#include "memory.h"
#include "page/parts.h"
#include "view/wording.h"

#include <math.h>
#include <stdlib.h>

/* Over all the passes of some nests. */
typedef struct {
    double flops, bound, traffic;
} totals;

static totals nest_totals(const page *p, const json_t *nest, size_t l)
{
    const json_t *level = page_level(p, nest, l);
    return (totals){answer_total(nest, "flops"), answer_total(level, "lower_bound_bytes"),
                    answer_total(level, "traffic_bytes")};
}

static figure ratio_text(totals t)
{
    figure f = {"-"};
    if (isfinite(t.traffic / t.bound))
        snprintf(f.text, sizeof f.text, "%.2f", t.traffic / t.bound);
    return f;
}

/* Every ratio is to the program's bound, since a sum of the nests' bounds says nothing of what fusion can do. */
static void write_cards(const page *p, size_t l)
{
    totals all = {0};
    size_t left_out = 0, uncounted = 0, grouped = 0;
    for (size_t n = 0; n < json_array_size(p->nests); n++) {
        const totals t = nest_totals(p, json_array_get(p->nests, n), l);
        all = (totals){all.flops + t.flops, all.bound + t.bound, all.traffic + t.traffic};
        uncounted += !json_object_get(json_array_get(p->nests, n), "flops");
        grouped += json_object_get(json_array_get(p->nests, n), "group") != NULL;
        left_out += !page_level(p, json_array_get(p->nests, n), l);
    }

    const json_t *whole = page_level(p, json_object_get(p->answer, "program"), l);
    const json_t *bound = answer_bound_of_all_passes(whole);
    const bool may_end_early = bound != json_object_get(whole, "lower_bound_bytes");
    html(p->out, "<div class='cards at at-%zu'>\n", l);
    if (whole)
        html_card(p->out, "Lower bound", answer_bytes(bound).text,
                  may_end_early ? "if no block ends early" : "under any fusion");
    if (json_is_integer(json_object_get(whole, "traffic_bytes")))
        page_traffic_card(p->out, "Traffic, fused", answer_number(whole, "traffic_bytes"), bound);

    /* Like the fused schedule, the curve's nests are tiled for each size alone. */
    size_t k;
    json_t *swept;
    json_array_foreach (json_object_get(whole, "traffic_bytes") ? json_object_get(p->answer, "unfused_totals") : NULL,
                        k, swept)
        if (answer_number(swept, "capacity_bytes") == answer_number(whole, "capacity_bytes"))
            all.traffic = answer_number(swept, "traffic_bytes");

    /* Nests that run in groups have no traffic to add up. */
    if (left_out && !grouped) {
        char *remark = memory_format("without %zu that do not fit", left_out);
        html_card(p->out, "Traffic, unfused", answer_size(all.traffic).text, remark);
        free(remark);
    } else if (!grouped) {
        page_traffic_card(p->out, "Traffic, unfused", all.traffic, bound);
    }
    html_card(p->out, "Arithmetic", answer_metric(all.flops, "flop").text,
              uncounted ? "where it could be counted" : "");
    html(p->out, "</div>\n");
}

static void write_row(const page *p, size_t n, size_t l, double most_traffic)
{
    const json_t *nest = json_array_get(p->nests, n), *passes = json_object_get(nest, "count");
    const totals t = nest_totals(p, nest, l);
    char *name = wording_name(nest);
    html(p->out, "<tr><th><a href='#nest-%zu'>%s</a>", page_card_of(p, n) + 1, name);
    free(name);
    if (json_integer_value(passes) != 1)
        html(p->out, " <small>×%s</small>", answer_count(passes).text);
    html(p->out, "</th><td class='spare'>%.0f</td><td class='spare'>%s</td>", answer_number(nest, "line"),
         json_object_get(nest, "flops") ? answer_metric(t.flops, "flop").text : "-");
    if (!page_level(p, nest, l)) {
        html(p->out, "<td colspan='5' class='words'>one iteration does not fit</td></tr>\n");
        return;
    }
    if (json_object_get(nest, "group")) {
        html(p->out, "<td>%s</td><td colspan='4' class='words'>runs in a group</td></tr>\n", answer_size(t.bound).text);
        return;
    }
    const roof_seconds seconds = page_roof_seconds(p, nest, l);
    const double scale = isfinite(t.traffic) && most_traffic > 0 ? 100 / most_traffic : 0;
    html(p->out,
         "<td>%s</td><td>%s</td><td>%s</td><td class='bar spare'><i class='bound' style='width:%.1f%%'></i>"
         "<i class='ours' style='width:%.1f%%'></i></td><td class='words spare'>%s</td></tr>\n",
         answer_size(t.bound).text, answer_size(t.traffic).text, ratio_text(t).text, scale > 0 ? scale * t.bound : 0,
         scale > 0 ? scale * (t.traffic - t.bound) : 0,
         seconds.traffic > seconds.arithmetic ? "bandwidth"
         : seconds.arithmetic > 0             ? "arithmetic"
                                              : "");
}

static void write_table(const page *p, size_t l)
{
    double most = 0;
    for (size_t n = 0; n < json_array_size(p->nests); n++) {
        const double moved = nest_totals(p, json_array_get(p->nests, n), l).traffic;
        most = isfinite(moved) ? fmax(most, moved) : most;
    }
    html(p->out,
         "<div class='scroll at at-%zu'><table class='nests'><tr><th>Nest</th><th class='spare'>Line</th>"
         "<th class='spare'>Arithmetic</th><th>Lower bound</th><th>Traffic</th><th>Ratio</th>"
         "<td class='legend spare'><span class='bound'>bound</span><span class='ours'>above it</span></td>"
         "<th class='words spare'>Limit</th></tr>\n",
         l);
    for (size_t n = 0; n < json_array_size(p->nests); n++)
        write_row(p, n, l, most);
    html(p->out, "</table></div>\n");
}

/* A region of a C file has a bound of its own, which holds for the whole. */
static void write_regions(const page *p, size_t l)
{
    size_t r;
    json_t *region;
    json_array_foreach (json_object_get(p->answer, "regions"), r, region)
        if (page_level(p, region, l))
            html(p->out,
                 "<p class='at at-%zu'><code>%s</code>, lines %.0f to %.0f, moves at least <b>%s</b> as a whole.</p>\n",
                 l, answer_string(region, "function"), answer_number(region, "line"),
                 answer_number(region, "last_line"),
                 answer_bytes(json_object_get(page_level(p, region, l), "lower_bound_bytes")).text);
}

static void write_program_proof(const page *p)
{
    for (size_t l = 0; l < json_array_size(p->levels); l++) {
        const char *proof = answer_text(page_level(p, json_object_get(p->answer, "program"), l), "proof");
        if (*proof)
            html(p->out,
                 "<details class='proof at at-%zu'><summary>The proof of the program’s bound</summary><pre>%s</pre>"
                 "</details>\n",
                 l, proof);
    }
}

void page_summary(const page *p)
{
    const size_t levels = json_array_size(p->levels), count = json_array_size(p->nests);
    html(p->out, "<section id='summary'><h2>The program <small>%zu nest%s</small></h2>\n", count,
         count == 1 ? "" : "s");
    for (size_t l = 0; l < levels; l++) {
        write_regions(p, l);
        write_cards(p, l);
    }

    html(p->out, "<div class='pair'>\n");
    page_program_curve(p);
    for (size_t l = 0; l < levels; l++)
        page_dataflow(p, l);
    html(p->out, "</div>\n");
    for (size_t l = 0; l < levels; l++)
        page_group_loops(p, l);
    write_program_proof(p);

    char *remarks = wording_totals(p->answer);
    html(p->out,
         "<h3>Each nest alone</h3>\n<p>Each nest starts from an empty memory here, and one schedule serves all its "
         "levels. The sum of these bounds "
         "is no bound on the program, since fusion may move less. %s</p>\n",
         remarks);
    free(remarks);
    for (size_t l = 0; l < levels; l++)
        page_roofline(p, l, true, 0);
    for (size_t l = 0; l < levels; l++)
        write_table(p, l);
    html(p->out, "</section>\n");
}
