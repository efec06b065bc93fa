#include "report/json.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Not json_dumps, whose result belongs to whatever allocator the host gave Jansson. */
void report_print(char **json, const json_t *root)
{
    const size_t length = json_dumpb(root, NULL, 0, 0);
    *json = calloc(length + 1, 1);
    if (!*json || length == 0 || json_dumpb(root, *json, length, 0) != length)
        arena_exhausted();
}

json_t *report_add(json_t *parent, const char *key, json_t *node)
{
    if ((key ? json_object_set_new(parent, key, node) : json_array_append_new(parent, node)) != 0)
        arena_exhausted();
    return node;
}

void report_add_text(json_t *object, const char *key, const char *words)
{
    json_t *texts = json_object_get(object, "text");
    if (!texts)
        texts = report_add(object, "text", json_object());
    report_add(texts, key, json_string(words));
}

void report_add_fractions(arena *a, json_t *parent, const char *key, const fraction *fractions, int count)
{
    json_t *list = report_add(parent, key, json_array());
    for (int f = 0; f < count; f++)
        report_add(list, NULL, json_string(fraction_text(a, fractions[f])));
}

void report_add_basis(json_t *parent, const char *key, const hbl_subgroup *h, const nest *n)
{
    json_t *basis = report_add(parent, key, json_array());
    for (int v = 0; v < h->rank; v++) {
        json_t *vector = report_add(basis, NULL, json_array());
        for (int l = 0; l < n->loop_count; l++)
            report_add(vector, NULL, json_integer(h->basis[v].at[l]));
    }
}

void report_add_indices(json_t *object, const nest *n)
{
    json_t *indices = report_add(object, "indices", json_array());
    for (int l = 0; l < n->loop_count; l++)
        report_add(indices, NULL, json_string(n->loops[l].name));
}

json_t *report_add_nest(json_t *nests, const nest *n, int64_t count)
{
    return report_add(nests, NULL,
                      json_pack("{ss si sI}", "name", n->name, "line", n->at.line, "count", (json_int_t)count));
}

json_t *report_at_least(int64_t count, double real_count)
{
    return count < INT64_MAX || real_count <= 0x1p63 ? json_integer(count) : json_real(fmin(real_count, DBL_MAX));
}

json_t *report_at_most(int64_t count)
{
    return count < INT64_MAX ? json_integer(count) : json_null();
}

json_t *report_flops(double flops)
{
    return flops < 0x1p63 ? json_integer((json_int_t)flops) : json_real(fmin(flops, DBL_MAX));
}
