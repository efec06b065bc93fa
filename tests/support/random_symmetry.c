#include "support/random_symmetry.h"

#include "base/random.h"
#include "base/text.h"
#include "exec/mirror.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <string.h>

enum { MAX_RANK = 4, MAX_ARRAYS = 8, MAX_FACTORS = 3, SUMMED = 3 };

static const struct kind {
    int rank;
    const char *groups;
} kinds[] = {{0, ""},
             {1, ""},
             {2, ""},
             {3, ""},
             {2, " symmetric(1,2)"},
             {2, " antisymmetric(1,2)"},
             {3, " symmetric(1,3)"},
             {3, " antisymmetric(3,2)"},
             {3, " symmetric(1,2,3)"},
             {3, " antisymmetric(1,2) antisymmetric(2,3)"},
             {4, " antisymmetric(1,2) antisymmetric(3,4)"},
             {4, " symmetric(1,3) antisymmetric(2,4)"},
             {4, " antisymmetric(1,2,4)"},
             {4, " symmetric((1,3),(2,4))"},
             {4, " antisymmetric((1,2),(3,4))"},
             {4, " symmetric(1,2) symmetric(3,4) symmetric((1,2),(3,4))"},
             {4, " antisymmetric(1,2) symmetric((1,2),(3,4))"},
             {4, " symmetric((1,2),(3,4)) symmetric((1,3),(2,4))"}};

typedef struct {
    arena *arena;
    uint64_t state;
    text text;
    int extent, count, kind_of[MAX_ARRAYS];
} generator;

/* Subscripts below the result's rank are its indices, the next few are summed, and -1 is the number 0. */
typedef struct {
    int count, wrapper, array[MAX_FACTORS], subscripts[MAX_FACTORS][MAX_RANK];
} product;

static int below(generator *g, int limit)
{
    return (int)random_between(&g->state, 0, limit - 1);
}

static const char *declaration(generator *g, int array, int kind)
{
    text t = {.arena = g->arena};
    text_add(&t, "array X%d", array);
    for (int axis = 0; axis < kinds[kind].rank; axis++)
        text_add(&t, "%c%d%s", axis ? ',' : '[', g->extent, axis + 1 == kinds[kind].rank ? "]" : "");
    return arena_format(g->arena, "%s%s", text_string(&t), kinds[kind].groups);
}

static int add_array(generator *g, bool declares)
{
    const int kind = declares ? below(g, sizeof kinds / sizeof *kinds) : below(g, 4);
    text_line(&g->text, "%s", declaration(g, g->count, kind));
    g->kind_of[g->count] = kind;
    return g->count++;
}

/* Indices come mostly in runs, and factors often repeat the last one's, so that groups often stay together. */
static product random_product(generator *g, int rank, int readable)
{
    product p = {.count = 1 + below(g, MAX_FACTORS), .wrapper = below(g, 10)};
    const int indices = rank + (rank == MAX_RANK ? 2 : SUMMED), style = below(g, 4);
    for (int f = 0; f < p.count; f++) {
        p.array[f] = f && !below(g, 3) ? p.array[0] : below(g, readable);
        for (int axis = 0, index = 0; axis < MAX_RANK; axis++) {
            index = axis % 2 && below(g, 6) ? (index + 1) % indices
                    : style                 ? below(g, indices) & ~1
                                            : below(g, indices);
            p.subscripts[f][axis] = !below(g, 40) ? -1 : f && style == 1 ? p.subscripts[0][axis] : index;
        }
    }
    return p;
}

static void add_term(generator *g, const product *p, int rank, const permutation *moved, const char *summed)
{
    static const char *const wrappers[][2] = {{"tanh(", ")"}, {"abs(", ")"}, {"(", ")^2"}, {"cos(", ")"}};
    text_add(&g->text, " %c sum(%.1s,%.1s,%.1s: 0.1", moved->sign < 0 ? '-' : '+', summed, summed + 1, summed + 2);
    for (int f = 0; f < p->count; f++) {
        const bool wraps = f == 0 && p->wrapper < 4;
        const int axes = kinds[g->kind_of[p->array[f]]].rank;
        text_add(&g->text, " * %sX%d", wraps ? wrappers[p->wrapper][0] : "", p->array[f]);
        for (int axis = 0; axis < axes; axis++) {
            const int index = p->subscripts[f][axis];
            text_add(&g->text, "%c%c%s", axis ? ',' : '[',
                     index < 0      ? '0'
                     : index < rank ? "abcd"[moved->to[index]]
                                    : summed[index - rank],
                     axis + 1 == axes ? "]" : "");
        }
        text_add(&g->text, "%s", wraps ? wrappers[p->wrapper][1] : "");
    }
    text_add(&g->text, ")");
}

