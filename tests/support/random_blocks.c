#include "support/random_blocks.h"

#include "base/random.h"
#include "base/text.h"
#include "loopnest/draft.h"
#include "loopnest/timeline.h"
#include "support/evaluate.h"

#include <string.h>

#define DECLARATIONS                                                                                                   \
    "size i, j = 4; size k = 3; size h = 2; array u[4]; array v[4]; array w[4]; array p[4] pad 0.5; array M[3,4]; "    \
    "array P[3,4] pad -1; array z[4]; array G[4,4]; array s; detach u, v, w, p, M, P, G, s\n"

typedef struct {
    arena *arena;
    uint64_t state;
    int index_count, counter_count;
    bool uses_z;
    const char *observation;
    int observations_left;
} maker;

/* In these, @ is any of three vectors, and $ the index of any enclosing `for`. z is no input. */
static const char *const forms[] = {
    "@[i] = @[i]", "@[i] = @[i]", "@[i] = sin(@[i] + @[3-i])", "@[i] -= 0.5 * s * cos(@[i])", "@[h] = @[h+1] / 2",
    "@[i] max= tanh(p[i+h] - @[i])", "s = sin(sum(i: @[i] * @[i]))", "p[i] = 0.5 * p[i-1] + 0.25 * @[i]",
    "w[i] = u[i]; u[i] = v[i]; v[i] = w[i]", "K[i,j] = G[i,j] + 9 * (value(i) == value(j)); @[j] = solve(K[i,j], @[i])",
    "z[1] = s; @[i] += z[i] / 4",
    /* These need an index. */
    "z[$] = @[$+1]; @[i] -= z[i] / 4", "M[$,i] = tanh(M[2-$,i] + @[i])", "@[i] = M[$,i]",
    "@[i] += M[$,i] * value(2*$ - i) / 16", "M[k,$+1] += 0.25 * M[k,$] * sin(@[$])",
    "P[$-1,i+1] = cos(P[$-1,i] + P[$,i+2] + P[$+$-2,i-1])", "P[$+h,2*h] -= 0.25 * @[h+$]",
    "s = 0.5 * sin(P[k+$-3,$]) + p[$-$]", "@[i] += G[$+1,i] * G[i,$] * @[i] / 4"};
enum { FORMS_WITHOUT_INDEX = 11 };

static const char *random_statement(maker *m)
{
    int64_t count = m->index_count ? (int64_t)(sizeof forms / sizeof *forms) : FORMS_WITHOUT_INDEX;
    const char *form = forms[random_between(&m->state, 0, count - 1)];
    text t = {.arena = m->arena};
    m->uses_z |= *form == 'z';
    for (; *form; form++)
        if (*form == '$')
            text_add(&t, "t%d", (int)random_between(&m->state, 0, m->index_count > 0 ? m->index_count - 1 : 0));
        else
            text_add(&t, "%c", *form == '@' ? "uvw"[random_between(&m->state, 0, 2)] : *form);
    text_add(&t, "\n");
    return text_string(&t);
}

static twins random_body(maker *m, int depth);

static twins random_block(maker *m, int depth)
{
    int kind = (int)random_between(&m->state, 0, 3), passes = (int)random_between(&m->state, kind < 2, 3);
    int index = m->index_count, counter = m->counter_count++;
    m->index_count += kind < 2;
    twins body = random_body(m, depth + 1);
    m->index_count = index;
    const char *head = kind < 2    ? arena_format(m->arena, "size t%d = %d; for t%d {", index, passes, index)
                       : kind == 2 ? arena_format(m->arena, "repeat %d {", passes)
                                   : arena_format(m->arena, "n%d = 0; repeat 3 until n%d >= %d { n%d += 1", counter,
                                                  counter, passes, counter);
    text unrolled = {.arena = m->arena};
    for (int pass = 0; pass < passes; pass++)
        text_add(&unrolled, "const t%d = %d\n%s", kind < 2 ? index : PROGRAM_MAX_DEPTH, pass, body.unrolled);
    return (twins){arena_format(m->arena, "%s\n%s}\n", head, body.looped), text_string(&unrolled)};
}

