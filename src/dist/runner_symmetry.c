#include "dist/runner_symmetry.h"

#include "base/integer.h"
#include "dist/box_move.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "exec/runtime_symmetry.h"

static double mean_from(const array *of, uint64_t stream, int level, const int64_t *subscripts)
{
    while (level < of->rank && of->symmetry->cosets[level].count < 2)
        level++;
    if (level == of->rank) {
        int64_t at = 0;
        for (int axis = 0; axis < of->rank; axis++)
            at = at * of->shape[axis] + subscripts[axis];
        return buffer_random(stream, at);
    }
    const permutation_list *cosets = &of->symmetry->cosets[level];
    double sum = 0;
    for (const permutation *p = cosets->members; p < cosets->members + cosets->count; p++) {
        int64_t image[ARRAY_MAX_RANK];
        for (int axis = 0; axis < of->rank; axis++)
            image[axis] = subscripts[p->to[axis]];
        sum += p->sign * mean_from(of, stream, level + 1, image);
    }
    return sum / cosets->count;
}

double symmetric_random(const array *of, uint64_t stream, const int64_t *subscripts)
{
    return mean_from(of, stream, of->symmetry ? 0 : of->rank, subscripts);
}

typedef struct {
    ranks_runner *runner;
    const value *value;
    const void *data;
    const permutation *exchange; /* its own inverse */
    double widest;               /* of the gaps to the images */
    int64_t element;             /* where that gap is, in the whole array */
    double own, image;
    int axis;      /* the first that the exchange moves */
    double *rows;  /* the largest finite magnitude at each place along it */
    bool has_rows; /* those are complete, and only the gaps that show beside them count */
} comparison;

/* Each rank's box of it is the image of its box of the other. */
static division mirrored_layout(const division *layout, const array *of, const permutation *p)
{
    division image = *layout;
    image.cyclic = 0;
    for (int axis = 0; axis < of->rank; axis++)
        image.cyclic |= (layout->cyclic >> p->to[axis] & 1) << axis;
    for (cut *c = image.cuts; c < image.cuts + image.cut_count; c++)
        c->along = p->to[c->along];
    return image;
}

static int64_t subscript_of(const array *of, int64_t element, int axis)
{
    for (int later = of->rank - 1; later > axis; later--)
        element /= of->shape[later];
    return element % of->shape[axis];
}

static void compare_slab(comparison *c, const span *box, const span *slab, const void *images)
{
    const array *of = c->value->array;
    const box_view own = box_view_of(&(box_move){.type = of->type, .rank = of->rank, .piece = slab}, box, c->data);
    const int last = of->rank - 1;
    int64_t strides[ARRAY_MAX_RANK] = {0};
    for (int64_t axis = last, stride = 1; axis >= 0; stride *= slab[c->exchange->to[axis--]].count)
        strides[c->exchange->to[axis]] = stride;
    for (int64_t row = box_volume(last, slab) - 1; row >= 0; row--) {
        const char *start = own.start;
        int64_t image = 0, element = 0;
        for (int64_t axis = last - 1, left = row, stride = of->shape[last]; axis >= 0; stride *= of->shape[axis--]) {
            const int64_t place = left % slab[axis].count;
            left /= slab[axis].count;
            start += place * own.strides[axis];
            image += place * strides[axis];
            element += (slab[axis].first + place * slab[axis].step) * stride;
        }
        double *own_row = &c->rows[subscript_of(of, element, c->axis)];
        for (int64_t e = 0; e < slab[last].count; e++) {
            const double x = buffer_get(of->type, start + e * own.strides[last], 0);
            const double y = buffer_get(of->type, images, image + e * strides[last]);
            const double gap = hbl_gap(x, c->exchange->sign * y);
            *own_row = fabs(x) > *own_row && isfinite(x) ? fabs(x) : *own_row;
            if (gap <= c->widest)
                continue;
            const int64_t at = element + slab[last].first + e * slab[last].step;
            if (c->has_rows && !hbl_gap_shows(gap, *own_row, c->rows[subscript_of(of, at, c->exchange->to[c->axis])]))
                continue;
            c->widest = gap;
            c->element = at;
            c->own = x;
            c->image = y;
        }
    }
}

/* The images come in slabs, so that the test takes little memory. */
static void compare_with_images(comparison *c)
{
    const array *of = c->value->array;
    const post *p = c->runner->post;
    const division *home = runner_layout(c->runner, c->value), mirrored = mirrored_layout(home, of, c->exchange);
    span box[ARRAY_MAX_RANK], slab[ARRAY_MAX_RANK];
    layout_box(home, of, 0, box); /* the first part is the largest */
    int along = 0;
    for (int axis = 0; axis < of->rank; axis++)
        along = box[axis].count > box[along].count ? axis : along;
    const int64_t layer_bytes = box_volume(of->rank, box) / box[along].count * dtype_bytes(of->type);
    const int64_t layers = min64(max64(post_bytes(p) / layer_bytes, 1), box[along].count);
    spread own = {.array = of, .layout = home, .slab_axis = along};
    own.slab_count = (int)ceil_div(box[along].count, layers);
    layout_box(home, of, p->comm->rank, box);
    arena scratch = {0};
    char *images = ARENA_NEW(&scratch, char, layers *layer_bytes);
    for (; own.panel < own.slab_count; own.panel++) {
        transfer wanted = {.post = p, .from = {.array = of, .layout = home}, .to = own};
        wanted.to.layout = &mirrored;
        wanted.to.slab_axis = c->exchange->to[along];
        transfer_run(transfer_make(&scratch, &wanted), images, c->data, NULL);
        if (spread_box(&own, p->comm->rank, slab))
            compare_slab(c, box, slab, images);
    }
    arena_free(&scratch);
}

/* Whether this rank's part passes. Collective. */
static bool is_near_images(comparison *c, arena *scratch)
{
    const array *of = c->value->array;
    while (c->axis < of->rank - 1 && c->exchange->to[c->axis] == c->axis)
        c->axis++;
    const int64_t count = of->shape[c->axis];
    c->rows = ARENA_NEW(scratch, double, count);
    compare_with_images(c);

    double widest = c->widest, largest = 0, least = INFINITY;
    comm_all_reduce(c->runner->comm, &widest, 1, REDUCE_MAX);
    comm_all_reduce(c->runner->comm, c->rows, count, REDUCE_MAX);
    for (int64_t row = 0; row < count; row++) {
        largest = fmax(largest, c->rows[row]);
        least = fmin(least, c->rows[row]);
    }
    const double allowed = hbl_mirror_tolerance(of->type == DTYPE_F32) * largest;
    if (widest > allowed || !hbl_gap_shows(widest, least, least))
        return c->widest <= allowed;

    c->has_rows = true;
    c->widest = 0;
    compare_with_images(c);
    return c->widest == 0;
}

bool runner_test_symmetry(ranks_runner *r, int input, hbltile_diag *diag)
{
    const value *v = r->mapping.program->inputs[input].value;
    const array *of = v->array;
    for (int k = 0; of->symmetry && array_elements(of) && k < of->symmetry->generators.count; k++) {
        comparison c = {r, v, r->inputs[input], .exchange = &of->symmetry->generators.members[k]};
        arena scratch = {0};
        const bool fine =
            is_near_images(&c, &scratch) || mirror_refuse(of, c.exchange, c.element, c.own, c.image, diag);
        arena_free(&scratch);
        if (!comm_agree(r->comm, fine, diag))
            return false;
    }
    return true;
}
