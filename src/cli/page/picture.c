/* A tile in each of its arrays: on a face of two axes, and along every axis. */
#include "page/parts.h"

#include <math.h>

enum { FACE_SIDE = 200, MIN_FACE_SIDE = 36, STRIP_LENGTH = 120, STRIP_HEIGHT = 10 };

/* From the back to the front. What is thinner than `least` is drawn that thick, so that it shows. */
static const struct {
    const char *name;
    double least;
} layers[] = {{"reached", 1}, {"tile", 2}, {"held", 3}};
enum { LAYER_COUNT = sizeof layers / sizeof *layers };

typedef struct {
    double start, length;
} stretch;

/* Elements from item `at` of the list, as many as item `at + apart`, on an axis that is drawn `side` long. */
static stretch scaled(const json_t *list, size_t at, size_t apart, const json_t *axis, double side, double least)
{
    const double scale = side / answer_number(axis, "extent");
    const double length = fmax(json_number_value(json_array_get(list, at + apart)) * scale, least);
    return (stretch){fmin(json_number_value(json_array_get(list, at)) * scale, side - length), length};
}

static void write_rectangle(FILE *out, stretch x, stretch y)
{
    html(out, "M%.4g %.4gh%.4gv%.4gh-%.4gz", x.start, y.start, x.length, y.length, x.length);
}

static void write_face(FILE *out, const char *array, const json_t *face, const json_t *axes)
{
    const json_t *chosen = json_object_get(face, "axes");
    const json_t *rows = json_array_get(axes, (size_t)json_integer_value(json_array_get(chosen, 0)));
    const json_t *columns = json_array_get(axes, (size_t)json_integer_value(json_array_get(chosen, 1)));
    const double aspect = answer_number(columns, "extent") / answer_number(rows, "extent");
    const double width = round(fmax(FACE_SIDE * fmin(aspect, 1), MIN_FACE_SIDE));
    const double height = round(fmax(FACE_SIDE / fmax(aspect, 1), MIN_FACE_SIDE));
    html(out,
         "<div class='face'><code class='across'>%s →</code><code class='down'>%s<br>↓</code>"
         "<svg width='%g' height='%g' role='img' aria-label='The tile in %s'>",
         answer_string(columns, "subscript"), answer_string(rows, "subscript"), width, height, array);
    for (int k = 0; k < LAYER_COUNT; k++) {
        html(out, "<path class='%s' d='", layers[k].name);
        size_t i;
        json_t *patch;
        const double least =
            json_array_size(json_object_get(face, layers[k].name)) > 1 ? layers[k].least / 2 : layers[k].least;
        json_array_foreach (json_object_get(face, layers[k].name), i, patch)
            write_rectangle(out, scaled(patch, 1, 2, columns, width, least), scaled(patch, 0, 2, rows, height, least));
        html(out, "'/>");
    }
    html(out, "</svg></div>\n");
}

static void write_count(FILE *out, const json_t *layer)
{
    const json_t *within = json_object_get(layer, "within");
    html(out, "<td>%s%s</td>", within ? "≤" : "", answer_count(within ? within : json_object_get(layer, "count")).text);
}

static void write_strip(FILE *out, const json_t *axis)
{
    html(out, "<tr><th><code>%s</code></th><td><svg viewBox='0 0 %d %d' preserveAspectRatio='none' aria-hidden='true'>",
         answer_string(axis, "subscript"), STRIP_LENGTH, STRIP_HEIGHT);
    for (int k = 0; k < LAYER_COUNT; k++) {
        html(out, "<path class='%s' d='", layers[k].name);
        size_t i;
        json_t *run;
        json_array_foreach (json_object_get(json_object_get(axis, layers[k].name), "runs"), i, run)
            write_rectangle(out, scaled(run, 0, 1, axis, STRIP_LENGTH, layers[k].least), (stretch){0, STRIP_HEIGHT});
        html(out, "'/>");
    }
    html(out, "</svg></td>");
    write_count(out, json_object_get(axis, "held"));
    write_count(out, json_object_get(axis, "tile"));
    html(out, "<td>%s</td></tr>\n", answer_count(json_object_get(axis, "extent")).text);
}

static void write_array(FILE *out, const char *name, const json_t *array, int colour)
{
    const json_t *axes = json_object_get(array, "axes"), *face = json_object_get(array, "face");
    html(out, "<figure class='array-%d'><figcaption><code>%s</code> %s, %s held%s</figcaption>\n", colour, name,
         answer_string(array, "dtype"), answer_bytes(json_object_get(array, "held_bytes")).text,
         json_is_true(json_object_get(array, "slides")) ? ", sliding" : "");
    if (face)
        write_face(out, name, face, axes);
    if (json_array_size(axes)) {
        html(out,
             "<div class='scroll'><table><tr><th colspan='2'>axis</th><th>held</th><th>tile</th><th>of</th></tr>\n");
        for (size_t i = 0; i < json_array_size(axes); i++)
            write_strip(out, json_array_get(axes, i));
        html(out, "</table></div>");
    }
    html(out, "</figure>\n");
}

void page_picture(const page *p, const json_t *level)
{
    const json_t *picture = json_object_get(level, "picture");
    if (!picture)
        return;
    html(p->out, "<h3>A tile in its arrays <code>%s</code></h3>\n<div class='pictures'>\n",
         answer_string(picture, "tile"));
    const char *name;
    json_t *array;
    int number = 0;
    json_object_foreach (json_object_get(picture, "arrays"), name, array)
        write_array(p->out, name, array, number++ % PAGE_COLOURS);
    html(p->out,
         "</div><p class='legend shades'><span class='held'>held in %s at one time</span>"
         "<span class='tile'>used by the tile</span><span class='reached'>used by other tiles</span></p>\n",
         answer_text(level, "name"));
}
