/* The order of tensor networks: valid, as cheap as the best that is known, and within its memory. */
#include "base/random.h"
#include "opt/order/network.h"

#include <criterion/criterion.h>
#include <math.h>

static arena memory;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(networks, .timeout = 120, .fini = release);

typedef struct {
    index_list *operands;
    bool *in_result;
    int64_t *extents;
    network network;
} draft;

static draft new_draft(int operand_count, int index_count)
{
    draft d = {.operands = ARENA_NEW(&memory, index_list, operand_count),
               .in_result = ARENA_NEW(&memory, bool, index_count),
               .extents = ARENA_NEW(&memory, int64_t, index_count)};
    d.network = (network){operand_count, index_count, d.operands, d.in_result, d.extents};
    return d;
}

/* With indices in any number of operands, lone ones too, and with scalars and separate parts. */
static network random_network(uint64_t *seed, int operand_count)
{
    const int index_count = (int)random_between(seed, 1, operand_count + 3);
    const draft d = new_draft(operand_count, index_count);
    for (int index = 0; index < index_count; index++) {
        d.extents[index] = random_between(seed, 2, 9);
        d.in_result[index] = random_between(seed, 0, index_count) < 2;
        for (int64_t holders = random_between(seed, 1, 3); holders > 0; holders--)
            index_list_insert(&memory, &d.operands[random_between(seed, 0, operand_count - 1)], index);
    }
    return d.network;
}

static bool has(const index_list *list, int index)
{
    for (int k = 0; k < list->count; k++)
        if (list->items[k] == index)
            return true;
    return false;
}

/* Each tensor is read once, after it is made, and a step keeps just the indices that something else still needs. */
static void expect_valid(const network *n, const network_path *path)
{
    const int count = n->operand_count + path->step_count;
    const index_list **alive = ARENA_NEW(&memory, const index_list *, count);
    for (int k = 0; k < n->operand_count; k++)
        alive[k] = &n->operands[k];

    for (int k = 0; k < path->step_count; k++) {
        const network_step *step = &path->steps[k];
        bool *read = ARENA_NEW(&memory, bool, n->index_count);
        for (int t = 0; t < step->count; t++) {
            cr_assert_not_null(alive[step->tensors[t]]);
            for (int index = 0; index < n->index_count; index++)
                read[index] |= has(alive[step->tensors[t]], index);
            alive[step->tensors[t]] = NULL;
        }
        for (int index = 0; index < n->index_count; index++) {
            bool needed = n->in_result[index];
            for (int other = 0; other < count; other++)
                needed |= alive[other] && has(alive[other], index);
            if (has(&step->open, index) != (read[index] && needed))
                cr_assert_fail("index %d of step %d", index, k);
        }
        alive[n->operand_count + k] = &step->open;
    }
    for (int k = 0; k < count - 1; k++)
        cr_assert_null(alive[k]);
}

Test(networks, every_path_is_valid_and_slices_meet_the_limit)
{
    for (uint64_t number = 0; number < 60; number++) {
        uint64_t seed = number;
        const network n = random_network(&seed, (int)random_between(&seed, 1, 30));
        const network_path whole = network_order(&memory, &n, HUGE_VAL);
        expect_valid(&n, &whole);

        const double limit = fmax(whole.peak / 5, whole.step_count);
        const network_path sliced = network_order(&memory, &n, limit);
        expect_valid(&n, &sliced);
        cr_expect_leq(sliced.peak, limit, "seed %d", (int)number);
    }
}

/* The textbook recurrence for a chain of matrices. */
static double best_of_chain(int count, const int64_t *extents)
{
    double *best = ARENA_NEW(&memory, double, (count + 1) * (count + 1));
    for (int first = count - 2; first >= 0; first--)
        for (int end = first + 2; end <= count; end++) {
            double *own = &best[first * (count + 1) + end];
            *own = HUGE_VAL;
            for (int cut = first + 1; cut < end; cut++)
                *own = fmin(*own, best[first * (count + 1) + cut] + best[cut * (count + 1) + end] +
                                      2 * (double)(extents[first] * extents[cut] * extents[end]));
        }
    return best[count];
}

Test(networks, a_long_chain_in_any_order_is_near_its_best)
{
    enum { COUNT = 101, STRIDE = 37 };
    for (uint64_t seed = 0; seed < 4; seed++) {
        const draft d = new_draft(COUNT, COUNT + 1);
        uint64_t state = seed;
        for (int index = 0; index <= COUNT; index++)
            d.extents[index] = random_between(&state, 2, 200);
        for (int k = 0; k < COUNT; k++) {
            index_list_append(&memory, &d.operands[k * STRIDE % COUNT], k);
            index_list_append(&memory, &d.operands[k * STRIDE % COUNT], k + 1);
        }
        d.in_result[0] = d.in_result[COUNT] = true;
        cr_expect_leq(network_order(&memory, &d.network, HUGE_VAL).flops, 1.5 * best_of_chain(COUNT, d.extents));
    }
}

static network lattice(int side, int64_t bond)
{
    const draft d = new_draft(side * side, 2 * side * (side - 1));
    int index = 0;
    for (int site = 0; site < side * side; site++) {
        const int neighbours[] = {(site + 1) % side ? site + 1 : side * side, site + side};
        for (int k = 0; k < 2; k++)
            if (neighbours[k] < side * side) {
                index_list_append(&memory, &d.operands[site], index);
                index_list_append(&memory, &d.operands[neighbours[k]], index);
                d.extents[index++] = bond;
            }
    }
    return d.network;
}

/* A sweep along the rows has a boundary of side + 1 bonds, and at each site two more take part. */
Test(networks, a_lattice_is_cheaper_than_a_sweep_and_slices_add_little)
{
    enum { SIDE = 12, BOND = 2 };
    const network n = lattice(SIDE, BOND);
    const network_path whole = network_order(&memory, &n, HUGE_VAL);
    cr_expect_lt(whole.flops, 2 * SIDE * SIDE * pow(BOND, SIDE + 3));

    const network_path sliced = network_order(&memory, &n, whole.peak / 4);
    cr_expect_leq(sliced.peak, whole.peak / 4);
    cr_expect_lt(sliced.flops, 8 * whole.flops);
}

/* In (A[i,j] * B[j,k]) * C[k,l], ranges of i shrink the intermediate and repeat nothing. */
Test(networks, a_given_path_is_kept_and_sliced_where_that_is_free)
{
    const draft d = new_draft(3, 4);
    const int64_t extents[] = {1000, 10, 100, 10};
    for (int k = 0; k < 3; k++) {
        index_list_append(&memory, &d.operands[k], k);
        index_list_append(&memory, &d.operands[k], k + 1);
    }
    for (int index = 0; index < 4; index++)
        d.extents[index] = extents[index];
    d.in_result[0] = d.in_result[3] = true;

    network_step steps[] = {{.count = 2, .tensors = (int[]){0, 1}}, {.count = 2, .tensors = (int[]){3, 2}}};
    const network_path path = network_follow(&memory, &d.network, 2, steps, 15000);
    expect_valid(&d.network, &path);
    cr_expect_eq(path.slice_extents[0], 125);
    cr_expect_eq(path.flops, 4e6);
    cr_expect_eq(path.peak, 125 * 110);
}
