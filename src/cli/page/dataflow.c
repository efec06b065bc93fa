/* The program's statements from top to bottom, in the order that they run. Arcs on the left carry arrays from one to
 * another, a frame surrounds each group, and bars on the right show what the groups move. */
#include "memory.h"
#include "page/parts.h"
#include "view/wording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In the units of the SVG. */
enum { ROW = 21, GAP = 6, DOTS = 100, FRAME_END = 350, BAR_START = 358, BAR_LENGTH = 100, WIDTH = 540 };
enum { MAX_LABEL = 34 }; /* characters, which then end before the frame does */

typedef struct {
    FILE *out;
    const json_t *nests, *statements, *level;
    double *heights;   /* of each statement's dot */
    size_t *group_of;  /* each statement */
    double most_bytes; /* that a group moves */
} drawing;

static size_t place_at(const json_t *group, size_t k)
{
    return (size_t)json_integer_value(json_array_get(json_object_get(group, "places"), k));
}

static size_t size_of(const json_t *group)
{
    return json_array_size(json_object_get(group, "places"));
}

/* Gives the picture's height. */
static double lay_out(drawing *d)
{
    double top = 1;
    size_t g;
    json_t *group;
    json_array_foreach (json_object_get(d->level, "groups"), g, group) {
        for (size_t k = 0; k < size_of(group); k++) {
            d->heights[place_at(group, k)] = top + (ROW / 2.0);
            d->group_of[place_at(group, k)] = g;
            top += ROW;
        }
        top += GAP;
        d->most_bytes = fmax(d->most_bytes, answer_number(group, "traffic_bytes"));
    }
    return top;
}

static bool is_kept(const drawing *d, const char *array)
{
    size_t k;
    json_t *name;
    json_array_foreach (json_object_get(d->level, "kept"), k, name)
        if (strcmp(json_string_value(name), array) == 0)
            return true;
    return false;
}

/* An arc that leads back up, or to the same statement, goes to the next pass of a block. */
static void write_arc(const drawing *d, const json_t *read, size_t to)
{
    const size_t from = (size_t)answer_number(read, "from");
    if (!json_object_get(read, "from") || d->heights[from] == 0)
        return;

    const json_t *group = json_array_get(json_object_get(d->level, "groups"), d->group_of[to]);
    const bool is_fused = d->group_of[from] == d->group_of[to] && (from < to || json_object_get(group, "passes"));
    const bool stays = is_fused || is_kept(d, answer_string(read, "array"));
    const double start = d->heights[from], end = d->heights[to], loop = from == to ? ROW : 0;
    const double turn = DOTS - fmin(14 + loop + (4.5 * sqrt(fabs(end - start))), 1.3 * DOTS);
    html(d->out, "<path class='arc %s%s' d='M%d %.1fC%.1f %.1f %.1f %.1f %d %.1f'><title>%s, %s, %s</title></path>\n",
         stays ? "best" : "yours", from < to ? "" : " back", DOTS, start, turn, start - loop, turn, end + loop, DOTS,
         end, answer_string(read, "array"), answer_bytes(json_object_get(read, "bytes")).text,
         stays ? "handed on in fast memory" : "through slow memory");
}

static void write_statement(const drawing *d, size_t place)
{
    const json_t *statement = json_array_get(d->statements, place), *number = json_object_get(statement, "nest");
    const json_t *nest = number ? json_array_get(d->nests, (size_t)json_integer_value(number)) : NULL;
    char *name = nest ? wording_name(nest) : memory_format("%s", answer_string(statement, "name"));

    json_t *inputs = json_array(), *read;
    size_t r;
    json_array_foreach (json_object_get(statement, "reads"), r, read)
        if (!json_object_get(read, "from"))
            json_array_append(inputs, json_object_get(read, "array"));
    char *listed = wording_list(inputs);
    json_decref(inputs);

    const int room = MAX_LABEL - (int)strlen(name);
    const double y = d->heights[place];
    html(d->out, "<g><title>%s</title><circle class='bound step' cx='%d' cy='%.1f'/>",
         nest ? answer_text(nest, "statement") : name, DOTS, y);
    html(d->out, "<text class='start' x='%d' y='%.1f'><tspan class='strong'>%.*s%s</tspan>", DOTS + 10, y + 4,
         MAX_LABEL, name, room < 0 ? "…" : "");
    if (*listed && room > 4)
        html(d->out, " ← %.*s%s", room - 3, listed, (int)strlen(listed) > room - 3 ? "…" : "");
    html(d->out, "</text></g>\n");
    free(name);
    free(listed);
}

