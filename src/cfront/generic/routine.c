/*   static int hbl_any2(const long long *hbl_given, void *const *hbl_arrays)
 *   {
 *       const int64_t hbl_size0 = hbl_given[0], …;
 *       int64_t bytes = 0, workspace_bytes = 0;
 *       …the strides and places of the temporaries…
 *       int64_t box0[] = {…origins, extents, strides…};
 *       struct hbl_launch call0;
 *       hbl_prepare(&call0, &hbl_any2_family0, box0, hbl_threads, &workspace_bytes);
 *       if (hbl_saving(&call0, …) <= 0) return 1;
 *       …one allocation…
 *       for (int64_t hbl_pass0 = 0; hbl_pass0 <= hbl_size3 - 1; hbl_pass0++) {
 *           box0[4] = hbl_pass0;
 *           hbl_run_kernel(&call0, (void *const[]){hbl_arrays[0], hbl_arrays[1]}, block + bytes);
 *       } */
#include "cfront/generic/routine.h"

#include "cfront/generic/expressions.h"
#include "cfront/generic/plain_time.h"
#include "loopnest/counting/region.h"

#include <inttypes.h>
#include <isl/id.h>
#include <math.h>
#include <string.h>

/* Plain loops that take fewer cycles than this, for each call of a kernel, are not worth a closer look. */
enum { FEWEST_PLAIN_CYCLES = 200 };

/* Temporaries may have this many elements together, or this many times those of the largest operand. */
enum { SMALL_TEMPORARIES = 1 << 22, TEMPORARIES_PER_OPERAND = 4 };

typedef struct {
    const storage *of;
    isl_set *elements;
} temporary;

typedef struct {
    const storage_table *table;
    const scop *scop;
    isl_set **valid;
    c_generic_call *made;
    text preparations, calls, excess, savings, operands, in_a_pass;
    int temporary_count;
    temporary *temporaries;
} routine_writer;

static int number_of_temporary(routine_writer *w, const storage *of)
{
    int k = 0;
    while (k < w->temporary_count && w->temporaries[k].of != of)
        k++;
    if (k == w->temporary_count)
        *ARENA_PUSH(w->scop->arena, w->temporaries, w->temporary_count) =
            (temporary){of, isl_set_empty(isl_space_set_alloc(w->scop->isl, 0, of->array.rank))};
    return k;
}

/* Notes the use of a reference, and gives its array's address. */
static const char *use_reference(routine_writer *w, const c_generic_statement *st, int r)
{
    arena *a = w->scop->arena;
    const storage *of = st->storages[r];
    if (of->scratch) {
        const int k = number_of_temporary(w, of);
        isl_set *used = c_in_any_pass(c_elements_at(w->scop, st->model, r, isl_set_copy(st->box)));
        w->temporaries[k].elements = isl_set_union(w->temporaries[k].elements, used);
        return arena_format(a, "(void *)((uintptr_t)block + (uintptr_t)place%d)", k);
    }

    c_generic_call *call = w->made;
    int k = 0;
    while (k < call->argument_count && call->arguments[k].variable != of->variable)
        k++;
    if (k == call->argument_count)
        *ARENA_PUSH(a, call->arguments, call->argument_count) =
            (c_argument){of->variable, of->array.type, .is_read = r || st->model->accumulates};
    call->arguments[k].is_written |= !r;
    return arena_format(a, "hbl_arrays[%d]", k);
}

static c_stride stride_of(routine_writer *w, const storage *of, int axis)
{
    if (!of->scratch)
        return c_stride_of(w->scop, of->variable, axis);
    return (c_stride){arena_format(w->scop->arena, "stride%d_%d", number_of_temporary(w, of), axis),
                      axis == of->array.rank - 1};
}

