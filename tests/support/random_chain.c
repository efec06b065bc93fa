#include "base/random.h"
#include "base/text.h"
#include "support/random_program.h"

#include <string.h>

/* Layer # makes h# from the last one's result @ and from an earlier one's, $. */
static const char *const layers[] = {
    "y#[n,i,k] = @[n,i,c] * W[c,k]; h#[n,i,k] = tanh(y#[n,i,k])",
    "m#[n,i] max= @[n,i,c]; e#[n,i,c] = exp(@[n,i,c] - m#[n,i]); z#[n,i] = e#[n,i,c]; h#[n,i,c] = e#[n,i,c] / z#[n,i]",
    "u#[n,i] = @[n,i,c] / len(c); h#[n,i,c] = (@[n,i,c] - u#[n,i]) * b[c] + $[n,i,c]",
    "s#[n,i,j] = @[n,i,c] * $[n,j,c] / 9; h#[n,i,c] = sin(s#[n,i,j]) * @[n,j,c] / 9",
    ("s#[n,i,j] = @[n,i,c] * $[n,j,c] where j <= i; t#[n,i,j] = cos(s#[n,i,j]) where j <= i and i - j < 7;"
     "h#[n,i,c] = 0.2 * t#[n,i,j] * $[n,j,c] where j <= i"),
    "v#[n,i] = @[n,i,c]^2; h#[n,i,c] = @[n,i,c] / sqrt(v#[n,i] + 1) * b[c]",
    "z#[n,i] = exp(@[n,i,c]); w#[c] = exp(@[n,i,c]) / 99; h#[n,i,c] = exp(@[n,i,c]) / z#[n,i] * $[n,i,c]",
    "y#[n,i] = cos(@[n,i,c]) * $[n,i,c]; t#[n,i] = tanh(y#[n,i]); h#[n,i,c] = cos(@[n,i,c]) * t#[n,i] + cos(@[n,i,0])",
    "h#[n,i,c] = 0.5 * @[n,i+r-1,c] * F[r]",
    "h#[n,i,c] = 0.5 * (@[n,i-2,c] + @[n,i+1,c+1]) - 0.3 * $[n-1,i,c]",
    "p#[n,v,c] max= @[n,2*v+r,c]; h#[n,i,c] = 0.2 * p#[n,v,c] * G[v,i]",
    "y#[c,n,i] = @[n,i,c] * b[c]; y#[c,n,i] += 0.2 * $[n,i,k] * W[k,c]; h#[n,i,c] = y#[c,n,i] * cos(y#[c,n,i])",
    "a#[c] = @[n,i,c] / 99; h#[n,i,c] = sin(@[n,i,c] - a#[c] + value(i))",
    "h#[n,i,c] = @[n,i,c]; h#[n,1,c] = $[n,0,c] * b[2]; h#[n,i,c] += 0.2 * $[n,i,k] * W[c,k] where k <= c",
    "h#[n,i,c] = 0.5 * @[n,len(i)-1-i,c] + 0.5 * $[n,i,c]"};

void support_add_layer(text *t, const char *form, int layer, int earlier)
{
    for (const char *c = form; *c; c++)
        if (strchr("#@$", *c))
            text_add(t, "%s%d", *c == '#' ? "" : "h", *c == '#' ? layer : *c == '@' ? layer - 1 : earlier);
        else
            text_add(t, "%c", *c);
    text_add(t, "\n");
}

const char *support_random_chain(arena *a, uint64_t *state)
{
    static const char *const endings[] = {"output out", "output out, h1", "total[c] = out[n,i,c]^2; output total",
                                          "g = vjp(out, h0, seed); output g",
                                          "loss = out[n,i,c]^2 + W[c,k]^2; g = grad(loss, W); output loss, g"};
    const int ending = (int)random_between(state, 0, sizeof endings / sizeof *endings - 1);
    const int depth = (int)random_between(state, 2, ending < 3 ? 3 : 2);
    const int rows = (int)random_between(state, 9, 70), columns = (int)random_between(state, 3, 37);
    const bool repeats = ending < 3 && random_between(state, 0, 4) == 0;

    text t = {.arena = a};
    text_add(&t, "size n = %d; size i, j = %d; size v = %d; size c, k = %d; size r = 3; array b[c]\n",
             (int)random_between(state, 1, 5), rows, rows / 2, columns);
    for (int layer = 0; layer <= depth; layer++)
        text_add(&t, "array h%d[n,i,c] pad 0\n", layer);
    text_add(&t, "%s", repeats ? "repeat 2 {\n" : "");
    for (int layer = 1; layer <= depth; layer++) {
        const char *form = layers[random_between(state, 0, sizeof layers / sizeof *layers - 1)];
        support_add_layer(&t, form, layer, (int)random_between(state, 0, layer - 1));
    }
    if (repeats)
        text_add(&t, "h0[n,i,c] = h%d[n,i,c] }\n", depth);
    text_add(&t, "out[n,i,c] = h%d[n,i,c] * b[c]\n%s\n", repeats ? 0 : depth, endings[ending]);
    return text_string(&t);
}
