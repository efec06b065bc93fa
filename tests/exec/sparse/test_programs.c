#include "base/random.h"
#include "base/text.h"
#include "cli/shell.h"
#include "exec/sparse/programs.h"
#include "exec/sparse/twin.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(sparse_programs);

#define COUNT(list) ((int)(sizeof(list) / sizeof *(list)))

static void compare_listed(int k, twin_case c, int n, int r, int entries)
{
    c.declarations = sparse_declarations(sparse_examples[k][0], n, r, entries);
    c.statements = sparse_examples[k][0];
    c.twin = sparse_examples[k][1];
    c.seed = (uint64_t)k;
    twin_compare(&c);
}

Test(sparse_programs, agree_with_their_dense_twins)
{
    for (int k = 0; k < sparse_example_count; k++) {
        compare_listed(k, (twin_case){.density = 0.1}, 11, 3, 2);
        compare_listed(k, (twin_case){.density = 0.2}, 7, 2, 40);
        compare_listed(k, (twin_case){.density = 0}, 6, 1, 1);
    }
}

Test(sparse_programs, agree_when_compiled)
{
    static const int chosen[] = {0, 1, 2, 4, 7, 8, 11, 18, 20}, ranks[] = {1, 7, 16, 77};
    for (int k = 0; k < COUNT(chosen); k++)
        compare_listed(chosen[k], (twin_case){.density = 0.1, .compiled = true, .narrow = k % 3 == 1}, 9,
                       ranks[k % COUNT(ranks)], 2);
}

/* Along the dense loop, each body needs masks, conversions or more than arithmetic. */
Test(sparse_programs, agree_in_vectors)
{
    static const char *const bodies[] = {
        "array B[k,r] pad 0; C[i,r] = X[i,k] * B[k,r+2] * sqrt(B[k,r-1]) + X[i,k] * value(r)",
        "y[i] = X[i,k] * tanh(B[k,r] - D[i,r]); C[r,i] = X[i,k] * B[k,r]^D[i,r]",
        "C[i,r] = X[i,k] * abs(B[k,r-i]) where r >= i",
        "C[i,r] max= X[i,k] * min(B[k,r], D[i,r]) * (B[k,r] < 1) where stored(X[i,k])",
        "y[i] = X[i,k] * f32(f64(B[k,r]) / 3)",
    };
    const seed_range seeds = support_seeds(COUNT(bodies));
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = seed;
        const char *sizes = arena_format(&shell_arena, "size i, k = 40; size r = %d; array X[i,k] sparse(9)",
                                         (int)random_between(&state, 2, 150));
        twin_compare(&(twin_case){.declarations = sizes,
                                  .statements = bodies[seed % COUNT(bodies)],
                                  .seed = seed,
                                  .density = 0.25,
                                  .compiled = true,
                                  .narrow = seed % 2 == 0});
    }
}

Test(sparse_programs, agree_when_threads_share_long_rows)
{
    static const char *const long_rows[] = {"y[r] = X[r,j] * v[j]; t = X[r,j]^2; C[r,s] = X[r,j] * B[j,s]",
                                            "m[r] max= X[r,j] where stored(X[r,j]); C[r,j] = 2 * X[r,j]"};
    for (int k = 0; k < 2 * COUNT(long_rows); k++)
        twin_compare(&(twin_case){.declarations = "size r = 2; size s = 5; size j = 120000; array X[r,j] sparse(9)",
                                  .statements = long_rows[k / 2],
                                  .density = 0.2,
                                  .compiled = k % 2,
                                  .threads = 3});
    twin_compare(&(twin_case){.declarations = sparse_declarations("X[ Y[", 150, 1, 2),
                              .statements = "C[i,j] = X[i,k] * Y[k,j]",
                              .density = 0.1,
                              .threads = 3});
}

typedef struct {
    uint64_t state;
    text out;
    int made;
    int ranks[8];
} composer;

