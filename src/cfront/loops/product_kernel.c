/* The kernel of a product: its statement's term, as a size-generic nest whose operands start at the box's corner. */
#include "base/text.h"
#include "cfront/loops/owners.h"
#include "cfront/loops/products.h"
#include "cfront/scop/index.h"
#include "cfront/translate/integers.h"
#include "cfront/translate/statement_nest.h"
#include "loopnest/counting/region.h"

#include <inttypes.h>

/* The sum's length in the model for which the kernel is planned. */
enum { TYPICAL_TERMS = 512 };

typedef struct {
    const scop *scop;
    c_product *product;
    const storage_table *table;
    const frame *written; /* of the statement's counters */
    nest *model;          /* its loops are the product's parts */
    open_reference *references;
    bool has_failed;
} modeller;

static const c_access *access_behind(const modeller *m, const reference *r)
{
    const c_statement *st = m->product->statement;
    const storage *of = c_storage_behind(m->table, r);
    const c_access *first = m->scop->accesses + st->first_access;
    for (const c_access *x = first; x < first + st->access_count; x++) {
        if (x->variable != of->variable || x->writes)
            continue;
        const reference own = c_reference(m->scop->arena, of, m->written, x->subscripts);
        if (reference_equal(&own, r))
            return x;
    }
    return NULL;
}

/* 0 if the access stays at one element along this counter, 1 if it goes to the next, else 2. */
static int step_along(const c_access *x, int counter)
{
    int step = 0;
    for (int axis = 0; axis < x->variable->rank; axis++)
        if (x->subscripts[axis].coefficient[counter])
            step = !step && axis == x->variable->rank - 1 && x->subscripts[axis].coefficient[counter] == 1 ? 1 : 2;
    return step;
}

/* Its array has an axis for each of these loops. The strides of the first `open` are given at the call. */
static void add_reference(modeller *m, dtype type, const int *loops, int rank, int open)
{
    arena *a = m->scop->arena;
    int64_t *shape = ARENA_NEW(a, int64_t, rank);
    int *strides = ARENA_NEW(a, int, rank);
    affine *subscripts = ARENA_NEW(a, affine, rank);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = m->model->loops[loops[axis]].extent;
        strides[axis] = axis < open ? m->product->family.open.stride_count++ : FIXED_STRIDE;
        subscripts[axis] = affine_of_loop(loops[axis]);
    }
    const int r = m->model->reference_count++;
    const array own = {arena_format(a, "x%d", r), rank, shape, .type = type};
    const value whole = {ARENA_COPY(a, &own, 1), r, false};
    m->model->references[r] = (reference){ARENA_COPY(a, &whole, 1), subscripts};
    m->references[r].strides = strides;
}

static int add_read(modeller *m, const reference *r)
{
    c_product *product = m->product;
    c_product_read read = {.access = access_behind(m, r)};
    for (int k = 0; k < product->read_count; k++)
        if (product->reads[k].access == read.access)
            return k + 1;
    if (!read.access || !c_is_surely_read(m->scop, read.access) ||
        (step_along(read.access, product->counters[C_PRODUCT_ROW]) &&
         step_along(read.access, product->counters[C_PRODUCT_COLUMN]))) {
        m->has_failed = true;
        return 0;
    }

    int loops[C_PRODUCT_LOOPS], contiguous = -1;
    for (int part = 0; part < C_PRODUCT_LOOPS; part++) {
        const int step = step_along(read.access, product->counters[part]);
        if (step == 1 && contiguous < 0)
            contiguous = part;
        else if (step)
            read.strided[read.strided_count++] = part;
    }
    for (int axis = 0; axis < C_PRODUCT_LOOPS; axis++)
        loops[axis] = axis < read.strided_count ? read.strided[axis] : contiguous;
    add_reference(m, r->value->array->type, loops, read.strided_count + (contiguous >= 0), read.strided_count);
    *ARENA_PUSH(m->scop->arena, product->reads, product->read_count) = read;
    return product->read_count;
}

static const expr *modelled(modeller *m, const expr *e)
{
    expr *copy = ARENA_COPY(m->scop->arena, e, 1);
    m->has_failed |= e->kind == EXPR_INDEX;
    if (e->kind == EXPR_READ)
        copy->reference = add_read(m, &m->written->nest->references[e->reference]);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = modelled(m, e->operand[k]);
    return copy;
}

/* The kernel reduces integers in doubles, which hold every sum of up to 2^21 terms of 32 bits. */
static bool is_exact_in_doubles(const scop *s, const c_statement *st, int counter)
{
    const affine summed = affine_of_loop(counter);
    interval terms;
    return c_range_is_within(c_range_of(s, st, st->term), (c_range){-0x1p32, 0x1p32}) &&
           set_range(st->domain, &summed, &terms) && interval_length(terms) <= 2 * (int64_t)C_MAX_NARROW_RANGE;
}

