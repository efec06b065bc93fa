#include "exec/runtime_revolve.h"
#include "exec/snapshots.h"

#include <criterion/criterion.h>

enum { MAX_STEPS = 150, MAX_SNAPSHOTS = 12 };

/* Runs the schedule on slots that hold the number of the pass that they come before. Gives the passes run. */
static int64_t reverse(int64_t steps, int64_t snapshots)
{
    int64_t before[MAX_SNAPSHOTS + 1], slots[MAX_SNAPSHOTS + 2] = {0}, runs = 0;
    struct hbl_revolve r = hbl_revolve_start(snapshots, before);
    bool is_right = true;
    for (int64_t wanted = steps - 1; wanted >= 0; wanted--) {
        for (; hbl_revolve_next(&r, wanted); runs++) {
            is_right &= r.to != r.from && r.to > 0 && r.to <= snapshots + 1 && slots[r.from] == r.pass;
            slots[r.to] = r.pass + 1;
        }
        is_right &= r.from == r.top && slots[r.top] == wanted;
    }
    cr_assert(is_right, "%d steps, %d snapshots", (int)steps, (int)snapshots);
    return runs;
}

Test(revolve, no_choice_of_snapshots_runs_fewer_passes)
{
    static int64_t fewest[MAX_SNAPSHOTS + 1][MAX_STEPS + 1];
    for (int64_t s = 1; s <= MAX_SNAPSHOTS; s++)
        for (int64_t n = 1; n <= MAX_STEPS; n++) {
            fewest[s][n] = n * (n - 1) / 2;
            for (int64_t first = 1; s > 1 && first < n; first++) {
                const int64_t runs = first + fewest[s][first] + fewest[s - 1][n - first];
                fewest[s][n] = runs < fewest[s][n] ? runs : fewest[s][n];
            }
            cr_assert_eq(reverse(n, s), fewest[s][n], "%d steps, %d snapshots", (int)n, (int)s);
            const plan_store store = {.block = &(repetition){.passes = n}, .snapshots = s};
            cr_assert_float_eq(snapshots_replayed_share(&store) * (double)n, (double)(fewest[s][n] - n + 1), 1e-6);
        }
}

Test(revolve, strides_do_not_overflow)
{
    for (int64_t snapshots = 3; snapshots < INT32_MAX; snapshots = 3 * snapshots + 1) {
        const int64_t steps = INT64_C(1) << 53, stride = hbl_revolve_stride(steps, snapshots);
        cr_expect(stride > 0 && stride < steps);
    }
}
