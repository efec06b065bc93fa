#include "opt/algebra/layout.h"

#include "base/integer.h"
#include "opt/algebra/graph.h"

enum { LONG_ENOUGH = 16 }; /* elements along a vector */

static int last_index(const factor *f)
{
    return f->tensor->rank ? f->index[f->tensor->rank - 1] : -1;
}

static double stored_size(const tensor *t)
{
    return t->kind == TENSOR_FORMULA ? 0 : t->size;
}

/* Among the operands' contiguous axes, a long one that many of the term's arrays have last. -1 if none is open. */
static int contiguous_index(const term *t, const term *operands, index_set open)
{
    int best = -1;
    int64_t best_score = 0;
    double best_size = 0;
    for (const factor *operand = operands->factors; operand < operands->factors + operands->factor_count; operand++) {
        const int index = last_index(operand);
        if (index < 0 || !(open & BIT(index)))
            continue;
        int votes = t->rank && t->axis[t->rank - 1] == index;
        for (int f = 0; f < t->factor_count; f++)
            votes += last_index(&t->factors[f]) == index;
        const int64_t score = min64(t->indices[index].extent, LONG_ENOUGH) * (1 + votes);
        if (score > best_score || (score == best_score && operand->tensor->size > best_size)) {
            best = index;
            best_score = score;
            best_size = operand->tensor->size;
        }
    }
    return best;
}

static int largest_with(const term *t, index_set indices)
{
    int best = -1;
    for (int f = 0; f < t->factor_count; f++)
        if (factor_indices(&t->factors[f]) & indices &&
            (best < 0 || stored_size(t->factors[f].tensor) > stored_size(t->factors[best].tensor)))
            best = f;
    return best;
}

static int append(const uint8_t *indices, int count, index_set *left, uint8_t *axis, int rank)
{
    for (int k = 0; k < count; k++)
        if (*left & BIT(indices[k])) {
            axis[rank++] = indices[k];
            *left &= ~BIT(indices[k]);
        }
    return rank;
}

/* That of the call: the batch, the columns, the rows. */
static int layout_of_inverse(const factor *f, uint8_t *axis)
{
    const axis_set *sides = f->tensor->inverse.sides;
    const uint64_t groups[] = {first_bits(f->tensor->rank) & ~(sides[0] | sides[1]), sides[1], sides[0]};
    int rank = 0;
    for (int k = 0; k < 3; k++)
        FOR_EACH_BIT (place, groups[k])
            axis[rank++] = f->index[place];
    return rank;
}

int layout_of_product(const term *t, const term *operands, index_set open, uint8_t *axis)
{
    if (operands->factor_count == 1 && operands->factors[0].tensor->kind == TENSOR_INVERSE)
        return layout_of_inverse(&operands->factors[0], axis);
    if (open == term_axis_indices(t))
        return append(t->axis, t->rank, &open, axis, 0);
    const int last = contiguous_index(t, operands, open);
    index_set left = last < 0 ? open : open & ~BIT(last);
    int rank = 0;
    while (left) {
        const factor *largest = &t->factors[largest_with(t, left)];
        rank = append(largest->index, largest->tensor->rank, &left, axis, rank);
    }
    if (last >= 0)
        axis[rank++] = (uint8_t)last;
    return rank;
}
