#include "support/random_program.h"

#include "ad/expand.h"
#include "base/integer.h"
#include "base/random.h"
#include "base/text.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MAX_INDICES = 6, MAX_AXES = 8 };

typedef enum { CONTRACTION, CONVOLUTION, SCATTER, EXTREME, MAP, FAMILY_COUNT } family;

typedef struct {
    arena *arena;
    uint64_t state;
    text source;
    int index_count, array_count;
    int64_t extents[MAX_INDICES];
    unsigned used; /* the indices that subscripts have named */
} author;

#define FORMAT(w, ...) arena_format((w)->arena, __VA_ARGS__)
#define PICK(w, list) ((list)[between((w), 0, (int)(sizeof(list) / sizeof *(list)) - 1)])

static int between(author *w, int low, int high)
{
    return (int)random_between(&w->state, low, high);
}

static bool one_in(author *w, int n)
{
    return between(w, 1, n) == 1;
}

/* Ones, primes, and the neighbours of vector widths and tile sizes. */
static void choose_extents(author *w, int count, int64_t points)
{
    static const int awkward[] = {1,  1,  2,  3,  4,  5,  6,  7,  8,  9,  11,  13,  15,  16,  17,  23,  24,   25,
                                  31, 32, 33, 47, 48, 49, 63, 64, 65, 97, 127, 128, 129, 255, 257, 509, 1025, 5003};
    w->index_count = count;
    for (int64_t product = INT64_MAX; product > points;) {
        product = 1;
        for (int i = 0; i < count; i++) {
            w->extents[i] = PICK(w, awkward);
            product = saturating_mul(product, w->extents[i]);
        }
    }
    for (int i = 0; i < count; i++)
        text_add(&w->source, "size %c = %" PRId64 "; ", 'i' + i, w->extents[i]);
}

typedef struct {
    const char *text;
    int64_t length;
} axis;

/* With `mixes`, a subscript may combine two indices, with strides of either sign. If `padded` it may leave the axis. */
static axis write_subscript(author *w, const int *indices, int count, bool mixes, bool padded)
{
    static const int strides[] = {1, 1, 1, 2, 3, -1, -2};
    int64_t low = 0, high = 0;
    text sum = {.arena = w->arena};
    for (int t = 0; t < count; t++) {
        int stride = mixes ? PICK(w, strides) : 1;
        text_add(&sum, "%s%d*%c", stride < 0 ? "-" : t ? "+" : "", abs(stride), 'i' + indices[t]);
        low += min64(0, stride * (w->extents[indices[t]] - 1));
        high += max64(0, stride * (w->extents[indices[t]] - 1));
    }
    int slack = padded ? -2 : 0, before = mixes ? between(w, slack, 1) : 0, after = mixes ? between(w, slack, 1) : 0;
    text_add(&sum, "%+" PRId64, before - low);
    return (axis){text_string(&sum), max64(high - low + 1 + before + after, 1)};
}

/* Declares a new array, and gives a reference to it that names these indices in a random order. */
static const char *write_reference(author *w, unsigned indices, bool mixes)
{
    static const char *const types[] = {" f32", " f64"}, *const pads[] = {" pad 0", " pad 0", " pad 0.5", " pad -2"};
    int order[MAX_AXES] = {0}, count = 0;
    for (int i = 0; i < w->index_count; i++)
        if (indices >> i & 1) {
            int place = one_in(w, 2) ? count : between(w, 0, count);
            order[count++] = order[place];
            order[place] = i;
        }
    if (count && w->extents[order[0]] < 16 && one_in(w, 12)) /* a diagonal */
        order[count++] = order[0];
    w->used |= indices;
    char name = (char)('A' + w->array_count++);
    bool padded = mixes && one_in(w, 2);
    text shape = {.arena = w->arena}, subscripts = {.arena = w->arena};
    for (int first = 0, terms; first < count; first += terms) {
        terms = mixes && first + 1 < count && order[first] != order[first + 1] && one_in(w, 2) ? 2 : 1;
        axis made = write_subscript(w, order + first, terms, terms > 1 || (mixes && one_in(w, 2)), padded);
        text_add(&shape, "%s%" PRId64, first ? "," : "", made.length);
        text_add(&subscripts, "%s%s", first ? ", " : "", made.text);
    }
    if (!count)
        return FORMAT(w, "%c", name);
    const char *type = one_in(w, 12) ? PICK(w, types) : "", *pad = padded ? PICK(w, pads) : "";
    text_add(&w->source, "array %c[%s]%s%s; ", name, text_string(&shape), type, pad);
    return FORMAT(w, "%c[%s]", name, text_string(&subscripts));
}

static unsigned all_indices(const author *w)
{
    return (1U << w->index_count) - 1;
}

