/* Griewank and Walther's binomial checkpointing: which pass to run next, and between which slots. It knows no array.
 * The library compiles this text, and `emit` copies it into its files. */
#include <stdint.h>

/* Slots 0 to `top` are a stack of states, of which slot 0 has the first. Slot `snapshots` only ever has the state that
 * is wanted, and the one after it is scratch. */
struct hbl_revolve {
    int64_t snapshots, top;
    int64_t *before;        /* for each slot of the stack, the pass that its state comes before */
    int64_t passes, wanted; /* for the caller: how many were made, and the one that is being reversed */
    int64_t pass, from, to; /* the answer */
};

/* How far to run from a snapshot, to reverse the `steps` > 1 after it with so many snapshots, itself among them. With r
 * repeats, s snapshots reach C(s + r, s) steps. The first part is left r - 1 repeats, and the second s - 1 snapshots.
 */
static inline int64_t hbl_revolve_stride(int64_t steps, int64_t snapshots)
{
    if (snapshots == 1)
        return steps - 1;
    int64_t shorter = 0, reach = 1; /* with r - 2 and r - 1 repeats */
    for (int64_t r = 1; reach / r <= steps / snapshots; r++) {
        const int64_t longer = reach + reach / r * snapshots + reach % r * snapshots / r;
        if (longer >= steps)
            break;
        shorter = reach;
        reach = longer;
    }
    return reach < steps - (reach - shorter) ? reach : steps - (reach - shorter);
}

/* `before` has room for snapshots + 1. */
static inline struct hbl_revolve hbl_revolve_start(int64_t snapshots, int64_t *before)
{
    before[0] = 0;
    const struct hbl_revolve start = {snapshots, 0, before, 0, 0, -1, 0, 0}; /* in full, for C++ */
    return start;
}

/* Names the next pass to run on the way to the state before pass `wanted`, which may only fall from call to call.
 * Returns 0 once that state is in slot `from`, which is then the top. A run of passes goes to and fro between the new
 * top and the scratch slot, so that it ends in the top. An array that is updated in place stays in the top instead, and
 * is copied there when `from` is below it. */
static inline int hbl_revolve_next(struct hbl_revolve *r, int64_t wanted)
{
    r->from = r->to;
    if (++r->pass >= r->before[r->top] || r->pass > wanted) {
        while (r->before[r->top] > wanted)
            r->top--;
        r->from = r->top;
        r->pass = r->before[r->top];
        if (r->pass == wanted)
            return 0;
        r->before[r->top + 1] = r->pass + hbl_revolve_stride(wanted + 1 - r->pass, r->snapshots - r->top);
        r->top++;
    }
    r->to = (r->before[r->top] - r->pass) % 2 ? r->top : r->snapshots + 1;
    return 1;
}

/* Whether the pass that was last named ends its run. */
static inline int hbl_revolve_ends_run(const struct hbl_revolve *r)
{
    return r->pass + 1 >= r->before[r->top];
}

/* Whether a slot has the state before this pass. */
static inline int hbl_revolve_holds(const struct hbl_revolve *r, int64_t pass)
{
    int64_t slot = r->top;
    while (slot > 0 && r->before[slot] > pass)
        slot--;
    return r->before[slot] == pass;
}
