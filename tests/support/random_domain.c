#include "support/random_program.h"

#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define PICK(seed, list) (list)[random_between(seed, 0, sizeof(list) / sizeof *(list)-1)]

typedef struct {
    const char *indices, *left, *first, *second;
} pattern;

static const pattern patterns[] = {
    {"ijk", "i,j", "i,k", "j,k"},        {"ijk", "i,j", "i,k", "k,j"},      {"ijk", "j,i", "k,i", "k,j"},
    {"ijkb", "b,i,j", "b,i,k", "b,k,j"}, {"ijkb", "b,i,j", "b,i,k", "k,j"}, {"ijkb", "i,j,b", "i,k", "k,j,b"},
    {"ijkb", "i,j", "i,k,b", "k,b,j"},   {"ij", "i", "i,j", "j"},           {"ij", "j", "i,j", "i"},
    {"ij", "i,j", "j,i", "i,j"},         {"ij", "i+j", "i", "j"},           {"ijk", "2*i+k,j", "i,j", "k"},
    {"ijk", "0", "i,k", "k,j"}};

static void add_condition(text *t, const char *indices, const int64_t *extents, uint64_t *seed)
{
    static const char *const signs[] = {"<", "<=", "<=", ">=", ">=", ">", "==", "!="};
    static const char *const factors[] = {"", "", "", "", "2*", "-"};
    int64_t last = (int64_t)strlen(indices) - 1, x = random_between(seed, 0, last);
    int64_t y = (x + random_between(seed, 1, last)) % (last + 1), shift = random_between(seed, -3, 3);
    switch (random_between(seed, 0, 7)) {
    case 0:
        text_add(t, "%c %s %" PRId64, indices[x], PICK(seed, signs), extents[x] / 2);
        break;
    case 1:
    case 2:
        text_add(t, "%c - %" PRId64 " <= %c and %c <= %c + %" PRId64, indices[x], random_between(seed, 0, 40),
                 indices[y], indices[y], indices[x], shift);
        break;
    case 3:
        text_add(t, "i + j - %c %s %" PRId64, indices[last], PICK(seed, signs), extents[0] / 2);
        break;
    default:
        text_add(t, "%s%c %s %c + %" PRId64, PICK(seed, factors), indices[x], PICK(seed, signs), indices[y], shift);
    }
}

static void add_sizes(text *t, const char *indices, int64_t points, int64_t *extents, uint64_t *seed)
{
    int count = (int)strlen(indices);
    double side = pow((double)points / (count > 3 ? 8 : 2), 1.0 / (count > 3 ? 3 : count));
    for (int l = 0; l < count; l++) {
        bool small = l == 3 || random_between(seed, 0, 7) == 0;
        extents[l] = small ? random_between(seed, 1, 5) : (int64_t)(side * (0.3 + random_unit(seed)));
        text_add(t, "size %c = %" PRId64 "; ", indices[l], extents[l]);
    }
}

random_case support_random_domain(arena *a, uint64_t seed, int64_t points)
{
    static const char *const forms[][2] = {{"=", "%s * %s"},        {"=", "%s * %s"},          {"=", "-s * %s * %s"},
                                           {"+=", "%s * %s"},       {"min=", "%s + %s"},       {"max=", "%s * %s"},
                                           {"max=", "min(%s, %s)"}, {"*=", "1 + %s * %s / 64"}};
    uint64_t state = seed;
    const pattern *p = &PICK(&state, patterns);
    const char *const *form = PICK(&state, forms);
    int64_t extents[4] = {0};
    text t = {.arena = a};
    add_sizes(&t, p->indices, points, extents, &state);
    bool spoilt = random_between(&state, 0, 2) == 0;
    if (spoilt)
        text_add(&t, "A[%s] = sqrt(A[%s] + 0.999) / (A[%s] < 0.995); output A; ", p->first, p->first, p->first);
    if (random_between(&state, 0, 1))
        text_add(&t, "C[%s] = Old[%s]; ", p->left, p->left);
    text_add(&t, "output C; C[%s] %s ", p->left, form[0]);
    text_add(&t, form[1], arena_format(a, "A[%s]", p->first), arena_format(a, "B[%s]", p->second));
    int64_t conditions = random_between(&state, *form[0] == '=' || *form[0] == '+', 2);
    for (int c = 0; c < conditions; c++) {
        text_add(&t, c ? " and " : " where ");
        add_condition(&t, p->indices, extents, &state);
    }
    dtype type = seed % 2 ? DTYPE_F32 : DTYPE_F64;
    return (random_case){support_parse(a, text_string(&t), type),
                         arena_format(a, "seed %" PRIu64 ", --dtype %s '%s'", seed, dtype_name(type), text_string(&t))};
}
