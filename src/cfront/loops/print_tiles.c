#include "cfront/loops/print_tiles.h"

#include "cfront/loops/pivots.h"
#include "cfront/loops/products.h"
#include "cfront/scop/index.h"
#include "cfront/scop/symbols.h"

#include <inttypes.h>

typedef struct {
    const c_printer *printer;
    const char *index_type;
    const c_pivot_blocks *pivots;
    bool reads_saved; /* pivots come from their stores */
} writer;

void c_print_symbols(const c_printer *p)
{
    const c_symbols *symbols = p->scop->symbols;
    for (int k = 0; symbols && k < symbols->count; k++) {
        text value = {.arena = p->out->arena};
        for (int factor = 0; factor < symbols->count; factor++)
            for (int power = symbols->variables[k] ? factor == k : c_monomial_power(symbols->monomials[k], factor);
                 power > 0; power--)
                text_add(&value, "%s(long)%s", value.length ? " * " : "",
                         c_print_variable(p, symbols->variables[factor]));
        text_line(p->out, "const long hbl_size%d __attribute__((__unused__)) = %s;", k, text_string(&value));
    }
}

/* The statements go on naming their old indices. */
static const char *old_indices(const c_printer *p, const c_statement *st, const char *const *counters)
{
    text line = {.arena = p->out->arena};
    for (int l = 0; l < st->depth; l++) {
        const c_loop *own = st->loops[l];
        const char *type = own->iterator->symbol->type.element, *value = counters[l];
        if (own->step != 1 && own->step != -1)
            value = arena_format(line.arena, "(%s)%s + %" PRId64 "L * (%s)", type, c_print_operand(p, own->start),
                                 own->step, value);
        text_add(&line, "%sconst %s %s __attribute__((__unused__)) = (%s)(%s);", l ? " " : "", type,
                 c_print_variable(p, own->iterator), type, value);
    }
    return text_string(&line);
}

static void declare_scalars(const c_printer *p, const bool *is_private)
{
    for (int k = 0; k < p->scop->function->symbol_count; k++)
        if (is_private[k])
            text_line(p->out, "%s %s __attribute__((__unused__)) = 0;", p->scop->variables[k].symbol->type.element,
                      c_print_variable(p, &p->scop->variables[k]));
}

/* The element of the store that holds what this access reads. */
static const char *saved_element(const writer *w, const c_access *x, const char *const *counters)
{
    const c_variable *v = x->variable;
    text place = {.arena = w->printer->out->arena};
    for (int l = 0; v->rank == 2 && l < NEST_MAX_LOOPS; l++) {
        const int64_t times = x->subscripts[1].coefficient[l];
        if (times)
            text_add(&place, "%" PRId64 " * (%s) + ", times,
                     l < C_MAX_DEPTH ? counters[l] : arena_format(place.arena, "hbl_size%d", l - C_MAX_DEPTH));
    }
    return arena_format(place.arena, "hbl_pivot_%s[%s%" PRId64 " - hbl_first_%s]", v->name, text_string(&place),
                        v->rank == 2 ? x->subscripts[1].constant : 0, v->name);
}

/* The printer for a run's statement. */
static c_printer printer_of(const writer *w, const c_code *run, const c_statement *st)
{
    c_printer p = *w->printer;
    for (int k = st->first_access; w->reads_saved && k < st->first_access + st->access_count; k++)
        if (w->pivots->reads_pivot[k])
            *ARENA_PUSH(p.out->arena, p.stand_ins, p.stand_in_count) =
                (c_stand_in){p.scop->accesses[k].node, saved_element(w, &p.scop->accesses[k], run->counters)};
    return p;
}

/* An extreme takes the box's result as the statement takes a term. */
static void print_merge(const c_printer *p, const c_product *product, const char *const *counters)
{
    const c_statement *st = product->statement;
    const int n = product->number;
    const char *target = c_print_operand(p, st->target);
    const char *result =
        arena_format(p->out->arena, "hbl_box%d[(%s) - hbl_first%d[0]][(%s) - hbl_first%d[1]]", n,
                     counters[product->counters[C_PRODUCT_ROW]], n, counters[product->counters[C_PRODUCT_COLUMN]], n);
    const char sign = st->reduce == REDUCE_MAX ? '>' : '<';
    if (st->reduce == REDUCE_SUM && st->target->type.kind == C_TYPE_INTEGER) /* it may wrap around, as no real does */
        text_line(p->out, "%s += (long long)%s;", target, result);
    else if (st->reduce == REDUCE_SUM)
        text_line(p->out, "%s += %s;", target, result);
    else if (st->nan_rule == C_KEEPS_NAN)
        text_line(p->out, "if (%s %c %s) %s = %s;", result, sign, target, target, result);
    else
        text_line(p->out, "if (!(%s %c %s)) %s = %s;", target, sign, result, target, result);
}