/* The term at each member of the group, from this level of its chain on. */
static void add_terms(generator *g, const product *p, const array *of, int level, permutation so_far)
{
    if (!of->symmetry || level == of->rank) {
        add_term(g, p, of->rank, &so_far, below(g, 3) ? "pqr" : "uvw");
        return;
    }
    for (int k = 0; k < of->symmetry->cosets[level].count; k++)
        add_terms(g, p, of, level + 1, permutation_composed(&so_far, &of->symmetry->cosets[level].members[k]));
}

/* Drops from each `sum` the indices that its term lacks. */
static const char *tidied(arena *a, const char *source)
{
    text t = {.arena = a};
    for (const char *sum; (sum = strstr(source, "sum(")); source = sum + strlen("sum(p,q,r:")) {
        const char *body = strchr(sum, ':'), *next = strstr(body, "sum(");
        const size_t length = next && next < strchr(body, '\n') ? (size_t)(next - body) : strcspn(body, "\n");
        text names = {.arena = a};
        for (const char *name = sum + strlen("sum("); name < body; name += 2)
            if (memchr(body, *name, length))
                text_add(&names, "%s%c", names.length ? "," : "", *name);
        text_add(&t, "%.*s%s(%s%s", (int)(sum - source), source, names.length ? "sum" : "", text_string(&names),
                 names.length ? ":" : "");
    }
    return arena_format(a, "%s%s", text_string(&t), source);
}

static void add_statement(generator *g, int target, int readable, const char *sign)
{
    static const char *const lefts[] = {"", "[a]", "[a,b]", "[a,b,c]", "[a,b,c,d]"};
    const char *probe = arena_format(g->arena, "%s; detach X0", declaration(g, 0, g->kind_of[target]));
    const array *of = support_parse(g->arena, probe, DTYPE_F64)->inputs[0].value->array;
    text_add(&g->text, "X%d%s %s 0", target, lefts[of->rank], sign);
    for (int products = 1 + below(g, 2); products > 0; products--) {
        const product p = random_product(g, of->rank, readable);
        add_terms(g, &p, of, 0, permutation_identity());
    }
    text_add(&g->text, "\n");
}

const char *support_random_symmetry(arena *a, uint64_t seed)
{
    generator g = {.arena = a, .state = seed, .text.arena = a};
    g.extent = below(&g, 8) ? 3 + below(&g, 2) : 1 + below(&g, 2);
    text_line(&g.text, "size a, b, c, d, p, q, r, u, v, w = %d", g.extent);
    for (int inputs = 1 + below(&g, 3); inputs > 0; inputs--)
        add_array(&g, true);
    for (int statements = 1 + below(&g, 3); statements > 0; statements--) {
        const int target = add_array(&g, below(&g, 3));
        add_statement(&g, target, target, "=");
        if (below(&g, 3))
            continue;
        const bool repeats = below(&g, 2);
        text_add(&g.text, "%s", repeats ? "repeat 2 {\n" : "");
        add_statement(&g, below(&g, 2) ? target : below(&g, g.count), g.count, below(&g, 2) ? "+=" : "=");
        text_add(&g.text, "%s", repeats ? "}\n" : "");
    }
    return tidied(a, text_string(&g.text));
}

const char *support_without_symmetry(arena *a, const char *source)
{
    text t = {.arena = a};
    for (const char *word; (word = strstr(source, "symmetric(")); source = word + strcspn(word, ";\n"))
        text_add(&t, "%.*s", (int)(word - source) - (word[-1] == 'i' ? (int)strlen("anti") : 0), source);
    return arena_format(a, "%s%s", text_string(&t), source);
}

void **support_symmetric_inputs(arena *a, const program *p, uint64_t seed)
{
    void **inputs = support_random_inputs(a, p, seed);
    for (int i = 0; i < p->input_count; i++)
        cr_assert(mirror_average(p->inputs[i].value->array, inputs[i]));
    return inputs;
}
