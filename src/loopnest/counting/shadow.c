/* From a*x >= f and b*x <= g follows b*f <= a*g. If a or b is 1 in every such pair, the converse holds over the
 * integers too (Pugh's exact shadow). Leaving a consequence out only enlarges the shadow. */
#include "loopnest/counting/shadow.h"

#include "base/integer.h"

enum { MAX_CONSTRAINTS = 96 };

/* Divides by the coefficients' common factor, which the integers allow rounding down. */
static void normalise(affine *f)
{
    int64_t common = 0;
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        common = gcd64(common, f->coefficient[l]);
    if (common <= 1)
        return;
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        f->coefficient[l] /= common;
    f->constant = floor_div(f->constant, common);
}

/* False if it had to be left out. */
static bool add(arena *a, region *r, affine f)
{
    normalise(&f);
    if (region_range(r, &f).low >= 0)
        return true;
    for (int c = 0; c < r->constraint_count; c++) {
        affine parallel = f;
        parallel.constant = r->constraints[c].constant;
        if (affine_equal(&parallel, &r->constraints[c])) {
            r->constraints[c].constant = min64(f.constant, parallel.constant);
            return true;
        }
    }
    if (r->constraint_count >= MAX_CONSTRAINTS)
        return false;
    *ARENA_PUSH(a, r->constraints, r->constraint_count) = f;
    return true;
}

/* At least the magnitude of each of the form's terms and values. */
static int64_t reach(const region *r, const affine *f)
{
    int64_t sum = abs64(f->constant);
    for (int l = 0; l < r->loop_count; l++) {
        int64_t farthest = max64(max64(abs64(r->box[l].low), abs64(r->box[l].high)), 1);
        sum = saturating_add(sum, saturating_mul(abs64(f->coefficient[l]), farthest));
    }
    return sum;
}

/* False unless what it adds is exact. */
static bool add_consequence(arena *a, region *r, const affine *lower, const affine *upper, int x)
{
    int64_t up = lower->coefficient[x], down = -upper->coefficient[x];
    if (saturating_add(saturating_mul(down, reach(r, lower)), saturating_mul(up, reach(r, upper))) >
        16 * NEST_MAX_MAGNITUDE)
        return false;
    affine sum = {0};
    affine_add_multiple(&sum, down, lower);
    affine_add_multiple(&sum, up, upper);
    return add(a, r, sum) && (up == 1 || down == 1);
}

static bool eliminate(arena *a, region *r, int x)
{
    affine *old = ARENA_NEW(a, affine, r->constraint_count + 2);
    int count = r->constraint_count;
    for (int c = 0; c < count; c++)
        old[c] = r->constraints[c];
    old[count].coefficient[x] = 1;
    old[count++].constant = -r->box[x].low;
    old[count].coefficient[x] = -1;
    old[count++].constant = r->box[x].high;
    r->constraints = NULL;
    r->constraint_count = 0;
    bool exact = true;
    for (int c = 0; c < count; c++)
        if (!old[c].coefficient[x])
            exact &= add(a, r, old[c]);
    for (int c = 0; c < count; c++)
        for (int d = 0; d < count && old[c].coefficient[x] > 0; d++)
            if (old[d].coefficient[x] < 0)
                exact &= add_consequence(a, r, &old[c], &old[d], x);
    return exact;
}

/* The one that makes the fewest consequences, or -1 if no constraint has any of these loops. */
static int next_to_eliminate(const region *r, loop_set loops)
{
    int best = -1, fewest = 0;
    FOR_EACH_LOOP (l, loops) {
        int lower = 1, upper = 1;
        for (int c = 0; c < r->constraint_count; c++) {
            lower += r->constraints[c].coefficient[l] > 0;
            upper += r->constraints[c].coefficient[l] < 0;
        }
        if (lower * upper > 1 && (best < 0 || lower * upper < fewest)) {
            best = l;
            fewest = lower * upper;
        }
    }
    return best;
}

region shadow_of(arena *a, const region *r, loop_set kept, bool *exact)
{
    region shadow = *r;
    shadow.constraints = NULL;
    shadow.constraint_count = 0;
    bool proved = true;
    for (int l = 0; l < r->loop_count; l++)
        if (r->box[l].low > r->box[l].high)
            add(a, &shadow, (affine){.constant = -1});
    for (int c = 0; c < r->constraint_count; c++)
        proved &= add(a, &shadow, r->constraints[c]);
    for (int x = next_to_eliminate(&shadow, ~kept); x >= 0; x = next_to_eliminate(&shadow, ~kept))
        proved &= eliminate(a, &shadow, x);
    if (exact)
        *exact = proved;
    return shadow;
}

bool shadow_is_empty(arena *a, const region *r)
{
    bool exact;
    if (shadow_of(a, r, 0, &exact).constraint_count)
        return true;
    return !exact && region_count(r, (loop_set)((UINT64_C(1) << r->loop_count) - 1)).high == 0;
}

region shadow_with(arena *a, const region *r, const affine *at_least_zero)
{
    region more = *r;
    more.constraints = ARENA_NEW(a, affine, r->constraint_count + 1);
    for (int c = 0; c < r->constraint_count; c++)
        more.constraints[c] = r->constraints[c];
    more.constraints[more.constraint_count++] = *at_least_zero;
    return more;
}

/* Replaces each part by its two sides, less the empty ones. False if there are too many. */
static bool cut_once(arena *a, const affine *form, region *parts, int *count)
{
    const region *whole = ARENA_COPY(a, parts, *count);
    const int before = *count;
    *count = 0;
    for (int k = 0; k < 2 * before; k++) {
        affine beyond = {.constant = -1};
        affine_add_multiple(&beyond, k % 2 ? 1 : -1, form);
        const region *r = &whole[k / 2];
        const region side = region_range(r, &beyond).low >= 0 ? *r : shadow_with(a, r, &beyond);
        const bool is_last_chance = !*count && k == 2 * before - 1;
        if (!is_last_chance && shadow_is_empty(a, &side))
            continue;
        if (*count == SHADOW_MAX_PARTS)
            return false;
        parts[(*count)++] = side;
    }
    return true;
}

int shadow_cut(arena *a, const region *r, const affine *forms, int form_count, region parts[SHADOW_MAX_PARTS])
{
    parts[0] = *r;
    int count = 1;
    for (int k = 0; k < form_count; k++)
        if (!cut_once(a, &forms[k], parts, &count))
            return 0;
    return count;
}
