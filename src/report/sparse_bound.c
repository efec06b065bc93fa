#include "report/sparse_bound.h"

#include "base/integer.h"
#include "lang/print.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "report/forms.h"

#include <string.h>

static bool is_counted_input(const program_forms *p, const value *v)
{
    bool found = false;
    for (int i = 0; i < p->written->input_count; i++)
        found |= p->written->inputs[i].value == v || p->analysed->inputs[i].value == v;
    return found && v->array->counted;
}

/* If the domain is just the entries of an input, each of them has an iteration, which must load its value. */
static int64_t compulsory_bytes(arena *a, const program_forms *p, const nest *n)
{
    const nest_support found = support_of_nest(a, n);
    if (!found.domain || found.domain->kind != SUPPORT_ENTRIES || n->constraint_count || n->exclusion_count ||
        loops_are_empty(all_loops(n), n))
        return 0;
    const reference *listed = &n->references[found.domain->reference];
    bool is_read = false;
    for (const operation *op = found.tape.operations; op < found.tape.operations + found.tape.count; op++)
        is_read |= op->kind == EXPR_READ && reference_equal(&n->references[op->reference], listed);
    const array *of = listed->value->array;
    return is_read && reference_covers_array(listed, n) && is_counted_input(p, listed->value)
               ? saturating_mul((int64_t)of->entries, dtype_bytes(of->type))
               : 0;
}

static void add_sparse_names(const nest *n, json_t *names)
{
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        bool is_new = of->sparse_axes;
        for (size_t k = 0; k < json_array_size(names); k++)
            is_new = is_new && strcmp(json_string_value(json_array_get(names, k)), of->name) != 0;
        if (is_new)
            report_add(names, NULL, json_string(of->name));
    }
}

void sparse_bound_add(arena *a, const program_forms *p, const nest *n, const level_list *levels, bool worded,
                      json_t *object)
{
    static const char *const unknown[] = {"iterations", "exponent", "weights", "subgroups"};
    report_add_indices(object, n);
    add_sparse_names(n, report_add(object, "sparse", json_array()));
    for (size_t k = 0; k < sizeof unknown / sizeof *unknown; k++)
        report_add(object, unknown[k], json_null());
    if (worded)
        report_add_text(object, "statement", print_nest(a, n));
    const json_int_t bytes = compulsory_bytes(a, p, n);
    json_t *list = report_add(object, "levels", json_array());
    for (int l = 0; l < levels->count; l++)
        report_add(list, NULL,
                   json_pack("{sI sI ss}", "capacity_bytes", (json_int_t)levels->bytes[l], "lower_bound_bytes", bytes,
                             "regime", "compulsory"));
}

bool sparse_bound_refuse(const nest *n, const char *verb, hbltile_diag *diag)
{
    for (int r = n->reference_count - 1; r >= 0; r--)
        if (n->references[r].value->array->sparse_axes)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at, "%s is for dense arrays, but '%s' is sparse", verb,
                             n->references[r].value->array->name);
    return true;
}