/* Gives the model arrays of its own, whose shapes have the fixed strides, and lists the others. */
static const char *open_strides(routine_writer *w, c_generic_statement *st)
{
    arena *a = w->scop->arena;
    text list = {.arena = a};
    reference *references = st->model->references;
    open_reference *opened = ARENA_COPY(a, st->open.references, st->model->reference_count);
    st->open.references = opened;
    for (int r = 0; r < st->model->reference_count; r++) {
        int first = 0;
        while (st->storages[first] != st->storages[r])
            first++;
        if (first < r) {
            references[r].value = references[first].value;
            opened[r].strides = opened[first].strides;
            continue;
        }

        array *own = ARENA_COPY(a, &st->storages[r]->array, 1);
        int64_t *shape = ARENA_COPY(a, own->shape, own->rank), inner = 1;
        int *strides = ARENA_NEW(a, int, own->rank);
        for (int axis = own->rank - 1; axis >= 0; axis--) {
            const c_stride stride = stride_of(w, st->storages[r], axis);
            strides[axis] = stride.fixed ? FIXED_STRIDE : st->open.stride_count++;
            if (!stride.fixed)
                text_add(&list, ", %s", stride.text);
            else if (axis < own->rank - 1 && inner)
                shape[axis + 1] = stride.fixed / inner;
            inner = stride.fixed;
        }
        own->shape = shape;
        references[r].value = ARENA_COPY(a, &(value){.array = own}, 1);
        opened[r].strides = strides;
    }
    return text_string(&list);
}

static void add_estimates(routine_writer *w, const c_generic_statement *st, const char *passes)
{
    arena *a = w->scop->arena;
    const char *plain = c_plain_cycles(a, st);
    text_add(&w->excess, "\n        + %s * (%s - %d)", passes, plain, FEWEST_PLAIN_CYCLES);
    text_add(&w->in_a_pass, "\n        + %d * %s", st->model->reference_count + st->model->accumulates,
             c_points_text(a, st, ~(loop_set)0));
    text_add(&w->savings, "\n        + %s * hbl_saving(&call%d, %s)", passes, w->made->routine.family_count, plain);

    for (int r = 0; r < st->model->reference_count; r++) {
        const char *limit = arena_format(a, " && bytes > %d * %s", TEMPORARIES_PER_OPERAND * (int)sizeof(double),
                                         c_points_text(a, st, reference_loops(&st->model->references[r])));
        if (!st->storages[r]->scratch && !strstr(text_string(&w->operands), limit))
            text_add(&w->operands, "%s", limit);
    }
}

static void add_call(routine_writer *w, c_generic_statement *st, const char *passes)
{
    arena *a = w->scop->arena;
    const nest *n = st->model;
    c_generic_routine *routine = &w->made->routine;
    const int number = routine->family_count;

    /* The reads come first, to tell whether the value from before the call matters. */
    const char *arrays = "";
    for (int r = n->reference_count - 1; r >= 0; r--)
        arrays = arena_format(a, "%s, %s", use_reference(w, st, r), arrays);

    text box = {.arena = a};
    for (int l = 0; l < 2 * n->loop_count; l++)
        text_add(&box, "%s%s", l ? ", " : "", l < n->loop_count ? "0" : st->extents[l - n->loop_count]);
    text_line(&w->preparations, "int64_t box%d[] = {%s%s};", number, n->loop_count ? text_string(&box) : "0",
              open_strides(w, st));
    text_line(&w->preparations, "struct hbl_launch call%d;", number);
    text_line(&w->preparations, "hbl_prepare(&call%d, &%s_family%d, box%d, hbl_threads, &workspace_bytes);", number,
              routine->name, number, number);

    for (int l = 0; l < n->loop_count; l++)
        if (st->origins[l])
            text_line(&w->calls, "box%d[%d] = %s;", number, l, st->origins[l]);
    text_line(&w->calls, "hbl_run_kernel(&call%d, (void *const[]){%s}, block + bytes);", number, arrays);
    add_estimates(w, st, passes);
    *ARENA_PUSH(a, routine->families, routine->family_count) = (c_family){n, st->open};
}

/* Whether the first sets the elements that the second then reduces into, and no others, to one number. */
static bool starts_reduction(const c_generic_statement *first, const c_generic_statement *second)
{
    if (!first->model || first->model->accumulates || first->model->body->kind != EXPR_NUMBER ||
        !second->model->accumulates || first->storages[0] != second->storages[0])
        return false;
    for (int r = 1; r < second->model->reference_count; r++)
        if (second->storages[r] == second->storages[0])
            return false;
    return isl_set_is_equal(first->written, second->written) == isl_bool_true;
}

