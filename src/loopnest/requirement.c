#include "loopnest/requirement.h"

#include "loopnest/draft.h"

#include <string.h>

/* The subject follows the label, and stands between the two parts of the message. */
static const struct {
    const char *label, *before, *after;
} WORDING[REQUIREMENT_KINDS] = {
    [REQUIRE_DISTINCT_EIGENVALUES] = {"require_distinct_eigenvalues_of_", "this derivative needs an eigenvector of",
                                      "whose eigenvalue is repeated, or nearly so; such a vector has no derivative"},
    [REQUIRE_DISTINCT_SINGULAR_VALUES] = {"require_distinct_singular_values_of_",
                                          "this derivative needs a singular vector of",
                                          "whose singular value is repeated or 0, or nearly so; such a vector has no "
                                          "derivative"},
    [REQUIRE_INDEPENDENT_COLUMNS] = {"require_independent_columns_of_", "this derivative passes through the qr of",
                                     "which is rank-deficient: R is singular to working precision, so Q has no "
                                     "derivative"},
    [REQUIRE_SYMMETRY] =
        {"require_symmetric_", "this statement does not keep",
         "symmetric, as it is declared; a statement writes all elements, with no `where` for a triangle"},
    [REQUIRE_ANTISYMMETRY] =
        {"require_antisymmetric_", "this statement does not keep",
         "antisymmetric, as it is declared; a statement writes all elements, with no `where` for a triangle"},
    [REQUIRE_ORTHONORMAL] = {"require_orthonormal_", "the array",
                             "is declared orthonormal, but is not to working precision"},
    [REQUIRE_DIGITS] = {"require_digits_of_", "over half the digits of",
                        "have cancelled: it is multiplied out, since an array in it is too large to form. Use a wider "
                        "type, 'where stored', --no-optimize or --fast-math"},
};

static const value *new_value(builder *b, const char *name, int rank, dtype type)
{
    static const int64_t ones[] = {1, 1};
    return builder_new_temporary(b, &(array){.rank = rank, .shape = ones, .type = type}, name);
}

static void add_nest(arena *a, block *to, position at, nest *draft, const expr *body)
{
    draft->at = at;
    nest *n = draft_finish(a, draft, draft->references[0], body, 0, NULL);
    block_append(a, to, statement_of_nest(n));
}

/* holds[i,j] = (failures == 0); unit[i] = 1; label: solved[j] = solve(holds[i,j], unit[i]); passed = solved[0] */
const value *requirement_add(builder *b, block *to, const requirement *r)
{
    arena *a = b->arena;
    affine *zero = ARENA_NEW(a, affine, 1);
    const value *holds = new_value(b, "holds", 2, DTYPE_F64);
    nest *draft = draft_over_array(a, holds);
    add_nest(a, to, r->at, draft,
             expr_binary(a, EXPR_EQUAL, draft_read(a, draft, r->failures, zero), expr_number(a, 0)));

    /* The optimizer would make the solve a division, but it leaves one with arrays of two types alone. */
    const value *unit = new_value(b, "unit", 1, DTYPE_F32);
    add_nest(a, to, r->at, draft_over_array(a, unit), expr_number(a, 1));

    static const int loops[] = {0, 1};
    const call_operand arguments[] = {{holds, loops}, {unit, loops}};
    const call_operand solved = {new_value(b, "solved", 1, DTYPE_F64), loops + 1};
    const call test = {.kind = CALL_SOLVE,
                       .name = arena_format(a, "%s%.200s", WORDING[r->kind].label, r->subject),
                       .at = r->at,
                       .result_count = 1,
                       .argument_count = 2,
                       .results = ARENA_COPY(a, &solved, 1),
                       .arguments = ARENA_COPY(a, arguments, 2),
                       .loop_count = 2,
                       .loops = {{"i1", 1}, {"i2", 1}},
                       .rows = LOOP_BIT(0),
                       .columns = LOOP_BIT(1)};
    block_append(a, to, statement_of_call(ARENA_COPY(a, &test, 1)));

    const value *passed = new_value(b, "passed", 0, r->failures->array->type);
    draft = draft_over_array(a, passed);
    add_nest(a, to, r->at, draft, draft_read(a, draft, solved.value, zero));
    return passed;
}

bool requirement_tests_declaration(const call *c)
{
    if (c->kind != CALL_SOLVE || c->argument_count != 2)
        return false;
    const array *holds = c->arguments[0].value->array, *solved = c->results[0].value->array;
    if (array_elements(holds) != 1 || array_elements(solved) != 1 || holds->type != DTYPE_F64 ||
        solved->type != DTYPE_F64)
        return false;

    for (int k = REQUIRE_SYMMETRY; k <= REQUIRE_ORTHONORMAL; k++)
        if (strncmp(c->name, WORDING[k].label, strlen(WORDING[k].label)) == 0)
            return true;
    return false;
}

bool requirement_explain(const call *c, hbltile_diag *diag)
{
    for (int k = 0; k < REQUIREMENT_KINDS; k++) {
        const size_t length = strlen(WORDING[k].label);
        if (strncmp(c->name, WORDING[k].label, length) == 0) {
            diag_set(diag, HBLTILE_INVALID, c->at, "%s '%s' %s", WORDING[k].before, c->name + length, WORDING[k].after);
            return true;
        }
    }
    return false;
}
