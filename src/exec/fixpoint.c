#include "exec/fixpoint.h"

#include <inttypes.h>

void fixpoint_compare(struct hbl_rounds *rounds, const array *of, const void *old, const void *now, int threads)
{
    (of->type == DTYPE_F32 ? hbl_compare_float : hbl_compare_double)(rounds, old, now, array_elements(of), threads);
}

static const char *advice(const struct hbl_rounds *rounds, const repetition *r)
{
    if (rounds->stale <= HBL_PATIENCE || 2 * rounds->stale < r->passes)
        return "'rounds N' after it sets the limit";
    return r->fixpoint->of_derivative ? "the fixed point must attract, and not depend on the start"
                                      : "the changes have stopped falling, so more rounds are unlikely to help";
}

enum hbl_verdict fixpoint_judge(struct hbl_rounds *rounds, const repetition *r, int64_t pass, double allowed,
                                hbltile_diag *diag)
{
    const convergence *goal = r->fixpoint;
    const enum hbl_verdict verdict = hbl_judge_round(rounds, allowed, goal->relative);
    if (verdict == HBL_SETTLED || (verdict == HBL_MOVING && pass + 1 < r->passes))
        return verdict;
    const char *whose = goal->of_derivative ? "derivative of the " : "";
    if (verdict == HBL_LOST)
        diag_set(diag, HBLTILE_INVALID, r->at,
                 "the %sfixpoint of '%s' does not converge: an element is NaN or becomes infinite in round %" PRId64,
                 whose, goal->name, pass + 1);
    else
        diag_set(diag, HBLTILE_INVALID, r->at,
                 "the %sfixpoint of '%s' does not converge in %" PRId64
                 " round%s: an element still changes by %.3g, and the %stolerance is %.3g; %s",
                 whose, goal->name, r->passes, r->passes == 1 ? "" : "s", rounds->last,
                 goal->relative ? "relative " : "", allowed, advice(rounds, r));
    return HBL_LOST;
}
