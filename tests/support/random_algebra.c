/* An array's shape is a word over the kinds of axis: "ab" has an axis of each of the first two extents. Index a2 is the
 * third of kind a. Inputs are named after their shapes, so a few of them meet again and again. */
#include "support/random_algebra.h"

#include "base/random.h"
#include "base/text.h"

#include <stdbool.h>
#include <string.h>

enum { KINDS = 3, INDICES_OF_A_KIND = 3, MAX_RANK = 4, MAX_ARRAYS = 64 };

typedef struct {
    const char *name;
    char shape[MAX_RANK + 1];
    bool is_smooth; /* derivatives may pass through it */
} known_array;

typedef struct {
    arena *arena;
    uint64_t state;
    text source;
    int count, names, depth;
    known_array arrays[MAX_ARRAYS];
    bool is_smooth; /* of the statement being written */
} author;

static int below(author *w, int bound)
{
    return (int)random_between(&w->state, 0, bound - 1);
}

static bool one_in(author *w, int chances)
{
    return below(w, chances) == 0;
}

static known_array random_shape(author *w, int most_rank)
{
    known_array made = {.is_smooth = true};
    const int rank = one_in(w, 8) ? 0 : 1 + below(w, most_rank);
    for (int axis = 0; axis < rank; axis++)
        made.shape[axis] = (char)('a' + below(w, one_in(w, 2) ? 1 : KINDS));
    return made;
}

static known_array input_of(author *w, known_array shaped)
{
    shaped.name = arena_format(w->arena, "%c%s", 'X' + below(w, 2), shaped.shape);
    return shaped;
}

static known_array any_array(author *w)
{
    if (!w->count || one_in(w, 3))
        return input_of(w, random_shape(w, 3));
    const known_array found = w->arrays[w->count - 1 - below(w, one_in(w, 2) || w->count < 3 ? w->count : 3)];
    w->is_smooth &= found.is_smooth;
    return found;
}

/* With indices that differ, counted from `first`; or with random ones, if that is negative. */
static const char *subscripted(author *w, const known_array *of, int first)
{
    text t = {.arena = w->arena};
    int used[KINDS] = {0};
    text_add(&t, "%s", of->name);
    const int start = first < 0 ? below(w, INDICES_OF_A_KIND) : first, stride = first < 0 ? 1 + below(w, 2) : 1;
    for (const char *kind = of->shape; *kind; kind++) {
        const int number = start + stride * used[*kind - 'a']++;
        text_add(&t, "%c%c%d", kind == of->shape ? '[' : ',', *kind,
                 first >= 0      ? number
                 : one_in(w, 12) ? 0
                                 : number % INDICES_OF_A_KIND);
    }
    text_add(&t, "%s", *of->shape ? "]" : "");
    return text_string(&t);
}

static const char *any_read(author *w)
{
    const known_array read = any_array(w);
    return subscripted(w, &read, -1);
}

static const char *any_factor(author *w)
{
    const char kind = (char)('a' + below(w, KINDS));
    const int index = below(w, INDICES_OF_A_KIND);
    switch (below(w, 20)) {
    case 0:
    case 1:
        return arena_format(w->arena, "(value(%c%d) == value(%c%d))", kind, index, kind, below(w, INDICES_OF_A_KIND));
    case 2:
    case 3: {
        const char *first = any_read(w), *second = any_read(w);
        return arena_format(w->arena, "(%s %c %s)%s", first, "+-"[below(w, 2)], second, one_in(w, 3) ? "^2" : "");
    }
    case 4:
        return arena_format(w->arena, "sin(%s)", any_read(w));
    case 5:
        return arena_format(w->arena, "1 / (2 + cos(%s))", any_read(w));
    case 6:
        return arena_format(w->arena, "Padded[%c%d + a0 - 1]", kind, index);
    default:
        return any_read(w);
    }
}

static bool mentions(const char *part, char kind, int index)
{
    const char name[] = {kind, (char)('0' + index), 0};
    return strstr(part, name) != NULL;
}

/* With its sum spelled out, and scaled so that values stay moderate. */
static const char *summed(author *w, const char *product, const char *left)
{
    text indices = {.arena = w->arena};
    int count = 0;
    for (int kind = 'a'; kind < 'a' + KINDS; kind++)
        for (int index = 0; index < INDICES_OF_A_KIND; index++)
            if (mentions(product, (char)kind, index) && !mentions(left, (char)kind, index))
                text_add(&indices, "%s%c%d", count++ ? ", " : "", kind, index);
    if (!count)
        return product;
    return arena_format(w->arena, "sum(%s: %s%s)", text_string(&indices), count > 2 ? "0.125 * " : "", product);
}