static void print_run(const writer *w, const c_code *run)
{
    const c_printer *p = w->printer;
    const c_unit_of_work *unit = run->unit;
    text_line(p->out, "{");
    p->out->depth++;
    text_line(p->out, "%s", old_indices(p, &p->scop->statements[unit->first], run->counters));
    declare_scalars(p, unit->is_private);
    if (unit->merges)
        print_merge(p, unit->merges, run->counters);
    if (unit->saves)
        text_line(p->out, "%s = %s;", saved_element(w, unit->saves, run->counters),
                  c_print_operand(p, unit->saves->node));
    for (int k = unit->first; !unit->merges && !unit->saves && k < unit->end; k++) {
        const c_statement *st = &p->scop->statements[k];
        const c_printer own = printer_of(w, run, st);
        if (w->pivots && w->pivots->always_stores[k])
            text_line(p->out, "%s = %s;", c_print_operand(&own, st->target), c_print_operand(&own, st->value));
        else
            c_print_whole(&own, st->node);
    }
    text_close(p->out);
}

/* The loop's terms go to a sum of their own, which vectors may take in any order.
 *   { double hbl_sum = 0; for (start; test; step) hbl_sum += term; start; if (test) target += hbl_sum; } */
static void print_sum(const writer *w, const c_code *loop)
{
    const c_statement *st = &w->printer->scop->statements[loop->parts->unit->first];
    const c_printer own = printer_of(w, loop->parts, st);
    const char *indices = old_indices(&own, st, loop->parts->counters);
    text *out = own.out;
    text_line(out, "{");
    out->depth++;
    text_line(out, "%s hbl_sum = 0;", c_node_wider(st->target, st->term)->type.element);
    c_print_pragma(&own, "simd reduction(+ : hbl_sum)");
    text_open(out, "for (%s %s; %s; %s)", w->index_type, loop->start, loop->test, loop->step);
    text_line(out, "%s", indices);
    text_line(out, "hbl_sum += %s;", c_print_operand(&own, st->term));
    text_close(out);

    text_line(out, "const %s %s;", w->index_type, loop->start);
    text_open(out, "if (%s)", loop->test);
    text_line(out, "%s", indices);
    text_line(out, "%s += hbl_sum;", c_print_operand(&own, st->target));
    text_close(out);
    text_close(out);
}

static void print_code(const writer *w, const c_code *code)
{
    const c_printer *p = w->printer;
    if (code->kind == C_CODE_RUN) {
        print_run(w, code);
        return;
    }
    if (code->kind == C_CODE_LOOP) {
        if (code->mode == C_SUMMED_IN_VECTORS) {
            print_sum(w, code);
            return;
        }
        if (code->mode != C_IN_ORDER)
            c_print_pragma(p, code->mode == C_ON_THREADS ? "parallel for schedule(dynamic)" : "simd");
        text_open(p->out, "for (%s %s; %s; %s)", w->index_type, code->start, code->test, code->step);
    }
    for (int k = 0; k < code->count; k++) {
        if (code->kind == C_CODE_IF)
            text_open(p->out, "%s", k ? "else" : arena_format(p->out->arena, "if (%s)", code->test));
        print_code(w, &code->parts[k]);
        if (code->kind == C_CODE_IF)
            text_close(p->out);
    }
    if (code->kind == C_CODE_LOOP)
        text_close(p->out);
}

/* The address of a read at the box's corner, or one step from there along a part if the box goes on. */
static const char *address_of(const c_printer *p, const c_product *product, const c_access *x, int moved)
{
    arena *a = p->out->arena;
    const char *counters[C_PRODUCT_LOOPS];
    for (int part = 0; part < C_PRODUCT_LOOPS; part++) {
        const char *first = arena_format(a, "hbl_first%d[%d]", product->number, part);
        counters[product->counters[part]] =
            part == moved ? arena_format(a, "%s + (%s < %s)", first, first, product->last[part]) : first;
    }
    return arena_format(a, "__extension__({ %s (__UINTPTR_TYPE__)&%s; })", old_indices(p, product->statement, counters),
                        c_print_operand(p, x->node));
}

