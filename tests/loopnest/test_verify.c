/* The verifier accepts a program as it is parsed, and names the rule once a test has broken it. */
#include "loopnest/verify.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <string.h>

static arena memory;
static program *p;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(verify, .fini = release, .timeout = 60);

/* Gives the program's statements. */
static statement *parse(const char *source)
{
    p = support_parse(&memory, source, DTYPE_F64);
    return p->body.statements;
}

static void expect_fault(const char *words)
{
    hbltile_diag diag = {0};
    cr_expect(!program_verify(&memory, p, &diag) && strstr(diag.message, words), "wanted \"%s\", got \"%s\"", words,
              diag.message);
}

static statement *first_of_kind(const block *b, statement_kind kind)
{
    for (int k = 0; k < b->count; k++)
        if (b->statements[k].kind == kind)
            return &b->statements[k];
    cr_assert_fail("no such statement");
    return NULL;
}

/* Gives the value an array of its own, to be changed. */
static array *own_array(const value *v)
{
    array *copy = ARENA_COPY(&memory, v->array, 1);
    p->values[v->id]->array = copy;
    return copy;
}

#define CHAIN "size i = 4; y[i] = 2 * x[i]\nz[i] = y[i] + 1"

Test(verify, a_value_is_made_once_and_before_it_is_read)
{
    statement *s = parse(CHAIN);
    s[1] = s[0];
    expect_fault("'y' (value 1) is made twice");

    s = parse(CHAIN);
    s[0] = s[1];
    expect_fault("'y' (value 1) is read before it is made");
    hbltile_diag diag;
    cr_expect(!program_verify(&memory, p, &diag) && diag.line == 2);

    s = parse(CHAIN);
    s[1].nest->references[1].value = s[1].nest->references[0].value;
    expect_fault("'z' (value 2) is read before it is made");

    parse(CHAIN);
    p->body.count = 1; /* the output is never made */
    expect_fault("'z' (value 2) is read before it is made");

    s = parse(CHAIN);
    s[0].nest->references[0].value = p->inputs[0].value;
    expect_fault("'x' (value 0) is made twice");
}

Test(verify, a_value_is_listed_under_its_id)
{
    parse(CHAIN);
    p->values[1]->id = 2;
    expect_fault("value 1 has another id");

    parse(CHAIN);
    p->value_count--;
    expect_fault("'z' is not the program's value 2");

    reference *read = &parse(CHAIN)[1].nest->references[1];
    read->value = ARENA_COPY(&memory, read->value, 1);
    expect_fault("'y' is not the program's value 1");
}

Test(verify, a_subscript_leaves_only_a_padded_array)
{
    parse(CHAIN)[0].nest->references[1].subscripts[0].constant = 1;
    expect_fault("subscript 1 of 'x' leaves the array");

    parse(CHAIN)[0].nest->references[0].subscripts[0].constant = -1;
    expect_fault("subscript 1 of 'y' leaves the array");

    parse(CHAIN)[0].nest->references[1].subscripts[0].constant = 1;
    own_array(p->inputs[0].value)->padded = true;
    cr_expect(program_verify(&memory, p, NULL));
}

Test(verify, a_nest_uses_only_its_own_loops_and_references)
{
    parse(CHAIN)[0].nest->references[1].subscripts[0].coefficient[1] = 1;
    expect_fault("a loop that its statement lacks");

    parse(CHAIN)[0].nest->body = expr_unary(&memory, EXPR_EXP, expr_read(&memory, 2));
    expect_fault("reads reference 2");

    parse(CHAIN)[0].nest->body = expr_read(&memory, 0);
    expect_fault("reads reference 0");

    parse(CHAIN)[0].nest->loops[0].extent = -1;
    expect_fault("the extent -1");

    nest *n = parse(CHAIN)[0].nest;
    n->stored = (const int[]){5};
    n->stored_count = 1;
    expect_fault("names reference 5");
}

