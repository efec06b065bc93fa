#include "hbl/lp.h"

#include <glpk.h>

enum { MAX_PIVOTS = 20000 };

void lp_add_row(lp *p, const double *coefficients, double limit)
{
    const double *copy = ARENA_COPY(p->arena, coefficients, p->column_count);
    *ARENA_PUSH(p->arena, p->rows, p->row_count) = (struct lp_row){copy, limit};
}

/* GLPK counts from 1, and aborts when asked for no rows or no columns. */
static glp_prob *load(const lp *p)
{
    int *columns = ARENA_NEW(p->arena, int, p->column_count + 1);
    double *entries = ARENA_NEW(p->arena, double, p->column_count + 1);
    glp_prob *problem = glp_create_prob();
    glp_set_obj_dir(problem, GLP_MAX);
    if (p->column_count)
        glp_add_cols(problem, p->column_count);
    for (int c = 0; c < p->column_count; c++) {
        int kind = p->upper && p->upper[c] > 0 ? GLP_DB : GLP_FX;
        glp_set_col_bnds(problem, c + 1, p->upper ? kind : GLP_LO, 0, p->upper ? p->upper[c] : 0);
        glp_set_obj_coef(problem, c + 1, p->objective[c]);
    }
    if (p->row_count)
        glp_add_rows(problem, p->row_count);
    for (int r = 0; r < p->row_count; r++) {
        int length = 0;
        for (int c = 0; c < p->column_count; c++) {
            if (p->rows[r].coefficients[c] != 0) {
                columns[++length] = c + 1;
                entries[length] = p->rows[r].coefficients[c];
            }
        }
        glp_set_mat_row(problem, r + 1, length, columns, entries);
        glp_set_row_bnds(problem, r + 1, GLP_UP, 0, p->rows[r].limit);
    }
    return problem;
}

bool lp_solve(const lp *p, bool exact_basis, lp_solution *solution)
{
    *solution = (lp_solution){ARENA_NEW(p->arena, double, p->column_count), ARENA_NEW(p->arena, double, p->row_count),
                              ARENA_NEW(p->arena, bool, p->column_count), ARENA_NEW(p->arena, bool, p->row_count)};
    /* GLPK's environment is per thread and would leak when the thread ends. One that the host made is left alone. */
    const bool own_environment = glp_init_env() == 0;
    glp_prob *problem = load(p);
    glp_smcp options;
    glp_init_smcp(&options);
    options.msg_lev = GLP_MSG_OFF;
    options.it_lim = MAX_PIVOTS;
    bool solved = glp_simplex(problem, &options) == 0;
    if (exact_basis && p->row_count && p->column_count)
        solved = glp_exact(problem, &options) == 0;
    solved = solved && glp_get_status(problem) == GLP_OPT;
    for (int c = 0; c < p->column_count; c++) {
        solution->x[c] = glp_get_col_prim(problem, c + 1);
        solution->column_is_basic[c] = glp_get_col_stat(problem, c + 1) == GLP_BS;
    }
    for (int r = 0; r < p->row_count; r++) {
        solution->prices[r] = glp_get_row_dual(problem, r + 1);
        solution->row_is_basic[r] = glp_get_row_stat(problem, r + 1) == GLP_BS;
    }
    glp_delete_prob(problem);
    if (own_environment)
        glp_free_env();
    return solved;
}