static void write_group(const drawing *d, const json_t *group)
{
    if (size_of(group) == 0)
        return;
    const double top = d->heights[place_at(group, 0)] - (ROW / 2.0), height = ROW * (double)size_of(group);
    const bool is_framed = size_of(group) > 1 || json_object_get(group, "passes");
    if (is_framed) {
        char *heading = wording_group(group);
        html(d->out, "<rect class='group' x='%d' y='%.1f' width='%d' height='%.1f' rx='6'><title>%s</title></rect>\n",
             DOTS - 12, top, FRAME_END - DOTS + 12, height, heading);
        free(heading);
    }
    if (json_object_get(group, "passes"))
        html(d->out, "<text class='end' x='%d' y='%.1f'>time tile</text>\n", FRAME_END - 6, top + height - 6);

    const double bytes = answer_number(group, "traffic_bytes"), middle = top + (height / 2);
    const double length = d->most_bytes > 0 ? BAR_LENGTH * bytes / d->most_bytes : 0;
    html(d->out,
         "<rect class='moved' x='%d' y='%.1f' width='%.1f' height='10'/><text class='start' x='%.1f' "
         "y='%.1f'>%s</text>\n",
         BAR_START, middle - 5, length, BAR_START + length + 5, middle + 4, answer_size(bytes).text);
}

static void write_picture(drawing *d)
{
    const double height = lay_out(d);
    html(d->out,
         "<div class='tall'><svg class='chart' role='img' viewBox='0 0 %d %.0f' "
         "aria-label='The statements, the arrays between them, and their groups'>\n",
         WIDTH, height);

    size_t k, r;
    json_t *item, *read;
    json_array_foreach (json_object_get(d->level, "groups"), k, item)
        write_group(d, item);
    json_array_foreach (d->statements, k, item)
        json_array_foreach (d->heights[k] > 0 ? json_object_get(item, "reads") : NULL, r, read)
            write_arc(d, read, k);
    for (k = 0; k < json_array_size(d->statements); k++)
        if (d->heights[k] > 0)
            write_statement(d, k);
    html(d->out, "</svg></div>\n");
}

void page_dataflow(const page *p, size_t l)
{
    const json_t *whole = json_object_get(p->answer, "program");
    drawing d = {p->out, p->nests, json_object_get(whole, "statements"), page_level(p, whole, l), NULL, NULL, 0};
    if (json_array_size(json_object_get(d.level, "groups")) == 0)
        return;

    d.heights = memory_new(json_array_size(d.statements), sizeof *d.heights);
    d.group_of = memory_new(json_array_size(d.statements), sizeof *d.group_of);
    html(p->out, "<div class='dataflow at at-%zu'><h3>Dataflow and groups in %s</h3>\n", l, page_level_name(p, l));
    write_picture(&d);
    html(p->out,
         "<p class='legend'><span class='best'>stays in fast memory</span>"
         "<span class='yours'>goes through slow memory</span>← inputs; a dashed arc goes to the next pass</p>\n");
    free(d.heights);
    free(d.group_of);

    char *kept = wording_list(json_object_get(d.level, "kept"));
    if (*kept)
        html(p->out, "<p>Kept whole in fast memory, moving %s: <code>%s</code></p>\n",
             answer_size(answer_number(d.level, "kept_traffic_bytes")).text, kept);
    free(kept);
    html(p->out, "</div>\n");
}

void page_group_loops(const page *p, size_t l)
{
    bool any = false;
    size_t g;
    json_t *group;
    json_array_foreach (json_object_get(page_level(p, json_object_get(p->answer, "program"), l), "groups"), g, group) {
        if (!json_object_get(group, "schedule"))
            continue;
        if (!any)
            html(p->out, "<details class='at at-%zu'><summary>The loops of the groups</summary>\n", l);
        any = true;

        char *heading = wording_group(group);
        html(p->out, "<p>%s:</p><pre>%s</pre>\n", heading, answer_string(group, "schedule"));
        free(heading);
    }
    if (any)
        html(p->out, "</details>\n");
}