static const char *any_sum(author *w, const char *left)
{
    text sum = {.arena = w->arena};
    const char *common = any_factor(w), *last = NULL;
    for (int terms = one_in(w, 2) ? 1 : 2 + below(w, 3); terms > 0; terms--) {
        text product = {.arena = w->arena};
        text_add(&product, "%s%s", one_in(w, 4) ? "0.5 * " : "", one_in(w, 2) ? common : any_factor(w));
        const bool is_long = one_in(w, 30);
        w->is_smooth &= !is_long; /* its derivative would be past the limit on references */
        for (int more = is_long ? 13 : below(w, 4); more > 0; more--)
            text_add(&product, " * %s", more > 4 ? "Xaa[a1,a2]" : any_factor(w));
        last = last && one_in(w, 6) ? last : summed(w, text_string(&product), left);
        text_add(&sum, "%s%s", !sum.length ? "" : one_in(w, 2) ? " + " : " - ", last);
    }
    return text_string(&sum);
}

static known_array *declare(author *w, known_array shaped)
{
    shaped.name = arena_format(w->arena, "T%c%c", 'A' + w->names / 26, 'A' + w->names % 26);
    w->names++;
    shaped.is_smooth = w->is_smooth;
    w->arrays[w->count] = shaped;
    return &w->arrays[w->count++];
}

static void assign(author *w)
{
    known_array shaped = random_shape(w, 3);
    shaped.name = "";
    const char *left = subscripted(w, &shaped, 0), *right = any_sum(w, left);
    const char *name = declare(w, shaped)->name;
    text_line(&w->source, "%s%s = %s", name, left, right);
    if (one_in(w, 8))
        text_line(&w->source, "%s%s = %s", declare(w, shaped)->name, left, right);
}

static void update(author *w)
{
    known_array *target = &w->arrays[below(w, w->count)];
    const char *left = subscripted(w, target, one_in(w, 4) ? -1 : 0), *right = any_sum(w, left);
    static const char *const forms[] = {"+= ", "-= ", "= ", "= sin(", "max= sin("};
    const int form = w->depth ? 3 : below(w, 5);
    text_line(&w->source, "%s %s%s%s", left, forms[form], right, form >= 3 ? ")" : "");
    for (int k = 0; k < w->count; k++) /* what they read may be gone */
        w->arrays[k].is_smooth = false;
}

/* Into a padded array, so that some points are dropped and others collide. */
static void write_part(author *w)
{
    static const char *const lefts[] = {"[0, a0]", "[a0 - 1, b0]", "[a0 + b0, 1]", "[b0, 2 * a0]"};
    const char *left = lefts[below(w, 4)], *right = any_sum(w, left);
    text_line(&w->source, "Part%s %s %s", left, one_in(w, 2) ? "=" : "+=", right);
    w->is_smooth = false;
    text_line(&w->source, "%s[a0,b0] = Part[a0,b0] + Part[b0 + 1,a0]", declare(w, (known_array){.shape = "ab"})->name);
}

static void differentiate(author *w)
{
    const known_array of = w->arrays[w->count - 1];
    known_array by = {"Xaa", "aa", true}, result = of;
    if (!of.is_smooth || w->depth)
        return;
    const int kind = below(w, strlen(of.shape) <= MAX_RANK - 2 ? 3 : 2);
    if (kind == 0) {
        text_line(&w->source, "%s = vjp(%s, Xaa, Seed%s)", declare(w, by)->name, of.name, of.shape);
    } else if (kind == 1) {
        text_line(&w->source, "%s = jvp(%s, Xaa, Yaa)", declare(w, result)->name, of.name);
    } else {
        memcpy(result.shape + strlen(result.shape), "aa", 3);
        text_line(&w->source, "%s = jacobian(%s, Xaa)", declare(w, result)->name, of.name);
    }
}