static void print_product(const c_printer *p, const c_product *product)
{
    const int n = product->number;
    text given = {.arena = p->out->arena}, arrays = given;
    text_line(p->out, "%s hbl_box%d[%" PRId64 "][%" PRId64 "] __attribute__((aligned(64)));",
              product->family.model->base->array->type == DTYPE_F32 ? "float" : "double", n, product->side,
              product->side);
    text_line(p->out, "long hbl_first%d[3] = {0};", n);
    text_open(p->out, "if (%s)", product->has_box);
    for (int part = 0; part < C_PRODUCT_LOOPS; part++) {
        text_line(p->out, "hbl_first%d[%d] = %s;", n, part, product->first[part]);
        text_add(&given, "%s%s - hbl_first%d[%d] + 1", part ? ", " : "", product->last[part], n, part);
    }

    for (int k = 0; k < product->read_count; k++) {
        const c_product_read *read = &product->reads[k];
        const c_variable *v = read->access->variable;
        if (!v->rank) {
            const dtype type = product->family.model->references[k + 1].value->array->type;
            text_add(&arrays, ", %s", c_print_scalar_operand(p, v, type));
            continue;
        }
        text_line(p->out, "const __UINTPTR_TYPE__ hbl_at%d = %s;", k, address_of(p, product, read->access, -1));
        text_add(&arrays, ", (void *)hbl_at%d", k);
        for (int axis = 0; axis < read->strided_count; axis++)
            text_add(&given, ", (long long)(%s - hbl_at%d) / %d",
                     address_of(p, product, read->access, read->strided[axis]), k, v->symbol->type.bytes);
    }
    text_line(p->out, "const long long hbl_given[] = {%s};", text_string(&given));
    text_line(p->out, "hbl_failed |= %s(hbl_given, __extension__(void *const[]){hbl_box%d%s});", product->name, n,
              text_string(&arrays));
    text_close(p->out);
}

/*   for (each wavefront)
 *       parallel for (each tile on it that has runs) {
 *           each product's kernel;
 *           the rest of the tile, or all of it if a kernel has failed;
 *       } */
static void print_products(const writer *w, const c_product_tiles *tiles)
{
    const c_printer *p = w->printer;
    text_line(p->out, "{");
    p->out->depth++;
    for (int axis = 0; axis < 2; axis++)
        text_line(p->out, "const long hbl_last%d = %s - %s;", axis, tiles->last[axis], tiles->first[axis]);
    text_open(p->out, "for (long hbl_wave = 0; hbl_wave <= hbl_last0 + hbl_last1; hbl_wave++)");
    c_print_pragma(p, "parallel for schedule(dynamic)");
    text_open(p->out, "for (long hbl_place = HBL_GREATER(0, hbl_wave - hbl_last1); "
                      "hbl_place <= HBL_LESSER(hbl_wave, hbl_last0); hbl_place++)");
    for (int axis = 0; axis < 2; axis++)
        text_line(p->out, "const %s hbl_tile%d = (%s)(%s %c %s);", w->index_type, axis, w->index_type,
                  tiles->descends[axis] ? tiles->last[axis] : tiles->first[axis], tiles->descends[axis] ? '-' : '+',
                  axis ? "(hbl_wave - hbl_place)" : "hbl_place");
    text_line(p->out, "if (!%s)", tiles->has_runs);
    text_line(p->out, "    continue;");

    text_line(p->out, "int hbl_failed = 0;");
    for (int k = 0; k < tiles->count; k++)
        print_product(p, &tiles->products[k]);
    declare_scalars(p, tiles->is_private);
    for (int k = 0; k < 2; k++) {
        text_open(p->out, k ? "else" : "if (__builtin_expect(!hbl_failed, 1))");
        print_code(w, k ? tiles->whole : tiles->rest);
        text_close(p->out);
    }
    for (int k = 0; k < 3; k++)
        text_close(p->out);
}

/* `is_early` is C for whether the pivots are those from before the step. */
static void point_at_pivots(const writer *w, const char *is_early)
{
    const c_pivot_blocks *blocks = w->pivots;
    for (const c_pivot_store *store = blocks->stores; store < blocks->stores + blocks->store_count; store++) {
        const char *name = store->variable->name;
        text_line(w->printer->out,
                  "%s *const hbl_pivot_%s __attribute__((__unused__)) = "
                  "hbl_store_%s + (hbl_step - hbl_block + (%s ? %d : 0)) * hbl_width_%s;",
                  store->variable->symbol->type.element, name, name, is_early, blocks->steps, name);
    }
}

static void print_saves(const writer *w, bool is_early)
{
    text_line(w->printer->out, "{");
    w->printer->out->depth++;
    point_at_pivots(w, is_early ? "1" : "0");
    print_code(w, w->pivots->saves);
    text_close(w->printer->out);
}

