#include "support/random_matrices.h"

#include "base/text.h"

#include <stdbool.h>

/* On square matrices of one size, which are A, B and those that earlier statements made. */
static void add_random_statement(text *out, uint64_t *seed, int made, bool in_loop)
{
    static const char *const names[] = {"A", "B", "C", "D", "E", "F"};
    const bool updates = made > 2 && random_bits(seed) % 3 == 0;
    const char *left = names[updates ? made - 1 : made], *sign = updates ? "+=" : "=";
    const char *x = names[random_bits(seed) % 2 ? made - 1 : random_between(seed, 0, made - 1)];
    const char *y = names[random_between(seed, 0, made - 1)];
    if (updates)
        text_line(out, "%s[i,j] = %s[i,j]", names[made], left);

    switch (random_between(seed, 0, in_loop ? 9 : 6)) {
    case 0:
        text_line(out, "%s[i,j] %s %s(%s[%s])", left, sign, PICK(seed, "", "exp"), x, PICK(seed, "i,j", "j,i", "i,0"));
        break;
    case 1:
        text_line(out, "%s[i,j] %s %s[i,j] %s %s[%s]", left, sign, x, PICK(seed, "+", "*"), y,
                  PICK(seed, "i,j", "j,i"));
        break;
    case 7:
    case 8:
        text_line(out, "%s[i,j] %s %s[i,t] * %s[%s] %s", left, sign, x, y, PICK(seed, "t,j", "j,t"),
                  PICK(seed, "", "where i > t and j > t", "where j > t and i >= j"));
        break;
    case 9:
        text_line(out, "%s[i,0] %s %s[i,k] * %s[k,0]", left, sign, y, x);
        break;
    default:
        text_line(out, "%s[i,j] %s %s[%s] * %s[%s] %s", left, sign, x, PICK(seed, "i,k", "k,i"), y,
                  PICK(seed, "k,j", "j,k"), PICK(seed, "", "", "", "where j <= i", "where k != i"));
    }
}

const char *support_random_matrices(arena *a, uint64_t seed, int side, int most_statements)
{
    text out = {.arena = a};
    const int count = (int)random_between(&seed, 1, most_statements), last = 'A' + count + 1;
    const bool has_loop = random_bits(&seed) % 3 == 0;
    text_line(&out, "size i, j, k, t = %d", side);
    for (int name = 'A'; name <= last; name++)
        text_line(&out, "array %c[i,j]%s", name, random_bits(&seed) % 8 ? "" : " f32");
    text_add(&out, "first = B[0,0]\n%s", has_loop ? "for t {\n" : "");
    for (int k = 0; k < count; k++)
        add_random_statement(&out, &seed, k + 2, has_loop);
    if (has_loop)
        text_line(&out, "A[i,j] %s %c[i,j]\n}", PICK(&seed, "=", "+="), last);

    if (random_bits(&seed) % 4 == 0)
        text_line(&out, "loss = first + %c[i,j]^2; G = grad(loss, B); output G", last);
    else
        text_line(&out, "output %c%s%s", last, count > 1 && random_bits(&seed) % 2 ? ", C" : "", has_loop ? ", A" : "");
    return text_string(&out);
}
