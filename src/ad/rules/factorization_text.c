#include "ad/rules/factorization_text.h"

#include "base/integer.h"
#include "lang/parse.h"
#include "loopnest/copier.h"

#include <inttypes.h>
#include <string.h>

/* A quotient by a difference of values has a relative error of a rounding over `half`, or over `noise`, at worst. */
static const struct {
    double half, noise;
} PRECISION[] = {[DTYPE_F64] = {0x1p-26, 0x1p-33}, [DTYPE_F32] = {0x1p-13, 0x1p-17}};

const program *factorization_text_parse(const factorization_text *t, const char *statements)
{
    expansion *x = t->expansion;
    const call *c = t->call;
    const int64_t rows = call_extent(c, c->rows), columns = call_extent(c, c->columns);
    const bindings given = {.default_type = call_compute_type(c)};
    const char *source = arena_format(
        x->arena,
        "size n = %" PRId64 "; size i = %" PRId64 "; size j = %" PRId64 "; size a = %" PRId64 "; size m, k = %" PRId64
        "; const tall = %d; const wide = %d; const half = 1 / %" PRId64 "; const noise = 1 / %" PRId64 "\n%s",
        call_extent(c, c->batch), rows, columns, min64(rows, columns), call_extent(c, c->extra), rows > columns,
        columns > rows, (int64_t)(1 / PRECISION[given.default_type].half),
        (int64_t)(1 / PRECISION[given.default_type].noise), statements);
    const program *p = loopnest_parse(x->arena, source, strlen(source), &given, x->diag);
    if (!p)
        diag_set(x->diag, HBLTILE_UNSUPPORTED, x->at, "the %s on line %d is too large to differentiate",
                 call_function_name(c->kind), c->at.line);
    return p;
}

const value *factorization_text_find(const factorization_text *t, const char *name)
{
    return table_find(&t->values, name, strlen(name));
}

void factorization_text_bind(factorization_text *t, const char *name, const value *v)
{
    *table_slot(&t->values, name, strlen(name)) = (void *)v;
}

const value *factorization_text_new(factorization_text *t, const array *model)
{
    expansion *x = t->expansion;
    const value *earlier = factorization_text_find(t, model->name);
    const char *name = arena_format(x->arena, "%s_%s", call_function_name(t->call->kind), model->name);
    const value *v = expansion_new_value(x, earlier ? earlier->array : expansion_new_array(x, model, name));
    factorization_text_bind(t, model->name, v);
    return v;
}

static const value *import_value(void *context, const value *model)
{
    return factorization_text_new(context, model->array);
}

void factorization_text_add(factorization_text *t, const program *p)
{
    expansion *x = t->expansion;
    copier names = {x->arena, {.arena = x->arena}, .new_value = import_value, .context = t};
    for (const program_input *input = p->inputs; input < p->inputs + p->input_count; input++)
        copier_bind(&names, input->value, factorization_text_find(t, input->value->array->name));

    for (int k = 0; k < p->body.count; k++) {
        const statement s = copier_statement(&names, &p->body.statements[k]);
        if (s.kind == STATEMENT_NEST) {
            s.nest->at = x->at;
            s.nest->name = s.nest->references[0].value->array->name;
        } else {
            s.call->at = x->at;
            s.call->name = s.call->results[0].value->array->name;
        }
        expansion_add_statement(x, s);
    }
}

bool factorization_text_run(factorization_text *t, const char *statements)
{
    const program *p = factorization_text_parse(t, statements);
    if (p)
        factorization_text_add(t, p);
    return p;
}