static bool one_in(composer *c, int n)
{
    return random_between(&c->state, 1, n) == 1;
}

static void add_element(composer *c, const char *name, int rank)
{
    text_add(&c->out, "%s", name);
    for (int axis = 0; axis < rank; axis++)
        text_add(&c->out, "%c%c%s", axis ? ',' : '[', "ijkl"[random_between(&c->state, 0, 3)],
                 axis + 1 == rank ? "]" : "");
}

static void add_read(composer *c)
{
    static const char *const names[] = {"S", "X", "Y", "X", "Z", "v", "A", "B"};
    static const int ranks[] = {1, 2, 2, 2, 3, 1, 2, 2};
    const int k = (int)random_between(&c->state, 0, COUNT(names) - 1), earlier = k % (c->made ? c->made : 1);
    if (c->made && one_in(c, 2))
        add_element(c, arena_format(c->out.arena, "T%d", earlier), c->ranks[earlier]);
    else
        add_element(c, names[k], ranks[k]);
}

static void add_expression(composer *c, int depth)
{
    static const char *const forms[][3] = {{"", " * ", ""},    {"", " * ", ""},
                                           {"", " * ", ""},    {"(", " + ", ")"},
                                           {"(", " - ", ")"},  {"log(1 + (", NULL, ")^2)"},
                                           {"(", NULL, ")^2"}, {"(", " / (1 + (", ")^2))"}};
    const char *const *form = forms[random_between(&c->state, 0, COUNT(forms) - 1)];
    if (!depth || one_in(c, 5)) {
        add_read(c);
        return;
    }
    text_add(&c->out, "%s", form[0]);
    add_expression(c, depth - 1);
    if (form[1]) {
        text_add(&c->out, "%s", form[1]);
        add_expression(c, depth - 1);
    }
    text_add(&c->out, "%s", form[2]);
}

static void add_statement(composer *c)
{
    const bool updates = c->made && one_in(c, 4), limited = one_in(c, 3);
    const int target = updates ? c->made - 1 : c->made;
    const int rank = c->ranks[target] = updates ? c->ranks[target] : (int)random_between(&c->state, 1, 3);
    const char *indices = "i,j,k,l";
    text right = {.arena = c->out.arena}, before = c->out;
    c->out = right;
    add_expression(c, 2);
    const char *body = text_string(&c->out);
    c->out = before;
    text_add(&c->out, "T%d[%.*s] %s ", target, 2 * rank - 1, indices, updates ? "+=" : "=");
    for (int l = rank; l < 4; l++)
        if (strchr(body, "ijkl"[l]) || (limited && l == 1))
            text_add(&c->out, "sum(%c: ", "ijkl"[l]), right.depth++;
    text_add(&c->out, "(%s)", body);
    /* In the twin the mask must be inside the sums, which it is only for the indices on the left. */
    text_add(&c->out, "%.*s%s\n", right.depth, "))))",
             !limited   ? ""
             : rank > 1 ? " where stored(X[j,i])"
                        : " where stored(S[i])");
    c->made += !updates;
}

Test(sparse_programs, agree_when_random)
{
    const seed_range seeds = support_seeds(60);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        composer c = {.state = seed, .out.arena = &shell_arena};
        text_add(&c.out, "T0[i,j] = A[i,j] * v[j]\n");
        c.ranks[c.made++] = 2;
        for (int64_t k = random_between(&c.state, 1, 4); k > 0; k--)
            add_statement(&c);
        const int last = c.made - 1;
        text_add(&c.out, "f = T%d[%.*s]^2; G = grad(f, A); output T%d, G", last, 2 * c.ranks[last] - 1, "i,j,k", last);
        const char *statements = text_string(&c.out);
        twin_compare(&(twin_case){.declarations = sparse_declarations(statements, 6, 1, seed % 3 ? 1 : 12),
                                  .statements = statements,
                                  .seed = seed,
                                  .density = 0.15,
                                  .compiled = seed % 50 == 49});
    }
}