/* A kernel's extreme is NaN if its start or any term is, and C's may not be. */
static bool treats_nan_alike(const c_step *step, const c_generic_statement *before, const c_generic_statement *st)
{
    const nest *n = st->model;
    if (!n->accumulates || (n->reduce != REDUCE_MAX && n->reduce != REDUCE_MIN) ||
        step->statement->nan_rule == C_KEEPS_NAN)
        return true;
    return step->statement->nan_rule == C_REPLACES_NAN_START && before && before->model &&
           starts_reduction(before, st) && !isnan(before->model->body->number);
}

static void release(c_generic_statement *st)
{
    isl_set_free(st->box);
    isl_set_free(st->written);
    *st = (c_generic_statement){0};
}

static bool add_steps(routine_writer *w, const c_step *block, const c_surroundings *around, const char *passes);

static const nest *first_nest(const c_step *step)
{
    const nest *n = step->nest;
    for (int k = 0; !n && k < step->count; k++)
        n = first_nest(&step->steps[k]);
    return n;
}

/* Its passes are those of its first nest. Each other nest proves that it has the same. */
static bool add_block(routine_writer *w, const c_step *block, const c_surroundings *around, const char *passes)
{
    const scop *s = w->scop;
    const nest *n = first_nest(block);
    int l = 0;
    while (n && l < n->loop_count && strcmp(n->loops[l].name, block->block.name) != 0)
        l++;
    if (!n || l == n->loop_count)
        return !n;

    isl_set *points = isl_set_intersect_params(c_points_of(s, n, around), isl_set_copy(around->passes));
    isl_pw_aff *first = isl_set_dim_min(isl_set_copy(points), l), *last = isl_set_dim_max(points, l);
    const char *name = arena_format(s->arena, "hbl_pass%d", around->depth);
    isl_pw_aff *pass = isl_pw_aff_param_on_domain_id(isl_set_copy(around->passes), isl_id_alloc(s->isl, name, NULL));
    c_surroundings inside = *around;
    inside.names[inside.depth++] = block->block.name;
    inside.passes = isl_pw_aff_le_set(isl_pw_aff_copy(first), isl_pw_aff_copy(pass));
    inside.passes = isl_set_intersect(inside.passes, isl_pw_aff_le_set(pass, isl_pw_aff_copy(last)));

    /* Where the nest has no points, the limits have no values. */
    isl_set *without = isl_set_subtract(isl_set_copy(around->passes), isl_pw_aff_domain(isl_pw_aff_copy(first)));
    bool added = c_narrow(w->valid, isl_set_complement(c_in_any_pass(without)));
    const char *from = c_function_text(s, around->passes, first), *to = c_function_text(s, around->passes, last);
    if (!strstr(from, "hbl_pass") && !strstr(to, "hbl_pass"))
        passes = arena_format(s->arena, "%s * (double)(%s - %s + 1)", passes, to, from);

    text_open(&w->calls, "for (int64_t %s = %s; %s <= %s; %s++)", name, from, name, to, name);
    added = added && add_steps(w, block, &inside, passes);
    text_close(&w->calls);
    isl_set_free(inside.passes);
    return added;
}

/* Each nest is held back until the next is known, since a kernel that starts its own sums needs no zeros before it. */
static bool add_steps(routine_writer *w, const c_step *block, const c_surroundings *around, const char *passes)
{
    c_generic_statement held = {0};
    bool added = true;
    for (const c_step *step = block->steps; added && step != block->steps + block->count; step++) {
        c_generic_statement next = {0};
        if (step->nest)
            added = c_generic_statement_of(w->table, step->nest, around, w->valid, &next) &&
                    treats_nan_alike(step, &held, &next);
        if (added && step->nest && starts_reduction(&held, &next) && !next.model->constraint_count &&
            held.model->body->number == reduction_identity(next.model->reduce))
            next.model->accumulates = false;
        else if (held.model)
            add_call(w, &held, passes);
        release(&held);
        held = next;
        added = added && (step->nest || add_block(w, step, around, passes));
    }
    if (added && held.model)
        add_call(w, &held, passes);
    release(&held);
    return added;
}