static twins random_body(maker *m, int depth)
{
    text looped = {.arena = m->arena}, unrolled = {.arena = m->arena};
    for (int64_t left = random_between(&m->state, 1, 4); left > 0; left--) {
        bool nests = depth < 3 && random_between(&m->state, 0, 1 + 2 * depth) == 0;
        const char *plain = nests ? NULL : random_statement(m);
        twins next = nests ? random_block(m, depth) : (twins){plain, plain};
        text_add(&looped, "%s", next.looped);
        text_add(&unrolled, "%s", next.unrolled);
        if (m->observations_left && random_between(&m->state, 1, left + depth - 1) == 1) {
            m->observations_left--;
            text_add(&looped, "%s\n", m->observation);
            text_add(&unrolled, "%s\n", m->observation);
        }
    }
    return (twins){text_string(&looped), text_string(&unrolled)};
}

static void replace(const value **place, const value *const *originals)
{
    while (*place && originals[(*place)->id])
        *place = originals[(*place)->id];
}

static bool copies_vector(const nest *n)
{
    const array *to = n->references[0].value->array;
    if (n->body->kind != EXPR_READ || n->accumulates || to->rank != 1 || to->padded)
        return false;
    const reference *from = &n->references[1];
    return from->value->array->rank == 1 && reference_covers_array(&n->references[0], n) &&
           reference_covers_array(from, n);
}

static void bypass_copies(arena *a, program *p)
{
    const value **originals = ARENA_NEW(a, const value *, p->value_count);
    const timeline t = timeline_of(a, p);
    for (const event *e = t.events; e < t.events + t.count; e++) {
        nest *n = event_nest(e);
        for (int r = 1; n && r < n->reference_count; r++)
            replace(&n->references[r].value, originals);
        if (n)
            replace(&n->base, originals);
        if (n && copies_vector(n))
            originals[n->references[0].value->id] = n->references[1].value;
        for (int k = 0; e->statement.kind == STATEMENT_CALL && k < e->statement.call->argument_count; k++)
            replace(&e->statement.call->arguments[k].value, originals);
        for (int c = 0; e->kind == EVENT_LEAVE && c < e->statement.repetition->carried_count; c++) {
            replace(&e->statement.repetition->carried[c].initial, originals);
            replace(&e->statement.repetition->carried[c].next, originals);
        }
    }
    p->body = program_live_body(a, p);
}

random_blocks support_random_blocks(arena *a, uint64_t seed)
{
    maker m = {.arena = a, .state = seed};
    twins body = random_body(&m, 0);
    text outputs = {.arena = a};
    text_add(&outputs, "output %s", m.uses_z && seed % 2 ? "z" : "v");
    for (const char *name = "uwpMPs"; *name; name++)
        if (random_between(&m.state, 0, 2))
            text_add(&outputs, ", %c", *name);
    dtype type = seed % 5 == 4 ? DTYPE_F32 : DTYPE_F64;
    random_blocks made = {.source = arena_format(a, DECLARATIONS "%s%s", body.looped, text_string(&outputs))};
    made.looped = support_parse(a, made.source, type);
    made.unrolled =
        support_parse(a, arena_format(a, DECLARATIONS "z[i] = 0\n%s%s", body.unrolled, text_string(&outputs)), type);
    made.bypassed = support_parse(a, made.source, type);
    bypass_copies(a, made.bypassed);
    return made;
}

twins support_random_function(arena *a, uint64_t seed)
{
    return support_random_observed(a, seed, NULL);
}

twins support_random_observed(arena *a, uint64_t seed, const char *observation)
{
    maker m = {.arena = a, .state = seed, .observation = observation};
    m.observations_left = observation ? 1 + (int)(seed % 2) : 0;
    const twins first = random_block(&m, 0);
    m.observations_left = 0;
    const twins rest = random_body(&m, 0);
    const char *start =
        DECLARATIONS "z[i] = 0; u[i] += x[i]; v[i] = v[i] * x[3-i]; p[i] -= x[i]^2; M[k,i] += x[i] / 2\n"
                     "P[k,i] += u[i] / 2; G[i,j] += x[i] * x[j] / 4\n";
    const char *end =
        seed % 3 ? "y[i] = u[i] * v[i] + s * w[i] + p[i] + z[i] + sin(M[k,i] + P[k,i])\n" : "y[i] = v[i]\n";
    return (twins){arena_format(a, "%s%s%s%s", start, first.looped, rest.looped, end),
                   arena_format(a, "%s%s%s%s", start, first.unrolled, rest.unrolled, end)};
}