bool c_product_kernel(const item_order *o, c_product *product)
{
    const scop *s = o->scop;
    const c_statement *st = product->statement;
    storage_table table = {s, .for_running = true, .replaces_loops = true, .level = C_MAX_DEPTH};
    frame plain = {ARENA_NEW(s->arena, nest, 1), .dimensions = st->depth};
    plain.nest->loop_count = st->depth;
    for (int d = 0; d < NEST_MAX_LOOPS; d++) {
        plain.loop[d] = d;
        plain.sign[d] = 1;
    }
    if (c_nest_fill(&table, o, st, &plain, 0) || !plain.nest->accumulates ||
        (st->target->type.kind == C_TYPE_INTEGER && !is_exact_in_doubles(s, st, product->counters[C_PRODUCT_SUM])))
        return false;

    nest *model = ARENA_NEW(s->arena, nest, 1);
    *model = (nest){plain.nest->name,
                    st->node->at,
                    C_PRODUCT_LOOPS,
                    {{"i", product->side}, {"j", product->side}, {"k", TYPICAL_TERMS}},
                    .reduce = st->reduce};
    model->references = ARENA_NEW(s->arena, reference, plain.nest->reference_count);
    open_reference *references = ARENA_NEW(s->arena, open_reference, plain.nest->reference_count);
    product->family =
        (c_family){model, {LOOP_BIT(C_PRODUCT_LOOPS) - 1, .references = references, .is_like_model = true}};

    modeller m = {s, product, &table, &plain, model, references, false};
    const dtype type = plain.nest->references[0].value->array->type == DTYPE_F32 ? DTYPE_F32 : DTYPE_F64;
    add_reference(&m, type, (const int[]){C_PRODUCT_ROW, C_PRODUCT_COLUMN}, 2, 0);
    model->base = model->references[0].value;
    model->body = modelled(&m, plain.nest->body);

    loop_set read = 0;
    for (int r = 1; r < model->reference_count; r++)
        read |= reference_loops(&model->references[r]);
    return !m.has_failed && read == product->family.open.loops && st->reduce != REDUCE_PRODUCT;
}

/* A kernel's extreme is NaN if any term is, where C's may depend on their order. It passes over the NaNs that fmax
 * does, but if there are no numbers it gives an infinity. */
static const char *doubtful_result(const c_statement *st)
{
    if (st->reduce == REDUCE_SUM || st->nan_rule == C_KEEPS_NAN)
        return NULL;
    return st->nan_rule == C_REPLACES_ANY_NAN ? "x != x"
           : st->reduce == REDUCE_MAX         ? "x == -INFINITY"
                                              : "x == INFINITY";
}

static const char *definition_of(arena *a, const c_product *product)
{
    text out = {.arena = a}, given = out;
    for (int k = 0; k < C_PRODUCT_LOOPS + product->family.open.stride_count; k++)
        text_add(&given, ", hbl_given[%d]", k);
    text_line(&out, "static int %s_threads(void) { return 1; }", product->name);
    text_open(&out, "static __attribute__((__noinline__)) int %s(" C_GENERIC_PARAMETERS ")", product->name);
    text_line(&out, "int64_t bytes = 0, box[] = {0, 0, 0%s};", text_string(&given));
    text_line(&out, "struct hbl_launch call;");
    text_line(&out, "hbl_prepare(&call, &%s_family0, box, %s_threads, &bytes);", product->name, product->name);
    text_line(&out, "char *const memory = malloc((size_t)bytes + 64);");
    text_line(&out, "if (!memory)");
    text_line(&out, "    return 1;");
    text_line(&out, "hbl_run_kernel(&call, hbl_arrays, memory + -(uintptr_t)memory %% 64);");
    text_line(&out, "free(memory);");
    text_line(&out, "int status = 0;");
    if (doubtful_result(product->statement)) {
        const char *type = product->statement->target->type.element;
        text_line(&out, "for (int64_t i = 0; i < hbl_given[0]; i++)");
        text_open(&out, "for (int64_t j = 0; j < hbl_given[1]; j++)");
        text_line(&out, "const %s x = ((const %s *)hbl_arrays[0])[i * %" PRId64 " + j];", type, type, product->side);
        text_line(&out, "status |= %s;", doubtful_result(product->statement));
        text_close(&out);
    }
    text_line(&out, "return status;");
    text_close(&out);
    return text_string(&out);
}

void c_add_product_routines(arena *a, c_product_tiles *tiles, c_file_plan *plan)
{
    for (c_product *product = tiles->products; product < tiles->products + tiles->count; product++) {
        product->name = arena_format(a, "hbl_product%d", plan->generic_count + 1);
        const c_generic_routine routine = {product->name, definition_of(a, product), 1, &product->family};
        *ARENA_PUSH(a, plan->generics, plan->generic_count) = routine;
    }
}
