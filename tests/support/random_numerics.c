/* A step is a line of text with places for arrays. A kind is a letter: s for a scalar, v and w for vectors over i and
 * over k, m for a matrix over i and k, p for one over i and j, and q for one over k and l. `$v` is any such vector, and
 * `@v` a new one. A digit repeats the array of that place, counted from 1. */
#include "support/random_numerics.h"

#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"

#include <math.h>
#include <string.h>

enum { MAX_PLACES = 10 };

static const char KINDS[] = "svwmpq";

static const char *const STEPS[] = {
    "@p[i,j] = ($m[i,k] - $2[j,k])^2",
    "@p[i,j] = ($m[i,k] - $m[j,k])^2",
    "@p[i,j] = $v[i] - $2[j]",
    "@p[i,j] = $m[i,k] * $m[j,k]",
    "@p[i,j] = 1 / sqrt(abs($p[i,j]) + 1e-6)",
    "@v[i] = $m[i,k] * $w[k]",
    "@v[i] = $m[i,k] * $w[k] - $v[i]",
    "@v[i] = $p[i,j] * $v[j]",
    "@v[i] = $p[i,j] * ($v[i] - $3[j])",
    "@v[i] = $v[i] - $v[i]",
    "@v[i] = ($v[i] + $v[i]) - $3[i]",
    "@v[i] = $v[i] + 0 * $v[i]",
    "@v[i] = $p[i,j] * (value(i) == value(j))",
    "@v[i] = tanh($v[i])",
    "@w[k] = $m[i,k] * $v[i]",
    "@w[k] = ($m[i,k] - $m[i,k]) * $v[i]",
    "@m[i,k] = $m[i,l] * $q[l,k]",
    "@m[i,k] = $m[i,k] - $m[i,k]",
    "@m[i,k] = $p[i,j] * $m[j,k]",
    "@q[k,l] = $m[i,k] * $2[i,l]",
    "@s = $v[i]^2",
    "@s = $m[i,k]^2",
    "@s = $p[i,j] * $v[i] * $v[j]",
    "@s = ($v[i] - $v[j])^2",
    "@s = ($m[i,k] - $v[i] * $w[k])^2",
    "@s = $p[i,j]",
    "@w[k] = $m[i,k] / len(i); @m[i,k] = $2[i,k] - $1[k]; @w[k] = $3[i,k]^2",
    "@s max= abs($v[i]); @v[i] = $2[i] / $1; @s = $1 * sqrt(sum(i: $3[i]^2))",
    "@s max= abs($m[i,k]); @s = 1 / $1; @m[i,k] = $2[i,k] * $3; @q[k,l] = $4[i,k] * $4[i,l]",
    "@v[i] max= abs($m[i,k]); @m[i,k] = $2[i,k] / $1[i]; @v[i] = $3[i,k] * $w[k]",
    "@q[k,l] = tanh($q[k,l]) + 8 * (value(k) == value(l)); @w = solve($1, $w); @w[k] = $1[k,l] * $3[l] - $4[k]",
    "@q[k,l] = tanh($q[k,l]) + 8 * (value(k) == value(l)); @q = inverse($1); @w[k] = $1[k,l] * $3[l,h] * $w[h]",
    "@s = $v[i]^2; @m = grad($1, m0)",
    "@s = $v[i]^2; @w = grad($1, w0)",
    "@s = $p[i,j]; @m = grad($1, m0)",
    "@v = grad($s, v0)",
    "@m = hvp($s, m0, m1)",
    "@v = jvp($v, m0, m1)",
    "@q = hessian($s, w0)",
};

typedef struct {
    arena *arena;
    uint64_t state;
    text source;
    int counts[sizeof KINDS];
} author;

/* Mostly one of the latest. Those below `known` were made by earlier steps. */
static int any_array(author *w, int known)
{
    const int64_t first = known > 2 && random_between(&w->state, 0, 2) ? known - 1 : 0;
    return (int)random_between(&w->state, first, known - 1);
}