static unsigned some_indices(author *w)
{
    return (unsigned)between(w, 0, (int)all_indices(w));
}

/* The results stay near 1, where rounding errors stay small. */
static const char *write_function(author *w, const char *x)
{
    static const char *const around[][2] = {
        {"exp(", ")"},        {"tanh(", ")"}, {"sin(", ")"},          {"cos(", ")"},         {"sqrt(abs(", "))"},
        {"log(2+abs(", "))"}, {"(-", ")"},    {"max(", ", 0)"},       {"(1/(2+abs(", ")))"}, {"min(0.25, ", ")"},
        {"(", "^2)"},         {"(", "^3)"},   {"((1+abs(", "))^0.7)"}};
    const char *const *pair = PICK(w, around);
    return FORMAT(w, "%s%s%s", pair[0], x, pair[1]);
}

static const char *write_expression(author *w, int depth, bool mixes)
{
    static const char *const joints[][2] = {{"(", "+"}, {"(", "-"}, {"(", "*"}, {"max(", ","}, {"min(", ","}};
    static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "!="};
    if (depth == 0) {
        const char *read = write_reference(w, one_in(w, 2) ? all_indices(w) : some_indices(w), mixes);
        if (one_in(w, 8))
            return FORMAT(w, "(%s %s 0.5)", read, PICK(w, comparisons));
        return one_in(w, 2) ? read : write_function(w, read);
    }
    int index = 'i' + between(w, 0, w->index_count - 1);
    const char *left = write_expression(w, depth - 1, mixes);
    const char *right =
        one_in(w, 6) ? FORMAT(w, "(value(%c)/len(%c))", index, index) : write_expression(w, depth - 1, mixes);
    const char *const *joint = PICK(w, joints);
    return FORMAT(w, "%s%s %s %s)", joint[0], left, joint[1], right);
}

static const char *write_product(author *w, bool mixes)
{
    static const int factor_counts[] = {1, 2, 2, 2, 2, 3};
    text product = {.arena = w->arena};
    text_add(&product, "%s", one_in(w, 6) ? "0.75 * " : "");
    for (int left = PICK(w, factor_counts); left > 0; left--) {
        unsigned indices = some_indices(w) | (left == 1 ? all_indices(w) & ~w->used : 0);
        const char *read = write_reference(w, indices, mixes && one_in(w, 2));
        text_add(&product, "%s%s", one_in(w, 10) ? FORMAT(w, "tanh(%s)", read) : read, left > 1 ? " * " : "");
    }
    return text_string(&product);
}

static void write_statement(author *w, family kind, int64_t points)
{
    static const char *const sums[] = {"=", "=", "=", "+=", "-="}, *const extremes[] = {"max=", "min="};
    choose_extents(w, between(w, kind == MAP || kind == EXTREME ? 1 : 2, kind == CONTRACTION ? MAX_INDICES : 4),
                   kind == MAP ? points / 8 : points);
    bool mixes = kind == SCATTER || one_in(w, 4);
    const char *right = kind == MAP || kind == EXTREME ? write_expression(w, between(w, 0, kind == MAP ? 2 : 1), mixes)
                                                       : write_product(w, mixes);
    unsigned kept = kind == MAP ? all_indices(w) : some_indices(w);
    kept |= kind == SCATTER ? some_indices(w) : 0;
    const char *left = write_reference(w, kept, kind == SCATTER || (mixes && one_in(w, 2)));
    if (kind == SCATTER && one_in(w, 3)) /* a base that shows through */
        text_add(&w->source, "%s += 1; ", left);
    text_add(&w->source, "%s %s %s", left, kind == EXTREME ? PICK(w, extremes) : PICK(w, sums), right);
}

static void write_convolution(author *w, int64_t points)
{
    static const char *const layouts[][3] = {{"b,%s,c", "r,s,c,k", "b,p,q,k"}, {"b,c,%s", "k,c,r,s", "b,k,p,q"}};
    static const char *const endings[] = {"", "; dX = vjp(Y, X, dY); output dX", "; dF = vjp(Y, F, dY); output dF"};
    static const int channels[] = {1, 2, 3, 7, 8, 15, 16, 17, 31, 33, 64, 65};
    int b = 0, c = 0, k = 0, p = 0, q = 0, r = 0, s = 0;
    while (!b || (int64_t)b * c * k * p * q * r * s > points) {
        b = between(w, 1, 3), c = PICK(w, channels), k = PICK(w, channels);
        p = between(w, 1, 15), q = between(w, 1, 19), r = between(w, 1, 3), s = between(w, 1, 5);
    }
    int stride = between(w, 1, 3), dilation = between(w, 1, 2), pad = between(w, 0, 2), spare = between(w, 0, 1);
    int height = (int)max64(stride * (p - 1) + dilation * (r - 1) + 1 - 2 * pad + spare, 1);
    int width = (int)max64(stride * (q - 1) + dilation * (s - 1) + 1 - 2 * pad + spare, 1);
    bool channels_first = one_in(w, 3);
    const char *image = layouts[channels_first][0];
    text_add(&w->source, "size b = %d; size c = %d; size k = %d; size p = %d; size q = %d; size r = %d; size s = %d; ",
             b, c, k, p, q, r, s);
    const char *window = FORMAT(w, "%d*p+%d*r-%d, %d*q+%d*s-%d", stride, dilation, pad, stride, dilation, pad);
    text_add(&w->source, "array X[%s] pad 0; Y[%s] = X[%s] * F[%s]%s",
             FORMAT(w, image, FORMAT(w, "%d,%d", height, width)), layouts[channels_first][2], FORMAT(w, image, window),
             layouts[channels_first][1], PICK(w, endings));
}

