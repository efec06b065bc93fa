#include "report/picture.h"

#include "lang/print.h"
#include "report/json.h"
#include "tiler/raster.h"
#include "tiler/schedule_text.h"

#include <math.h>

enum { FACE_CELLS = 100, AXIS_CELLS = 512, NO_AXIS = -1 };

typedef enum { LAYER_REACHED, LAYER_TILE, LAYER_HELD, LAYER_COUNT } layer;

/* One array at one level. */
typedef struct {
    arena *arena;
    const nest *nest;
    const point_set *tiles; /* by depth */
    const traffic *level;
    const array *array;
} subject;

static bool differ_in_offsets_only(const reference *r, const reference *s)
{
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        affine moved = r->subscripts[axis];
        moved.constant = s->subscripts[axis].constant;
        if (!affine_equal(&moved, &s->subscripts[axis]))
            return false;
    }
    return true;
}

/* The buffer that serves a reference, or NULL. */
static const holding *holding_of(const subject *s, const reference *r)
{
    const holding *chosen = NULL;
    for (const holding *h = s->level->holdings; h != s->level->holdings + s->level->holding_count; h++) {
        const reference *first = &s->nest->references[h->reference];
        if (first->value->array == s->array && first <= r && (!chosen || differ_in_offsets_only(first, r)))
            chosen = h;
    }
    return chosen;
}

static raster view(const subject *s, layer which, int row_axis, int column_axis)
{
    raster_source *sources = ARENA_NEW(s->arena, raster_source, s->nest->reference_count), *next = sources;
    for (const reference *r = s->nest->references; r != s->nest->references + s->nest->reference_count; r++) {
        const holding *h = holding_of(s, r);
        if (r->value->array != s->array || (which == LAYER_HELD && !h))
            continue;
        const int depth = which == LAYER_REACHED ? 0 : which == LAYER_TILE ? traffic_tile_depth(s->level) : h->depth;
        next->points = point_set_in_array(s->arena, s->tiles[depth], r);
        if (row_axis != NO_AXIS)
            next->at[0] = r->subscripts[row_axis];
        next++->at[1] = r->subscripts[column_axis];
    }
    return raster_make(s->arena, (int)(next - sources), sources, row_axis == NO_AXIS ? AXIS_CELLS : FACE_CELLS);
}

static const char *const layer_names[] = {"reached", "tile", "held"};

/* Gives the number of values along the axis: exactly, or else the length of their range. */
static int64_t add_axis_layer(const subject *s, layer which, int axis, json_t *object)
{
    const raster seen = view(s, which, NO_AXIS, axis);
    json_t *entry = report_add(object, layer_names[which], json_object());
    json_t *runs = report_add(entry, "runs", json_array());
    int64_t count = 0;
    for (const raster_patch *p = seen.patches; p != seen.patches + seen.patch_count; p++) {
        count += interval_length(p->span[1]);
        report_add(runs, NULL, json_pack("[II]", (json_int_t)p->span[1].low, (json_int_t)interval_length(p->span[1])));
    }
    count = seen.exact ? count : interval_length(seen.window[1]);
    report_add(entry, seen.exact ? "count" : "within", json_integer(count));
    return count;
}

/* Gives the axis's claim to be in the face: most if the tile cuts it, then if the buffer has some length along it. */
static double add_axis(const subject *s, const reference *first, int axis, json_t *axes)
{
    const int64_t extent = s->array->shape[axis];
    json_t *object =
        report_add(axes, NULL,
                   json_pack("{ss sI}", "subscript", print_affine(s->arena, &first->subscripts[axis], s->nest),
                             "extent", (json_int_t)extent));
    int64_t counts[LAYER_COUNT];
    for (layer which = 0; which < LAYER_COUNT; which++)
        counts[which] = add_axis_layer(s, which, axis, object);
    const double cut = counts[LAYER_TILE] < counts[LAYER_REACHED] ? 2 : 1, held = counts[LAYER_HELD] > 1 ? 1.5 : 1;
    return extent > 1 ? cut * held * log2((double)extent) : 0;
}

static void add_face(const subject *s, int row_axis, int column_axis, json_t *object)
{
    json_t *face = report_add(object, "face", json_pack("{s[ii]}", "axes", row_axis, column_axis));
    for (layer which = 0; which < LAYER_COUNT; which++) {
        const raster seen = view(s, which, row_axis, column_axis);
        json_t *patches = report_add(face, layer_names[which], json_array());
        for (const raster_patch *p = seen.patches; p != seen.patches + seen.patch_count; p++)
            report_add(patches, NULL,
                       json_pack("[IIII]", (json_int_t)p->span[0].low, (json_int_t)p->span[1].low,
                                 (json_int_t)interval_length(p->span[0]), (json_int_t)interval_length(p->span[1])));
    }
}

static void add_array(const subject *s, json_t *arrays)
{
    const nest *n = s->nest;
    json_t *object = report_add(arrays, s->array->name, json_pack("{ss}", "dtype", dtype_name(s->array->type)));
    int64_t held_bytes = 0;
    bool slides = false;
    for (const holding *h = s->level->holdings; h != s->level->holdings + s->level->holding_count; h++)
        if (n->references[h->reference].value->array == s->array) {
            held_bytes += h->bytes;
            slides |= h->slides;
        }
    report_add(object, "held_bytes", json_integer(held_bytes));
    report_add(object, "slides", json_boolean(slides));
    const reference *first = n->references;
    while (first->value->array != s->array)
        first++;
    json_t *axes = report_add(object, "axes", json_array());
    struct {
        int axis;
        double claim;
    } best = {0}, second = {0};
    for (int axis = 0; axis < s->array->rank; axis++) {
        const double claim = add_axis(s, first, axis, axes);
        if (claim > best.claim) {
            second = best;
            best.axis = axis;
            best.claim = claim;
        } else if (claim > second.claim) {
            second.axis = axis;
            second.claim = claim;
        }
    }
    if (second.claim > 0)
        add_face(s, best.axis < second.axis ? best.axis : second.axis,
                 best.axis < second.axis ? second.axis : best.axis, object);
}

void picture_add(arena *a, const nest *n, const schedule *s, const traffic *moved, json_t *levels)
{
    const point_set *tiles = nest_box_points(n) ? point_set_tiles(a, n, s) : NULL;
    for (size_t l = 0; tiles && l < json_array_size(levels); l++) {
        json_t *picture = report_add(json_array_get(levels, l), "picture",
                                     json_pack("{ss}", "tile", schedule_tile_text(a, n, s, &moved[l])));
        json_t *arrays = report_add(picture, "arrays", json_object());
        for (int i = 0; i < moved[l].array_count; i++) {
            arena scratch = {0};
            add_array(&(subject){&scratch, n, tiles, &moved[l], moved[l].arrays[i].array}, arrays);
            arena_free(&scratch);
        }
    }
}