/* Each is regular, since Ma and Mb have dominant diagonals, and Gram matrices are not negative. */
static void solve(author *w)
{
    static const char *const matrices[] = {
        "3 * Ma[a0,a1] * Mb[b0,b1]",
        "Ia[a0,a1] * Mb[b0,b1] / (2 + cos(X))",
        "Ia[a0,a1] * Xcb[c0,b0] * Xcb[c0,b1] + 0.5 * Ia[a0,a1] * Ib[b0,b1]",
        "Ia[a0,a1] * (Mb[b0,b1] + 0.5 * Xabb[a0,b0,b1])",
        "Ia[a0,a1] * Ib[b0,b1] * (2 + Xab[a0,b0])",
        "Ma[a1,a0] * Mb[b0,b1] + 0.5 * Ma[a1,a0] * Ybb[b0,b1]",
        "Ma[a0,a1] * Mb[b0,b1] + 0.25 * Xaa[a0,a1] * Ybb[b0,b1]",
        "Xca[c0,a0] * Xca[c0,a1] * Xcb[c1,b0] * Xcb[c1,b1] + 0.5 * Ia[a0,a1] * Ib[b0,b1]",
        "2 * Ia[a0,a1] * Ib[b0,b1]"};
    const char *own = any_sum(w, "a0 b0"), *matrix = matrices[below(w, sizeof matrices / sizeof *matrices)];
    w->is_smooth = false;
    const char *name = declare(w, (known_array){.shape = "ab"})->name;
    text_line(&w->source, "K%s[a0,b0,a1,b1] = %s", name, matrix);
    text_line(&w->source, "B%s[a0,b0] = %s%s", name, own,
              one_in(w, 2) ? "" : arena_format(w->arena, " + K%s[a0,b0,a1,b1] * Yab[a1,b1]", name));
    if (one_in(w, 2)) {
        text_line(&w->source, "%s = solve(K%s, B%s)", name, name, name);
        return;
    }
    text_line(&w->source, "I%s = inverse(K%s)", name, name);
    text_line(&w->source, "%s[a1,b1] = I%s[%s] * B%s[a0,b0]", name, name, one_in(w, 4) ? "a0,b0,a1,b1" : "a1,b1,a0,b0",
              name);
    if (one_in(w, 2))
        text_line(&w->source, "%s = inverse(I%s)", declare(w, (known_array){.shape = "abab"})->name, name);
}

/* Extent a is at least extent b. */
static void factorize(author *w)
{
    w->is_smooth = false;
    const bool square = one_in(w, 2);
    const char *name = declare(w, square ? (known_array){.shape = "aa"} : (known_array){.shape = "ab"})->name;
    text_line(&w->source, square ? "%s[a0,a1], R%s[a1,a2] = qr(Ma[a0,a2])" : "%s[a0,b0], R%s[b0,b1] = qr(Xab[a0,b1])",
              name, name);
}

static void write_statements(author *w, int count);

static void repeat(author *w)
{
    const int outside = w->count;
    text_open(&w->source, "repeat %d%s", below(w, 4), one_in(w, 4) ? " until X < Y" : "");
    w->depth++;
    write_statements(w, 1 + below(w, 3));
    const char *last = any_read(w);
    known_array *target = &w->arrays[below(w, outside)];
    const char *left = subscripted(w, target, 0);
    text_line(&w->source, "%s = sin(%s + %s)", left, left, summed(w, last, left));
    w->depth--;
    text_close(&w->source);
    w->count = outside;
    for (int k = 0; k < w->count; k++)
        w->arrays[k].is_smooth = false;
}

static void write_statements(author *w, int count)
{
    for (; count > 0 && w->count < MAX_ARRAYS - 2; count--) {
        const int choice = w->count ? below(w, 16) : 0;
        w->is_smooth = true;
        if (choice == 7 && !w->depth)
            write_part(w);
        else if (choice < 8 || (choice == 15 && w->depth > 1))
            assign(w);
        else if (choice < 10)
            update(w);
        else if (choice < 12)
            differentiate(w);
        else if (choice < 14)
            solve(w);
        else if (choice == 14)
            factorize(w);
        else
            repeat(w);
    }
}

const char *support_random_algebra(arena *a, uint64_t seed)
{
    author w = {.arena = a, .state = seed, .source.arena = a};
    const int b = 1 + below(&w, 3), extents[] = {b + below(&w, 3), b, 1 + below(&w, 4)};
    for (int kind = 0; kind < KINDS; kind++)
        text_line(&w.source, "size %c0, %c1, %c2, %c3 = %d", "abc"[kind], "abc"[kind], "abc"[kind], "abc"[kind],
                  extents[kind]);
    text_line(&w.source, "array Part[7,7] pad 0; Part[a0,a1] = Xaa[a1,a0]");
    text_line(&w.source, "array Padded[3] pad %d", below(&w, 2));
    text_line(&w.source, "Ia[a0,a1] = (value(a0) == value(a1)); Ib[b0,b1] = (value(b0) == value(b1))");
    text_line(&w.source, "Ma[a0,a1] = Xaa[a0,a1] + Yaa[a0,a1] / 4 + 8 * (value(a0) == value(a1))");
    text_line(&w.source, "Mb[b0,b1] = Xbb[b0,b1] + 8 * (value(b0) == value(b1))");
    write_statements(&w, 2 + below(&w, 9));
    text_add(&w.source, "output %s", w.arrays[w.count - 1].name);
    for (int k = 0; k < w.count - 1; k++)
        if (one_in(&w, 4))
            text_add(&w.source, ", %s", w.arrays[k].name);
    return text_string(&w.source);
}