static random_case finish(author *w, uint64_t seed, dtype type)
{
    const char *source = text_string(&w->source);
    hbltile_diag diag;
    program *p = ad_expand(w->arena, support_parse(w->arena, source, type), &diag);
    cr_assert(p, "%s, in: %s", diag.message, source);
    return (random_case){p, FORMAT(w, "seed %" PRIu64 ", --dtype %s '%s'", seed, dtype_name(type), source)};
}

/* Cuts the last nest's box with a plane through its middle. */
static void add_constraint(author *w, random_case *made)
{
    nest *n = made->program->body.statements[made->program->body.count - 1].nest;
    affine *plane = ARENA_NEW(w->arena, affine, 1);
    text terms = {.arena = w->arena};
    for (int l = 0; l < n->loop_count; l++) {
        plane->coefficient[l] = between(w, -1, 1);
        plane->constant -= plane->coefficient[l] * (n->loops[l].extent / 2);
        text_add(&terms, "%+" PRId64 "*%s", plane->coefficient[l], n->loops[l].name);
    }
    n->constraints = plane;
    n->constraint_count = 1;
    made->description =
        FORMAT(w, "%s where %s%+" PRId64 " >= 0", made->description, text_string(&terms), plane->constant);
}

random_case support_random_nest(arena *a, uint64_t seed, int64_t points)
{
    author w = {.arena = a, .state = seed, .source.arena = a};
    family kind = (family)(seed % FAMILY_COUNT);
    if (kind == CONVOLUTION)
        write_convolution(&w, points);
    else
        write_statement(&w, kind, points);
    random_case made = finish(&w, seed, seed % 2 ? DTYPE_F32 : DTYPE_F64);
    if (kind != CONVOLUTION && one_in(&w, 8))
        add_constraint(&w, &made);
    return made;
}

random_case support_random_statements(arena *a, uint64_t seed)
{
    static const char *const subscripts[] = {"i", "i", "i", "j", "j+1", "2*j", "6-i"};
    static const char *const operators[] = {"=", "=", "+=", "+=", "max="};
    static const char *const ends[] = {"", "", ",0", ",2"};
    enum { ARRAYS = 4 };
    author w = {.arena = a, .state = seed, .source.arena = a};
    text_add(&w.source, "size i = 7; size j = 3; size k = 3; array A[7]; array B[7]; array C[7,3]; array D[7,3]");
    unsigned written = 0;
    for (int left = between(&w, 1, 10); left > 0; left--) {
        const char *references[3];
        for (int r = 0; r < 3; r++) {
            int array = between(&w, 0, ARRAYS - 1);
            const char *end = array < 2 ? "" : PICK(&w, ends);
            references[r] = FORMAT(&w, "%c[%s%s]", 'A' + array, PICK(&w, subscripts), array < 2 || *end ? end : ",k");
            written |= (unsigned)(r == 0) << array;
        }
        const char *factor = one_in(&w, 2) ? references[2] : "0.5";
        text_add(&w.source, "; %s %s tanh(%s) * %s", references[0], PICK(&w, operators), references[1], factor);
    }
    unsigned outputs = written & (unsigned)between(&w, 1, 15);
    outputs = outputs ? outputs : written;
    for (int array = 0, listed = 0; array < ARRAYS; array++)
        if (outputs >> array & 1)
            text_add(&w.source, "%s %c", listed++ ? "," : "; output", 'A' + array);
    return finish(&w, seed, DTYPE_F64);
}

seed_range support_seeds(int usual)
{
    const char *given = getenv("HBLTILE_TEST_SEEDS");
    if (!given || !*given)
        return (seed_range){0, (uint64_t)usual};
    char *rest;
    uint64_t number = strtoull(given, &rest, 10);
    return *rest == ':' ? (seed_range){number, number + strtoull(rest + 1, NULL, 10)} : (seed_range){0, number};
}