static void write_step(author *w, const char *step)
{
    const author before = *w;
    const char *places[MAX_PLACES];
    int place_count = 0;
    for (const char *c = step; *c; c++) {
        if (*c != '$' && *c != '@') {
            text_add(&w->source, "%c", *c);
        } else if (!strchr(KINDS, c[1])) {
            text_add(&w->source, "%s", places[*++c - '1']);
        } else {
            const long kind = strchr(KINDS, c[1]) - KINDS;
            const int number = *c == '@' ? w->counts[kind]++ : any_array(w, before.counts[kind]);
            places[place_count] = arena_format(w->arena, "%c%d", *++c, number);
            text_add(&w->source, "%s", places[place_count++]);
        }
    }
    text_add(&w->source, "\n");
}

const char *support_random_numerics(arena *a, uint64_t seed)
{
    author w = {.arena = a, .state = seed, .source.arena = a, .counts = {1, 2, 2, 2, 1, 1}};
    const author inputs = w;
    const int rows = (int)random_between(&w.state, 8, 14), columns = (int)random_between(&w.state, 2, 5);
    text_line(&w.source, "size i, j = %d; size k, l, h = %d", rows, columns);
    text_line(&w.source, "array v0[i]; array v1[i]; array w0[k]; array w1[k]; array m0[i,k]; array m1[i,k]");
    text_line(&w.source, "p0[i,j] = m0[i,k] * m1[j,k]; s0 = (m0[i,k] - v0[i] * w0[k])^2");

    author last = w;
    for (int64_t steps = random_between(&w.state, 2, 6); steps > 0; steps--) {
        last = w;
        write_step(&w, STEPS[random_between(&w.state, 0, sizeof STEPS / sizeof *STEPS - 1)]);
    }

    /* What the last step made, and now and then the latest of another kind. */
    const char *separator = "output ";
    for (int kind = 0; KINDS[kind]; kind++) {
        const bool is_last = w.counts[kind] > last.counts[kind];
        if (is_last || (w.counts[kind] > inputs.counts[kind] && random_between(&w.state, 0, 1))) {
            text_add(&w.source, "%s%c%d", separator, KINDS[kind], w.counts[kind] - 1);
            separator = ", ";
        }
    }
    return text_string(&w.source);
}

static double hostile_number(const array *of, hostility kind, uint64_t seed, int64_t at)
{
    const bool single = of->type == DTYPE_F32;
    const int64_t row_length = of->rank == 2 ? of->shape[1] : 1;
    const double own = 2 * buffer_random(buffer_random_stream(of, seed), at) - 1;
    const uint64_t common = random_hash(seed, (uint64_t)of->name[0]); /* to the inputs of one shape */
    switch (kind) {
    case HOSTILE_LARGE_MEAN:
        return own + (single ? 1e3 : 1e8);
    case HOSTILE_TINY_DIFFERENCES:
        return buffer_random(common, at) + own * (single ? 1e-4 : 1e-10);
    case HOSTILE_REPEATED_POINTS:
        return 100 * buffer_random(common, at % (3 * row_length));
    case HOSTILE_HUGE:
        return own * (single ? 1e25 : 1e200);
    case HOSTILE_TINY:
        return own * (single ? 1e-25 : 1e-200);
    default:
        return own > 0.97 ? NAN : own;
    }
}

void **support_hostile_inputs(arena *a, const program *p, hostility kind, uint64_t seed)
{
    void **inputs = support_random_inputs(a, p, seed);
    for (int i = 0; i < p->input_count; i++) {
        const array *of = p->inputs[i].value->array;
        for (int64_t at = 0; at < array_elements(of); at++) {
            const double start = p->inputs[i].initial;
            buffer_set(of->type, inputs[i], at, p->inputs[i].optional ? start : hostile_number(of, kind, seed, at));
        }
    }
    return inputs;
}