static void print_update(const writer *w)
{
    writer saved = *w;
    saved.reads_saved = true;
    point_at_pivots(w, w->pivots->is_early ? w->pivots->is_early : "0");
    declare_scalars(w->printer, w->pivots->is_private);
    print_code(&saved, w->pivots->update);
}

/* Gives C for whether each has its memory. */
static const char *print_stores(const writer *w)
{
    const c_pivot_blocks *blocks = w->pivots;
    text *out = w->printer->out, all = {.arena = out->arena};
    for (const c_pivot_store *store = blocks->stores; store < blocks->stores + blocks->store_count; store++) {
        const char *name = store->variable->name, *type = store->variable->symbol->type.element;
        text_line(out, "const long hbl_first_%s = %s, hbl_width_%s = %s - hbl_first_%s + 1;", name, store->first, name,
                  store->last, name);
        text_line(out,
                  "%s *const hbl_store_%s = (%s *)__builtin_malloc(%d * sizeof(%s) * (__SIZE_TYPE__)hbl_width_%s);",
                  type, name, type, 2 * blocks->steps, type, name);
        text_add(&all, "%shbl_store_%s != 0", all.length ? " && " : "", name);
    }
    return text_string(&all);
}

/*   for (each block of steps) {
 *       for (each step in it) { save the pivot; update it; save it again; update the block's other rows; }
 *       parallel for (each row outside the block)
 *           for (each step in the block) update the row;
 *   } */
static void print_pivots(const writer *w)
{
    const c_pivot_blocks *blocks = w->pivots;
    text *out = w->printer->out;
    const char *type = w->index_type;
    const char *steps =
        arena_format(out->arena, "for (%s hbl_step = hbl_block; hbl_step <= hbl_end; hbl_step++)", type);
    text_line(out, "const int hbl_has_stores = %s;", print_stores(w));
    text_open(out, "for (%s hbl_block = (%s)%s; hbl_has_stores && hbl_block <= %s; hbl_block += %d)", type, type,
              blocks->first_step, blocks->last_step, blocks->steps);
    text_line(out, "const %s hbl_end = (%s)HBL_LESSER(hbl_block + %d, %s);", type, type, blocks->steps - 1,
              blocks->last_step);

    text_open(out, "%s", steps);
    declare_scalars(w->printer, blocks->is_private);
    if (blocks->is_early)
        print_saves(w, true);
    text_line(out, "{");
    out->depth++;
    text_line(out, "const %s hbl_row __attribute__((__unused__)) = hbl_step;", type);
    print_code(w, blocks->update);
    text_close(out);
    print_saves(w, false);
    text_line(out, "for (%s hbl_row = hbl_block; hbl_row <= hbl_end; hbl_row++)", type);
    text_open(out, "if (hbl_row != hbl_step)");
    print_update(w);
    text_close(out);
    text_close(out);

    c_print_pragma(w->printer, "parallel for schedule(guided, 4)");
    text_open(out, "for (%s hbl_row = (%s)%s; hbl_row <= (%s)%s; hbl_row++)", type, type, blocks->first_row, type,
              blocks->last_row);
    text_line(out, "if (hbl_row >= hbl_block && hbl_row <= hbl_end)");
    text_line(out, "    continue;");
    text_open(out, "%s", steps);
    print_update(w);
    for (int k = 0; k < 3; k++)
        text_close(out);
    for (int k = 0; k < blocks->store_count; k++)
        text_line(out, "__builtin_free(hbl_store_%s);", blocks->stores[k].variable->name);
}

/* Compilers put a loop in vectors more readily if its index is as wide as those that it stands for. */
static const char *index_type(const scop *s)
{
    for (int k = 0; k < s->loop_count; k++) {
        const affine counter = affine_of_loop(s->loops[k]->depth);
        interval range;
        if (isl_set_is_empty(s->loops[k]->domain) != isl_bool_true &&
            (!set_range(s->loops[k]->domain, &counter, &range) || range.low < -C_MAX_NARROW_RANGE ||
             range.high > C_MAX_NARROW_RANGE))
            return "long";
    }
    return "int";
}

const char *c_print_tiles(const c_printer *p, const c_tiles *tiles)
{
    const writer w = {p, index_type(p->scop), tiles->pivots, false};
    if (tiles->products)
        print_products(&w, tiles->products);
    else if (tiles->pivots)
        print_pivots(&w);
    else
        print_code(&w, tiles->skewed);
    return tiles->pivots ? "hbl_has_stores" : "1";
}
