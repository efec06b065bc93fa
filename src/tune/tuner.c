/* Rounds of a few challengers against the holder, timed in turns because the machine's speed drifts. Half of the
 * challengers are the model's next best plans; the others are random changes to the holder that the model does not
 * rule out. */
#include "tune/tuner.h"

#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_search.h"
#include "tune/record.h"
#include "tune/trial.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { RANKED = 24, MAX_CHALLENGERS = 8, ATTEMPTS = 200 };
#define PLAUSIBLE 1.15 /* times the holder's modelled time */
#define MARGIN 0.99    /* a challenger must beat this share of the holder's time */

typedef struct {
    kernel_plan untuned;
    const char *subject;
    double weight; /* modelled seconds, over all its uses */
    tuner_result result;
} entrant;

typedef struct {
    arena *arena;
    kernel_plan holder;
    int ranked_count, ranked_taken;
    kernel_plan ranked[RANKED];
    int tried_count;
    kernel_plan *tried;
    uint64_t seed;
} contest;

static bool enter(contest *c, const kernel_plan *k)
{
    for (int i = 0; i < c->tried_count; i++)
        if (kernel_plans_equal(&c->tried[i], k))
            return false;
    *ARENA_PUSH(c->arena, c->tried, c->tried_count) = *k;
    return true;
}

static bool next_challenger(contest *c, kernel_plan *k)
{
    while (c->tried_count % 2 && c->ranked_taken < c->ranked_count)
        if (*k = c->ranked[c->ranked_taken++], enter(c, k))
            return true;
    double limit = PLAUSIBLE * kernel_modelled_seconds(&c->holder);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        *k = c->holder;
        bool exists = kernel_plan_vary(k, &c->seed) && (attempt % 2 == 0 || kernel_plan_vary(k, &c->seed));
        if (exists && kernel_modelled_seconds(k) < limit && enter(c, k))
            return true;
    }
    return false;
}

/* Among many, some plan wins by luck; so a winner is timed again beside the holder alone. */
static bool hold_round(contest *c, const trial *t, int count, kernel_plan *plans, hbltile_diag *diag)
{
    double seconds[MAX_CHALLENGERS + 1];
    plans[0] = c->holder;
    for (int pass = 0; pass < 2; pass++, count = 2) {
        if (!trial_time(t, count, plans, seconds, diag))
            return false;
        int best = 1;
        for (int i = 2; i < count; i++)
            best = seconds[i] < seconds[best] ? i : best;
        if (seconds[best] >= MARGIN * seconds[0])
            return true;
        plans[1] = plans[best];
    }
    c->holder = plans[1];
    return true;
}

static bool hold_contest(contest *c, const trial *t, entrant *e, double deadline, hbltile_diag *diag)
{
    const kernel_plan *first = &e->untuned;
    int most = (int)min64(max64(first->machine->cores, 2), MAX_CHALLENGERS);
    kernel_plan plans[MAX_CHALLENGERS + 1];
    c->ranked_count = kernel_search(c->arena, first->shape, first->machine, first->threads, RANKED, c->ranked);
    c->holder = *first;
    record_recall(&c->holder);
    enter(c, first);
    enter(c, &c->holder);
    do {
        int count = 1;
        while (count <= most && next_challenger(c, &plans[count]))
            count++;
        if (count == 1)
            break;
        if (!hold_round(c, t, count, plans, diag))
            return false;
    } while (omp_get_wtime() < deadline);

    /* The figures come from a timing that chose nothing. */
    double seconds[2];
    int finalists = kernel_plans_equal(first, &c->holder) ? 1 : 2;
    if (!trial_time(t, finalists, (kernel_plan[]){*first, c->holder}, seconds, diag))
        return false;
    bool better = finalists == 2 && seconds[1] < seconds[0];
    e->result.candidates = c->tried_count;
    e->result.untuned_seconds = seconds[0];
    e->result.tuned_seconds = seconds[better];
    return record_save(c->arena, better ? &c->holder : first, diag);
}

static bool tune_kernel(entrant *e, double deadline, hbltile_diag *diag)
{
    arena scratch = {0};
    contest *c = ARENA_NEW(&scratch, contest, 1);
    c->arena = &scratch;
    trial t;
    bool done =
        trial_open(&t, e->untuned.shape->nest, e->untuned.threads, diag) && hold_contest(c, &t, e, deadline, diag);
    trial_close(&t);
    arena_free(&scratch);
    return done;
}

static entrant *list_entrants(arena *a, const program_plan *plan, int *count)
{
    entrant *entrants = NULL;
    *count = 0;
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind != STEP_TUNED || step->repeats == 0)
            continue;
        const char *subject = record_subject(a, step->kernel);
        int at = 0;
        while (at < *count && strcmp(entrants[at].subject, subject) != 0)
            at++;
        if (at == *count)
            *ARENA_PUSH(a, entrants, *count) = (entrant){*step->kernel, subject, 0, {.nest = step->nest}};
        entrants[at].weight += kernel_modelled_seconds(step->kernel) * (double)step->repeats;
        entrants[at].result.uses = saturating_add(entrants[at].result.uses, step->repeats);
    }
    return entrants;
}

static int heaviest_first(const void *left, const void *right)
{
    double a = ((const entrant *)left)->weight, b = ((const entrant *)right)->weight;
    return (a < b) - (a > b);
}

bool tuner_run(arena *a, const program_plan *plan, double seconds, int *count, tuner_result **results,
               hbltile_diag *diag)
{
    double end = omp_get_wtime() + seconds, weight_left = 0;
    entrant *entrants = list_entrants(a, plan, count);
    *results = ARENA_NEW(a, tuner_result, *count);
    if (!entrants)
        return true;
    qsort(entrants, (size_t)*count, sizeof *entrants, heaviest_first);
    for (int i = 0; i < *count; i++)
        weight_left += entrants[i].weight;
    for (int i = 0; i < *count; i++) {
        double now = omp_get_wtime();
        if ((i == 0 || now < end) &&
            !tune_kernel(&entrants[i], now + (end - now) * entrants[i].weight / weight_left, diag))
            return false;
        weight_left -= entrants[i].weight;
        (*results)[i] = entrants[i].result;
    }
    return true;
}
