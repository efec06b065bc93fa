/* The box of the points is halved until its image is a rectangle without holes, or adds nothing to the picture. */
#include "tiler/raster.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum { PAINT_STEPS = 1 << 16 };

typedef struct {
    const interval *window;
    int64_t side[2], cells[2]; /* elements along a cell, and cells along the window */
    char *painted;
    int64_t budget;
} canvas;

static char *cell_at(const canvas *c, int64_t row, int64_t column)
{
    return c->painted + row * c->cells[1] + column;
}

static bool is_painted(const canvas *c, const interval *cells)
{
    for (int64_t row = cells[0].low; row <= cells[0].high; row++)
        if (memchr(cell_at(c, row, cells[1].low), 0, (size_t)interval_length(cells[1])))
            return false;
    return true;
}

static void fill(const canvas *c, const interval *cells, char paint)
{
    for (int64_t row = cells[0].low; row <= cells[0].high; row++)
        memset(cell_at(c, row, cells[1].low), paint, (size_t)interval_length(cells[1]));
}

/* The free loops whose strides leave gaps longer than `side` among the form's values. */
static loop_set gapped_loops(const region *r, const affine *form, int64_t side)
{
    loop_set left = affine_loops(form) & region_free_loops(r);
    int64_t reach = 0;
    for (loop_set before = 0; before != left;) {
        before = left;
        FOR_EACH_LOOP (l, before)
            if (abs64(form->coefficient[l]) <= reach + side) {
                reach += abs64(form->coefficient[l]) * (r->box[l].high - r->box[l].low);
                left &= ~LOOP_BIT(l);
            }
    }
    return left;
}

/* The free loops that keep the box's image from being a rectangle with an element in each cell. */
static loop_set irregular_loops(const region *r, const affine *at, const int64_t *side)
{
    return (affine_loops(&at[0]) & affine_loops(&at[1]) & region_free_loops(r)) | gapped_loops(r, &at[0], side[0]) |
           gapped_loops(r, &at[1], side[1]);
}

/* Of these loops, the one that moves the image most; -1 if none moves it by over a quarter of a cell. */
static int loop_to_halve(const canvas *c, const region *r, const affine *at, loop_set among)
{
    int chosen = -1;
    double most = 0.25;
    FOR_EACH_LOOP (l, among)
        for (int axis = 0; axis < 2; axis++) {
            const double cells = fabs((double)at[axis].coefficient[l]) * (double)(r->box[l].high - r->box[l].low) /
                                 (double)c->side[axis];
            if (cells > most) {
                most = cells;
                chosen = l;
            }
        }
    return chosen;
}

static void paint(canvas *c, point_set points, const affine *at)
{
    loop_set open;
    if (--c->budget < 0 || !point_set_settle(&points, &open))
        return;
    interval cells[2], *box = points.region.box;
    for (int axis = 0; axis < 2; axis++) {
        const interval range = region_range(&points.region, &at[axis]), window = c->window[axis];
        if (range.high < window.low || range.low > window.high)
            return;
        cells[axis] = (interval){(max64(range.low, window.low) - window.low) / c->side[axis],
                                 (min64(range.high, window.high) - window.low) / c->side[axis]};
    }
    if (is_painted(c, cells))
        return;
    open |= irregular_loops(&points.region, at, c->side);
    const int l = loop_to_halve(c, &points.region, at, open);
    int64_t point[NEST_MAX_LOOPS] = {0};
    if (!open) {
        fill(c, cells, 1);
    } else if (l >= 0) {
        const interval values = box[l];
        box[l].high = values.low + (values.high - values.low) / 2;
        paint(c, points, at);
        box[l] = (interval){box[l].high + 1, values.high};
        paint(c, points, at);
    } else if (point_set_find(&points, &c->budget, point)) { /* which one hardly shows */
        FOR_EACH_LOOP (fixed, open)
            box[fixed] = (interval){point[fixed], point[fixed]};
        paint(c, points, at);
    }
}

/* Takes rectangles off the canvas, each as wide and then as tall as it can be. */
static void collect_patches(arena *a, const canvas *c, raster *made)
{
    for (int64_t row = 0; row < c->cells[0]; row++)
        for (int64_t column = 0; column < c->cells[1]; column++) {
            if (!*cell_at(c, row, column))
                continue;
            interval cells[2] = {{row, row}, {column, column}};
            while (cells[1].high + 1 < c->cells[1] && *cell_at(c, row, cells[1].high + 1))
                cells[1].high++;
            while (cells[0].high + 1 < c->cells[0] &&
                   is_painted(c, (interval[]){{cells[0].high + 1, cells[0].high + 1}, cells[1]}))
                cells[0].high++;
            fill(c, cells, 0);
            raster_patch *patch = ARENA_PUSH(a, made->patches, made->patch_count);
            for (int axis = 0; axis < 2; axis++) {
                const interval window = c->window[axis];
                patch->span[axis] =
                    (interval){window.low + cells[axis].low * c->side[axis],
                               min64(window.low + (cells[axis].high + 1) * c->side[axis] - 1, window.high)};
            }
        }
}

/* Whether the source reaches every element of the window. */
static bool is_solid(const raster_source *source, const interval *window)
{
    point_set points = source->points;
    loop_set open;
    if (!point_set_settle(&points, &open) || (open & (affine_loops(&source->at[0]) | affine_loops(&source->at[1]))))
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (interval_length(region_range(&points.region, &source->at[axis])) < interval_length(window[axis]))
            return false;
    return !irregular_loops(&points.region, source->at, (const int64_t[]){1, 1});
}

raster raster_make(arena *a, int source_count, const raster_source *sources, int cells)
{
    raster made = {.window = {{INT64_MAX, -1}, {INT64_MAX, -1}}};
    bool *found = ARENA_NEW(a, bool, source_count), any = false;
    for (int s = 0; s < source_count; s++) {
        interval range[2];
        found[s] = point_set_range(&sources[s].points, &sources[s].at[0], 0, &range[0]) &&
                   point_set_range(&sources[s].points, &sources[s].at[1], 0, &range[1]);
        for (int axis = 0; found[s] && axis < 2; axis++)
            made.window[axis] = (interval){min64(made.window[axis].low, range[axis].low),
                                           max64(made.window[axis].high, range[axis].high)};
        any |= found[s];
    }
    made.exact = !any;
    for (int s = 0; s < source_count && !made.exact; s++)
        if (found[s] && is_solid(&sources[s], made.window)) {
            *ARENA_PUSH(a, made.patches, made.patch_count) = (raster_patch){{made.window[0], made.window[1]}};
            made.exact = true;
        }
    for (; !made.exact && !made.patch_count && cells > 0; cells /= 2) {
        canvas c = {.window = made.window, .budget = PAINT_STEPS};
        for (int axis = 0; axis < 2; axis++) {
            c.side[axis] = ceil_div(interval_length(made.window[axis]), cells);
            c.cells[axis] = ceil_div(interval_length(made.window[axis]), c.side[axis]);
        }
        c.painted = ARENA_NEW(a, char, c.cells[0] * c.cells[1]);
        for (int s = 0; s < source_count; s++)
            if (found[s])
                paint(&c, sources[s].points, sources[s].at);
        if (c.budget >= 0) {
            collect_patches(a, &c, &made);
            made.exact = c.side[0] == 1 && c.side[1] == 1;
        }
    }
    return made;
}
