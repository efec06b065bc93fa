#include "opt/order/path.h"

#include "base/integer.h"

#include <math.h>

/* Even a slice that adds no arithmetic adds calls, and makes kernels smaller. */
static const double LEAST_GROWTH = 1.01;

static const index_list *open_of(const network *n, const network_path *path, int tensor)
{
    return tensor < n->operand_count ? &n->operands[tensor] : &path->steps[tensor - n->operand_count].open;
}

void path_find_indices(arena *a, const network *n, network_path *path)
{
    int *holders = ARENA_NEW(a, int, n->index_count); /* among the tensors that no step has read yet */
    for (const index_list *own = n->operands; own < n->operands + n->operand_count; own++)
        for (int k = 0; k < own->count; k++)
            holders[own->items[k]]++;

    for (network_step *step = path->steps; step < path->steps + path->step_count; step++) {
        for (int t = 0; t < step->count; t++) {
            const index_list *read = open_of(n, path, step->tensors[t]);
            for (int k = 0; k < read->count; k++) {
                holders[read->items[k]]--;
                index_list_insert(a, &step->indices, read->items[k]);
            }
        }
        for (int k = 0; k < step->indices.count; k++) {
            const int index = step->indices.items[k];
            if (holders[index] || n->in_result[index]) {
                index_list_append(a, &step->open, index);
                holders[index]++;
            }
        }
    }
}

static double flops_of_slice(const network_path *path, const network_step *step)
{
    const double points = index_list_points(&step->indices, path->slice_extents);
    if (step->count == 1)
        return points;
    return network_pair_flops(points, step->indices.count > step->open.count) + (step->count - 2) * points;
}

void path_price(const network *n, network_path *path)
{
    double slices = 1;
    for (int index = 0; index < n->index_count; index++)
        slices *= (double)ceil_div(n->extents[index], path->slice_extents[index]);

    double held = 0;
    path->flops = path->peak = 0;
    for (int k = 0; k < path->step_count; k++) {
        const network_step *step = &path->steps[k];
        path->flops += slices * flops_of_slice(path, step);

        /* Without slices, the last step writes the result itself. */
        if (k < path->step_count - 1 || slices > 1)
            held += index_list_points(&step->open, path->slice_extents);
        path->peak = fmax(path->peak, held);
        for (int t = 0; t < step->count; t++)
            if (step->tensors[t] >= n->operand_count)
                held -= index_list_points(open_of(n, path, step->tensors[t]), path->slice_extents);
    }
}

/* The peak itself is a poor guide, since most indices leave it as it is. The sum of the squares of the sizes falls
 * whenever one of the largest tensors shrinks. */
bool path_halve_slices(const network *n, network_path *path, int64_t *slice_extents)
{
    arena scratch = {0};
    struct share {
        double flops, squares;
    } all = {0}, *with = ARENA_NEW(&scratch, struct share, n->index_count);
    for (const network_step *step = path->steps; step < path->steps + path->step_count; step++) {
        const double flops = flops_of_slice(path, step), size = index_list_points(&step->open, slice_extents);
        all.flops += flops;
        all.squares += size * size;
        for (int k = 0; k < step->indices.count; k++)
            with[step->indices.items[k]].flops += flops;
        for (int k = 0; k < step->open.count; k++)
            with[step->open.items[k]].squares += size * size;
    }

    int best = -1;
    double highest = 0;
    for (int index = 0; index < n->index_count; index++) {
        const double growth = 2 - with[index].flops / all.flops; /* the steps without the index run twice */
        const double merit = -log1p(-0.75 * with[index].squares / all.squares) / log(growth * LEAST_GROWTH);
        if (slice_extents[index] > 1 && merit > highest) {
            highest = merit;
            best = index;
        }
    }
    arena_free(&scratch);
    if (best < 0)
        return false;

    slice_extents[best] = ceil_div(slice_extents[best], 2);
    path_price(n, path);
    return true;
}

void path_widen_slices(const network *n, network_path *path, int64_t *slice_extents, double max_elements)
{
    for (int index = 0; index < n->index_count; index++)
        while (slice_extents[index] < n->extents[index]) {
            const int64_t narrow = slice_extents[index];
            slice_extents[index] = ceil_div(n->extents[index], ceil_div(ceil_div(n->extents[index], narrow), 2));
            path_price(n, path);
            if (path->peak > max_elements) {
                slice_extents[index] = narrow;
                break;
            }
        }
    path_price(n, path);
}