Test(verify, a_base_is_like_the_result)
{
    statement *s = parse("size i = 4; size j = 3; y[i] = x[i]; z[j] = w[j]");
    s[1].nest->base = s[0].nest->references[0].value;
    expect_fault("'y' and 'z' differ in shape");

    s = parse(CHAIN);
    s[1].nest->base = s[0].nest->references[0].value;
    own_array(s[1].nest->base)->type = DTYPE_F32;
    expect_fault("'y' and 'z' differ in type");
}

static repetition *parse_block(const char *source)
{
    parse(source);
    return first_of_kind(&p->body, STATEMENT_REPETITION)->repetition;
}

#define POWERS "size i, j = 4; u[i] = x[i]; repeat 3 { u[i] = A[i,j] * u[j] }; s = u[i]; output s"

Test(verify, a_value_leaves_a_block_only_by_being_carried)
{
    repetition *r = parse_block(POWERS);
    p->body.statements[2].nest->references[1].value = r->carried[0].next;
    expect_fault("is read outside its block");

    r = parse_block(POWERS);
    p->outputs[0] = r->carried[0].inside;
    expect_fault("is read outside its block");

    r = parse_block(POWERS);
    r->carried[0].next = r->carried[0].final;
    expect_fault("is read before it is made");

    r = parse_block(POWERS);
    r->carried[0].initial = r->carried[0].inside;
    expect_fault("is read before it is made");
}

Test(verify, what_a_block_carries_keeps_its_shape_and_type)
{
    repetition *r = parse_block(POWERS);
    r->carried[0].next = p->inputs[0].value;
    expect_fault("'A' and 'u' differ in shape");

    own_array(parse_block(POWERS)->carried[0].final)->type = DTYPE_F32;
    expect_fault("differ in type");

    parse_block("size i = 4; u[i] = x[i]; fixpoint u tol 1e-9 { u[i] = cos(u[i]) }")->passes = 0;
    expect_fault("a fixpoint has an index, an `until` or no pass");
}

static repetition *parse_reverse(void)
{
    parse("u = x; s = 0; forward: repeat 3 { u = sin(u) }; reverse forward restore u { s += u }; output s");
    return p->body.statements[p->body.count - 1].repetition;
}

Test(verify, a_reverse_block_matches_the_block_that_it_reverses)
{
    parse_reverse()->passes++;
    expect_fault("the record of as many passes");

    repetition *r = parse_reverse();
    r->restored[0].was = p->inputs[0].value;
    expect_fault("the reversed block does not carry it");
}

static call *parse_solve(void)
{
    return parse("size i, j = 4; size r = 2; X[j,r] = solve(A[i,j], B[i,r])")[0].call;
}

Test(verify, a_calls_operands_fit_its_loops)
{
    parse_solve()->argument_count = 1;
    expect_fault("solve has 1 results and 1 arguments");

    call *c = parse_solve();
    c->arguments[0].loops = (const int[]){c->arguments[0].loops[0], c->arguments[0].loops[0]};
    expect_fault("axis 2 of 'A' has no loop of its own");

    c = parse_solve();
    own_array(c->arguments[1].value)->shape = (const int64_t[]){4, 3};
    expect_fault("axis 2 of 'B' and its loop differ in extent");

    c = parse_solve();
    c->arguments[1].loops = c->results[0].loops;
    expect_fault("'B' has the wrong loops for its place in solve");

    c = parse_solve();
    c->batch = c->extra;
    expect_fault("must have one role");

    c = parse_solve();
    c->loops[c->arguments[0].loops[0]].extent = 3;
    expect_fault("is not square");
}

Test(verify, a_window_moves_with_a_blocks_index)
{
    const repetition *r = parse_block("size t, i = 4; s = c; for t { s += U[t,i] }");
    first_of_kind(&r->body, STATEMENT_CALL)->call->arguments[1].value = r->carried[0].initial;
    expect_fault("which is no block's index");
}

Test(verify, a_gradient_has_the_shape_of_its_variable)
{
    const derivative *d = parse("size i = 4; f = x[i]^2; g = grad(f, x)")[1].derivative;
    own_array(d->result)->shape = (const int64_t[]){5};
    expect_fault("'g' and 'x' differ in shape");
}