/* A temporary is dense over the elements that the boxes reach. `placeK` is where its element 0 would lie. */
static void declare_temporary(const routine_writer *w, int k, text *out)
{
    const array *of = &w->temporaries[k].of->array;
    isl_set *elements = isl_set_intersect_params(isl_set_copy(w->temporaries[k].elements), isl_set_copy(*w->valid));
    const char *stride = "1";
    text corner = {.arena = out->arena};
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        const char *least = c_function_text(w->scop, *w->valid, isl_set_dim_min(isl_set_copy(elements), axis));
        const char *greatest = c_function_text(w->scop, *w->valid, isl_set_dim_max(isl_set_copy(elements), axis));
        text_line(out, "const int64_t stride%d_%d = %s;", k, axis, stride);
        text_add(&corner, " + hbl_times(%s, stride%d_%d)", least, k, axis);
        stride = arena_format(out->arena, "hbl_times(%s - %s + 1, stride%d_%d)", greatest, least, k, axis);
    }
    isl_set_free(elements);

    text_line(out, "const int64_t place%d = bytes - (0%s) * %d;", k, text_string(&corner), dtype_bytes(of->type));
    text_line(out, "bytes += hbl_whole_lines(%s * %d);", stride, dtype_bytes(of->type));
}

static const char *definition_of(const routine_writer *w, bool always_pays)
{
    text out = {.arena = w->scop->arena};
    text_open(&out, "static __attribute__((__noinline__)) int %s(" C_GENERIC_PARAMETERS ")", w->made->routine.name);
    c_declare_symbols(w->scop, &out);
    text_line(&out, "int64_t bytes = 0, workspace_bytes = 0;");
    for (int k = 0; k < w->temporary_count; k++)
        declare_temporary(w, k, &out);
    if (w->temporary_count) {
        text_line(&out, "if (bytes > %d%s)", SMALL_TEMPORARIES * (int)sizeof(double), text_string(&w->operands));
        text_line(&out, "    return 1;");
    }
    text_add(&out, "%s", text_string(&w->preparations));
    if (!always_pays) {
        text_line(&out, "if (0%s <= 0)", text_string(&w->savings));
        text_line(&out, "    return 1;");
    }

    text_line(&out, "char room[HBL_STACK_BYTES + 64];");
    text_line(&out, "char *const memory = bytes + workspace_bytes <= HBL_STACK_BYTES ? room : "
                    "malloc((size_t)(bytes + workspace_bytes) + 64);");
    text_line(&out, "if (!memory)");
    text_line(&out, "    return 1;");
    text_line(&out, "char *const block = memory + -(uintptr_t)memory %% 64;");
    text_add(&out, "%s", text_string(&w->calls));
    text_line(&out, "if (memory != room)");
    text_line(&out, "    free(memory);");
    text_line(&out, "return 0;");
    text_close(&out);
    return text_string(&out);
}

bool c_generic_call_of(const storage_table *table, const c_step *root, const char *name, bool always_pays,
                       isl_set **valid, c_generic_call *made)
{
    const text lines = {.arena = table->scop->arena, .depth = 1};
    *made = (c_generic_call){.routine.name = name};
    routine_writer w = {table, table->scop, valid, made, lines, lines, lines, lines, lines, lines, 0, NULL};
    const c_surroundings top = {.passes = isl_set_copy(*valid)};
    const bool added = add_steps(&w, root, &top, "1") && made->routine.family_count;
    isl_set_free(top.passes);

    made->pays = always_pays ? "1" : arena_format(lines.arena, "(0%s > 0)", text_string(&w.excess));
    if (!always_pays && isfinite(c_streamed(root)))
        made->pays = arena_format(lines.arena, "(0%s > %g)", text_string(&w.in_a_pass), c_fewest_streamed(root));
    if (added)
        made->routine.definition = definition_of(&w, always_pays);
    for (int k = 0; k < w.temporary_count; k++)
        isl_set_free(w.temporaries[k].elements);
    return added;
}

bool c_has_generic_routine(const storage_table *table, const c_step *root)
{
    isl_set *valid = isl_set_copy(table->scop->symbols->valid);
    const bool has = c_generic_call_of(table, root, "", true, &valid, &(c_generic_call){0});
    isl_set_free(valid);
    return has;
}
