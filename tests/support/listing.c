#include "support/listing.h"

#include "ad/expand.h"
#include "base/text.h"
#include "lang/print.h"
#include "support/evaluate.h"
#include "support/passes.h"

#include <criterion/criterion.h>
#include <math.h>

const char *support_listing(arena *a, const program *p)
{
    text t = {.arena = a};
    for (int k = 0; k < p->body.count; k++)
        if (p->body.statements[k].kind == STATEMENT_NEST)
            text_add(&t, "%s%s", t.length ? "; " : "", print_nest(a, p->body.statements[k].nest));
    return text_string(&t);
}

program *support_expand(arena *a, const char *source, dtype type)
{
    hbltile_diag diag;
    program *p = ad_expand(a, support_parse(a, source, type), &diag);
    cr_assert(p, "%s, in: %s", diag.message, source);
    support_verified(p, source);
    return p;
}

const char *support_results(arena *a, const char *source, dtype type)
{
    const program *p = support_expand(a, source, type);
    void **outputs = support_evaluate(a, p, ARENA_NEW(a, void *, p->input_count));
    text t = {.arena = a};
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        text_add(&t, "%s%s =", o ? "; " : "", of->name);
        for (int64_t at = 0; at < array_elements(of); at++) {
            double x = buffer_get(of->type, outputs[o], at);
            text_add(&t, " %g", isnan(x) || x == 0 ? fabs(x) : x);
        }
    }
    return text_string(&t);
}
