/* The polytope of one nest's feasible weights, or one point's place in it. */
#include "hbl/polytope.h"
#include "base/text.h"
#include "lang/print.h"
#include "report/answers.h"
#include "report/json.h"
#include "report/listing.h"

#include <string.h>

/* "span(i, j-k)": an index stands for the direction in which it alone grows. */
static const char *subgroup_text(arena *a, const hbl_subgroup *h, const nest *n)
{
    text span = {.arena = a};
    for (int v = 0; v < h->rank; v++) {
        affine direction = {0};
        memcpy(direction.coefficient, h->basis[v].at, sizeof direction.coefficient);
        text_add(&span, "%s%s", v ? ", " : "", print_affine(a, &direction, n));
    }
    return arena_format(a, "span(%s)", text_string(&span));
}

static bool add_polytope(arena *a, const nest *n, bool worded, json_t *root, hbltile_diag *diag)
{
    hbl_polytope polytope;
    if (!hbl_polytope_of(a, n, &polytope, diag))
        return false;
    json_t *facets = report_add(root, "facets", json_array());
    for (int f = 0; f < polytope.facet_count; f++) {
        json_t *facet = report_add(facets, NULL, json_object());
        json_t *coefficients = report_add(facet, "coefficients", json_array());
        for (int r = 0; r < n->reference_count; r++)
            report_add(coefficients, NULL, json_integer(polytope.facets[f].coefficients[r]));
        report_add(facet, "at_least", json_integer(polytope.facets[f].at_least));
        if (worded)
            report_add_text(facet, "subgroup", subgroup_text(a, &polytope.facets[f].subgroup, n));
    }
    json_t *vertices = report_add(root, "vertices", json_array());
    for (int v = 0; v < polytope.vertex_count; v++)
        report_add_fractions(a, vertices, NULL, polytope.vertices[v], n->reference_count);
    return true;
}

static bool add_membership(arena *a, const nest *n, const settings *o, json_t *root, hbltile_diag *diag)
{
    hbl_membership answer;
    if (!hbl_membership_of(a, n, o->weights.weights, o->weights.count, &answer, diag))
        return false;
    report_add(root, "member", json_boolean(answer.member));
    if (answer.member)
        report_add(root, "violated_by", json_null());
    else
        report_add_basis(root, "violated_by", &answer.violated, n);
    report_add(root, "constant", answer.has_constant ? json_real(answer.constant) : json_null());
    if (o->describe && !answer.member)
        report_add_text(root, "subgroup", subgroup_text(a, &answer.violated, n));
    return true;
}

static void add_nest_text(arena *a, const nest *n, json_t *root)
{
    report_add_text(root, "statement", print_nest(a, n));
    text weights = {.arena = a};
    for (int r = 0; r < n->reference_count; r++)
        text_line(&weights, "s%d for %s", r + 1, print_reference(a, &n->references[r], n));
    report_add_text(root, "weights", text_string(&weights));
}

bool report_polytope(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    listing list;
    if (!listing_of_statements(a, p, o, &list, diag))
        return false;
    if (list.count != 1)
        return DIAG_FAIL(diag, HBLTILE_INVALID, list.count ? list.nests[1]->at : NOWHERE,
                         "a polytope belongs to one nest, but this program has %d; give one statement, whose terms "
                         "sum over the same indices",
                         list.count);
    const nest *n = list.nests[0];
    report_add_indices(root, n);
    if (o->describe && n->body)
        add_nest_text(a, n, root);
    return (o->weights.count ? add_membership(a, n, o, root, diag) : add_polytope(a, n, o->describe, root, diag)) ||
           listing_blame(n, diag);
}
