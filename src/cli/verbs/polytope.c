/* `polytope`: the weights for which a nest's inequality holds. */
#include "command.h"
#include "files/c_file.h"
#include "view/answer.h"
#include "view/table.h"
#include "view/terminal.h"

enum { INDENT = 2 };

static const flag weights_flag = {.name = "--weights",
                                  .value = "LIST",
                                  .help = "test one point and find its Brascamp-Lieb constant:\n"
                                          "2/3,2/3,2/3, one for each reference, the left side first",
                                  .for_library = true};

static void print_facets(const json_t *facets)
{
    table t = {0};
    size_t f, r;
    json_t *facet, *coefficient;
    json_array_foreach (facets, f, facet) {
        table_row(&t);
        table_cell(&t, "%s", "");
        const char *plus = "";
        json_array_foreach (json_object_get(facet, "coefficients"), r, coefficient) {
            const json_int_t factor = json_integer_value(coefficient);
            if (factor == 1)
                table_append(&t, "%ss%zu", plus, r + 1);
            else if (factor)
                table_append(&t, "%s%" JSON_INTEGER_FORMAT "·s%zu", plus, factor, r + 1);
            plus = factor ? " + " : plus;
        }
        table_append(&t, " ≥ %s", answer_count(json_object_get(facet, "at_least")).text);
        table_cell(&t, "from %s", answer_text(facet, "subgroup"));
    }
    printf("\nFacets, besides 0 ≤ s ≤ 1: %zu\n", json_array_size(facets));
    table_print(&t, stdout, INDENT, TABLE_COLUMN(0));
}

static void print_vertices(const json_t *vertices)
{
    table t = {0};
    table_row(&t);
    for (size_t r = 0; r < json_array_size(json_array_get(vertices, 0)); r++)
        table_cell(&t, "s%zu", r + 1);
    size_t v, r;
    json_t *vertex, *weight;
    json_array_foreach (vertices, v, vertex) {
        table_row(&t);
        json_array_foreach (vertex, r, weight)
            table_cell(&t, "%s", json_string_value(weight));
    }
    printf("\nVertices, each proved: %zu\n", json_array_size(vertices));
    table_print(&t, stdout, INDENT, TABLE_COLUMNS_FROM(0));
}

static void print_membership(const json_t *answer)
{
    if (!json_is_true(json_object_get(answer, "member"))) {
        printf("\nThe point is outside the polytope: rank H > Σ s·rank φ(H) for H = %s.\n",
               answer_text(answer, "subgroup"));
        return;
    }
    puts("\nThe point is in the polytope, so the inequality over the integers holds with constant 1.");
    const json_t *constant = json_object_get(answer, "constant");
    if (json_is_number(constant))
        printf("Over the reals, its Brascamp-Lieb constant is %.7g.\n", json_number_value(constant));
    else
        puts("Over the reals it has no finite constant. That needs each weighted reference to have independent\n"
             "subscripts, and Σ s·rank φ to equal the number of loops.");
}

static void show(const json_t *answer)
{
    terminal_lines(stdout, 0, answer_text(answer, "statement"));
    puts("\nWeights");
    terminal_lines(stdout, INDENT, answer_text(answer, "weights"));
    const json_t *vertices = json_object_get(answer, "vertices");
    if (!vertices) {
        print_membership(answer);
    } else if (json_array_size(vertices) == 0) {
        puts("\nThe polytope is empty: some direction changes no subscript.");
    } else {
        print_facets(json_object_get(answer, "facets"));
        print_vertices(vertices);
    }
}

static int polytope(command *c)
{
    const int status = command_outcome(c, hbltile_options_set(c->options, "any-extents", "true", &c->diag));
    return status ? status : command_analyse(c, hbltile_polytope, show);
}

const verb polytope_verb = {.name = "polytope",
                            .summary = "list the feasible weights of one nest, or test one point",
                            .examples = "hbltile polytope 'C[i,j] = A[i,k] * B[k,j]'\n"
                                        "hbltile polytope 'z[i+j] += x[i] * y[j]' --weights 2/3,2/3,2/3\n",
                            .flags = (const flag *const[]){&weights_flag, C_FILE_FLAGS, &json_flag, NULL},
                            .takes_program = true,
                            .run = polytope};
