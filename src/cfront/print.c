#include "cfront/print.h"

#include "base/integer.h"

#include <inttypes.h>
#include <string.h>

const char *c_print_variable(const c_printer *p, const c_variable *v)
{
    return p->stands_alone || v->is_inner ? v->name : v->symbol->spelling;
}

static const char *expression(const c_printer *p, const c_node *n);

static const char *operand(const c_printer *p, const c_node *n)
{
    const bool is_atom = n->kind == C_NUMBER || n->kind == C_NAME || n->kind == C_SUBSCRIPT || n->kind == C_CALL;
    return is_atom ? expression(p, n) : arena_format(p->out->arena, "(%s)", expression(p, n));
}

static const char *call_of(const c_printer *p, const c_node *n)
{
    text call = {.arena = p->out->arena};
    for (int k = 0; k < n->count; k++)
        text_add(&call, "%s%s", k ? ", " : "", operand(p, n->children[k]));
    return arena_format(call.arena, "%s(%s)", n->text, text_string(&call));
}

static const char *expression(const c_printer *p, const c_node *n)
{
    arena *a = p->out->arena;
    const c_node *const *child = n->children;
    for (int k = 0; k < p->stand_in_count; k++)
        if (p->stand_ins[k].node == n)
            return p->stand_ins[k].text;
    switch (n->kind) {
    case C_NAME:
        return c_print_variable(p, scop_variable(p->scop, n));
    case C_SUBSCRIPT:
        return arena_format(a, "%s[%s]", operand(p, child[0]), expression(p, child[1]));
    case C_CALL:
        return call_of(p, n);
    case C_UNARY:
        return arena_format(a, "%s%s%s", n->is_postfix ? "" : n->text, operand(p, child[0]),
                            n->is_postfix ? n->text : "");
    case C_BINARY:
        return arena_format(a, "%s %s %s", operand(p, child[0]), n->text,
                            c_node_assigns(n) && !c_is(child[1], C_BINARY, ",") ? expression(p, child[1])
                                                                                : operand(p, child[1]));
    case C_CONDITIONAL:
        return arena_format(a, "%s ? %s : %s", operand(p, child[0]), operand(p, child[1]), operand(p, child[2]));
    case C_CAST:
        return n->type.rank ? expression(p, child[0])
                            : arena_format(a, "(%s)%s", n->type.element, operand(p, child[0]));
    case C_BREAK:
        return "break";
    case C_CONTINUE:
        return "continue";
    case C_MEMBER:
        return arena_format(a, "%s.%s", operand(p, child[0]), n->text);
    default:
        return n->text;
    }
}

const char *c_print_operand(const c_printer *p, const c_node *n)
{
    return operand(p, n);
}

const char *c_print_header(const c_printer *p, const c_node *loop)
{
    return arena_format(p->out->arena, "for (%s; %s; %s)", expression(p, loop->children[0]),
                        expression(p, loop->children[1]), expression(p, loop->children[2]));
}

const char *c_print_offset(const c_printer *p, const c_access *x, const affine *offset)
{
    const c_statement *st = &p->scop->statements[x->statement];
    text sum = {.arena = p->out->arena};
    for (int l = 0; l < st->depth; l++)
        if (offset->coefficient[l])
            text_add(&sum, "%" PRId64 " * (long)%s + ", offset->coefficient[l],
                     c_print_variable(p, st->loops[l]->iterator));
    text_add(&sum, "%" PRId64, offset->constant);
    return text_string(&sum);
}

/* The statement that the node is, or -1. */
static int statement_at(const scop *s, const c_node *n)
{
    int k = s->statement_count - 1;
    while (k >= 0 && s->statements[k].node != n)
        k--;
    return k;
}

static bool is_wanted(const scop *s, const c_node *n, const bool *has)
{
    if (!has)
        return c_node_has_loop(n) && statement_at(s, n) < 0;
    if (statement_at(s, n) >= 0)
        return has[statement_at(s, n)];
    const int first = n->kind == C_FOR ? 3 : n->kind == C_IF;
    for (int k = first; k < n->count; k++)
        if (is_wanted(s, n->children[k], has))
            return true;
    return false;
}

void c_print_pragma(const c_printer *p, const char *words)
{
    text_add(p->out, "#ifdef _OPENMP\n#pragma omp %s\n#endif\n", words);
}

/* Whether each lane has the variable, which is then declared anew. */
static bool is_in_lanes(const c_printer *p, const shared_loop *shared, int variable)
{
    return shared->lanes && shared->is_private[variable] && p->scop->variables[variable].role != C_ITERATOR;
}

static void print_directive(const c_printer *p, const shared_loop *shared)
{
    text names = {.arena = p->out->arena};
    for (int k = 0; k < p->scop->function->symbol_count; k++)
        if (shared->is_private[k] && !is_in_lanes(p, shared, k))
            text_add(&names, "%s%s", names.length ? ", " : " private(", c_print_variable(p, &p->scop->variables[k]));
    c_print_pragma(p, arena_format(names.arena, "parallel for%s%s", text_string(&names), names.length ? ")" : ""));
}

const char *c_print_kernel_type(const c_variable *v, dtype type)
{
    return dtype_is_integer(type) ? v->symbol->type.element : type == DTYPE_F32 ? "float" : "double";
}

const char *c_print_scalar_operand(const c_printer *p, const c_variable *v, dtype type)
{
    const char *own = c_print_kernel_type(v, type);
    return arena_format(p->out->arena, "(void *)__extension__(%s[]){(%s)%s}", own, own, c_print_variable(p, v));
}

/* C for the least index of a loop whose step is 1 or -1, and for the number after its greatest. */
typedef struct {
    const char *first, *end;
} index_range;

static index_range range_of(const c_printer *p, const c_loop *loop)
{
    const c_node *test = loop->node->children[1];
    const bool rises = loop->step > 0, includes_limit = test->text[1] == '=';
    const char *start = operand(p, loop->start), *limit = operand(p, test->children[1]);
    return (index_range){
        arena_format(p->out->arena, "(long)%s%s", rises ? start : limit, rises || includes_limit ? "" : " + 1"),
        arena_format(p->out->arena, "(long)%s%s", rises ? limit : start, !rises || includes_limit ? " + 1" : "")};
}

/* A loop over so many passes from `hbl_strip` on, in which the old index has its value. */
static void open_lanes(const c_printer *p, const c_loop *loop, const char *lanes)
{
    const char *type = loop->iterator->symbol->type.element;
    text_open(p->out, "for (int hbl_lane = 0; hbl_lane < %s; hbl_lane++)", lanes);
    text_line(p->out, "const %s %s __attribute__((__unused__)) = (%s)hbl_strip + (%s)hbl_lane;", type,
              c_print_variable(p, loop->iterator), type, type);
}

/* Each lane has a sum of its own, and they fill several vectors, which do not wait for each other.
 *   { double hbl_sums[16] = {0}, hbl_sum = 0;
 *     for (each whole strip) for (each lane) hbl_sums[hbl_lane] += term;
 *     for (the other passes) hbl_sum += term;
 *     target += hbl_sum + the lanes' sums; } */
static void print_long_sum(const c_printer *p, const shared_loop *shared)
{
    enum { SUM_BYTES = 128 };
    const c_statement *st = shared->sum;
    const c_type *type = &c_node_wider(st->target, st->term)->type;
    const int lanes = SUM_BYTES / type->bytes, quarter = lanes / 4;
    const index_range range = range_of(p, shared->loop);
    text_open(p->out, "if (%s < %s)", range.first, range.end);
    text_line(p->out, "%s hbl_sums[%d] = {0}, hbl_sum = 0;", type->element, lanes);
    text_line(p->out, "long hbl_strip = %s;", range.first);
    text_open(p->out, "for (; hbl_strip + %d <= %s; hbl_strip += %d)", lanes, range.end, lanes);
    /* Unasked, both compilers unroll this loop first, and then find no vectors. Clang does so even under `omp simd`. */
    text_add(p->out, "#ifdef __clang__\n#pragma nounroll\n#elif defined _OPENMP\n#pragma omp simd\n#endif\n");
    open_lanes(p, shared->loop, arena_format(p->out->arena, "%d", lanes));
    text_line(p->out, "hbl_sums[hbl_lane] += %s;", operand(p, st->term));
    text_close(p->out);
    text_close(p->out);

    open_lanes(p, shared->loop, arena_format(p->out->arena, "(int)(%s - hbl_strip)", range.end));
    text_line(p->out, "hbl_sum += %s;", operand(p, st->term));
    text_close(p->out);
    text_line(p->out, "for (int hbl_lane = 0; hbl_lane < %d; hbl_lane++)", quarter);
    text_line(p->out,
              "    hbl_sum += (hbl_sums[hbl_lane] + hbl_sums[hbl_lane + %d]) + "
              "(hbl_sums[hbl_lane + %d] + hbl_sums[hbl_lane + %d]);",
              quarter, 2 * quarter, 3 * quarter);
    text_line(p->out, "%s += hbl_sum;", operand(p, st->target));
    text_close(p->out);
}

static void print(const c_printer *p, const c_node *n, const bool *has, bool is_whole);

typedef struct {
    const c_printer *printer;
    const shared_loop *shared;
    const bool *has;
    const char *lanes; /* C for their number */
} strip;

/* Statements without loops, once for each lane. */
static void print_lanes(const strip *own, const c_node *const *nodes, int count)
{
    const c_printer *p = own->printer;
    c_node all = {C_BLOCK, "", .count = count, .children = (const c_node **)nodes};
    if (!is_wanted(p->scop, &all, own->has))
        return;
    c_print_pragma(p, "simd");
    open_lanes(p, own->shared->loop, own->lanes);
    text after = {.arena = p->out->arena, .depth = p->out->depth};
    for (int k = 0; k < p->scop->function->symbol_count; k++) {
        const c_variable *v = &p->scop->variables[k];
        if (!is_in_lanes(p, own->shared, k) || !c_node_mentions(&all, v->symbol))
            continue;
        text_line(p->out, "%s %s = hbl_each_%s[hbl_lane];", v->symbol->type.element, c_print_variable(p, v), v->name);
        text_line(&after, "hbl_each_%s[hbl_lane] = %s;", v->name, c_print_variable(p, v));
    }
    print(p, &all, own->has, false);
    text_add(p->out, "%s", text_string(&after));
    text_close(p->out);
}

/* A strip that walks down columns meets a new page in every pass, where processors do not prefetch.
 *   { const int hbl_ahead = j + 12; { const int j = hbl_ahead; if (j < m) for (each line) prefetch(&u[j][i]); } } */
static void print_prefetches(const strip *own, const c_node *loop)
{
    enum { LINES_AHEAD = 24, MIN_PASSES_AHEAD = 4, LINE_BYTES = 64 };
    const c_printer *p = own->printer;
    const c_variable *index = own->shared->loop->iterator;
    for (const c_access *const *each = own->shared->walks; each != own->shared->walks + own->shared->walk_count;
         each++) {
        const c_statement *st = &p->scop->statements[(*each)->statement];
        const c_loop *inner = st->loops[st->depth - 1];
        if (inner->node != loop)
            continue;
        const char *type = inner->iterator->symbol->type.element, *name = c_print_variable(p, inner->iterator);
        const int per_line = LINE_BYTES / (*each)->variable->symbol->type.bytes;
        const int64_t passes = max64(LINES_AHEAD / (1 + own->shared->lanes / per_line), MIN_PASSES_AHEAD);
        text_line(p->out, "{ const %s hbl_ahead = (%s)(%s + %" PRId64 "L); { const %s %s = hbl_ahead;", type, type,
                  name, passes * inner->step, type, name);
        text_line(p->out, "for (int hbl_lane = 0; %s && hbl_lane < %s + %d; hbl_lane += %d) {",
                  operand(p, loop->children[1]), own->lanes, per_line - 1, per_line);
        text_line(p->out, "    const %s %s = (%s)(hbl_strip + HBL_LESSER(hbl_lane, %s - 1));",
                  index->symbol->type.element, c_print_variable(p, index), index->symbol->type.element, own->lanes);
        text_line(p->out, "    __builtin_prefetch(&%s);", operand(p, (*each)->node));
        text_line(p->out, "} } }");
    }
}

/* The loops and tests around the statements are the same for all lanes. */
static void print_strip(const strip *own, const c_node *n)
{
    const c_printer *p = own->printer;
    if (!is_wanted(p->scop, n, own->has))
        return;
    if (!is_wanted(p->scop, n, NULL)) {
        print_lanes(own, &n, 1);
    } else if (n->kind == C_FOR) {
        text_open(p->out, "%s", c_print_header(p, n));
        print_prefetches(own, n);
        print_strip(own, n->children[3]);
        text_close(p->out);
    } else if (n->kind == C_IF) {
        for (int k = 1; k < n->count; k++) {
            text_open(p->out, "%s",
                      k == 1 ? arena_format(p->out->arena, "if (%s)", expression(p, n->children[0])) : "else");
            print_strip(own, n->children[k]);
            text_close(p->out);
        }
    } else {
        for (int first = 0, end; first < n->count; first = end + 1) {
            for (end = first; end < n->count && !is_wanted(p->scop, n->children[end], NULL);)
                end++;
            print_lanes(own, n->children + first, end - first);
            if (end < n->count)
                print_strip(own, n->children[end]);
        }
    }
}

/* For the start of a pass or a strip. Gives a printer that puts the buffers in the place of their arrays.
 *   double *const hbl_buffer_p = (double *)(void *)(hbl_buffers + HBL_OWN_THREAD * 64000L + 0); */
static c_printer with_buffers(const c_printer *p, const shared_loop *shared, bool leaves_results)
{
    const scop *s = p->scop;
    c_printer inside = *p;
    for (const c_buffer *own = shared->buffers.items; own != shared->buffers.items + shared->buffers.count; own++) {
        const c_variable *v = own->variable;
        if (leaves_results && own->has_results)
            continue;
        if (own->place < 0)
            text_line(p->out, "%s hbl_buffer_%s[%" PRId64 "] __attribute__((__unused__));", v->symbol->type.element,
                      v->name, own->elements * max64(shared->lanes, 1));
        else
            text_line(p->out,
                      "%s *const hbl_buffer_%s = (%s *)(void *)(hbl_buffers + %s * %" PRId64 "L + %" PRId64 ");",
                      v->symbol->type.element, v->name, v->symbol->type.element,
                      shared->has_threads ? "HBL_OWN_THREAD" : "0", p->shared.buffer_bytes, own->place);
        for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++) {
            if (x->variable != v || !x->subscripts || !scop_is_in_loop(&s->statements[x->statement], shared->loop))
                continue;
            affine offset = {0};
            for (int axis = 0; axis < v->rank; axis++)
                affine_add_multiple(&offset, own->strides[axis] * max64(shared->lanes, 1), &x->subscripts[axis]);
            const char *element = arena_format(s->arena, "hbl_buffer_%s[%s%s]", v->name, c_print_offset(p, x, &offset),
                                               shared->lanes ? " + hbl_lane" : "");
            *ARENA_PUSH(s->arena, inside.stand_ins, inside.stand_in_count) = (c_stand_in){x->node, element};
        }
    }
    return inside;
}

/* C for whether the loops around are in a pass that leaves results in an array with a buffer; empty if none does. */
static const char *is_last_pass(const c_printer *p, const shared_loop *shared)
{
    text any = {.arena = p->out->arena};
    for (const c_buffer *own = shared->buffers.items; own != shared->buffers.items + shared->buffers.count; own++) {
        if (!own->has_results)
            continue;
        text_add(&any, "%s(1", any.length ? " || " : "");
        for (const c_loop *around = shared->loop->outer; around; around = around->outer) {
            const char *name = c_print_variable(p, around->iterator);
            text_add(&any, " && (long)%s >= %" PRId64 " && (long)%s <= %" PRId64, name, own->last[around->depth].low,
                     name, own->last[around->depth].high);
        }
        text_add(&any, ")");
    }
    return text_string(&any);
}

/*   for (long hbl_strip = 0; hbl_strip < n; hbl_strip += 8) {
 *       double hbl_each_y[8] = {0};
 *       for (j = 1; j < m; j++)
 *           for (int hbl_lane = 0; hbl_lane < 8; hbl_lane++) { const int i = hbl_strip + hbl_lane; … }
 *   }
 * Whole strips have code of their own, since a compiler that knows their length can keep them in registers. */
static void print_strips(const c_printer *p, const shared_loop *shared, const bool *has, bool leaves_results)
{
    arena *a = p->out->arena;
    const index_range range = range_of(p, shared->loop);
    text_open(p->out, "for (long hbl_strip = %s; hbl_strip < %s; hbl_strip += %d)", range.first, range.end,
              shared->lanes);
    for (int k = 0; k < p->scop->function->symbol_count; k++)
        if (is_in_lanes(p, shared, k))
            text_line(p->out, "%s hbl_each_%s[%d] __attribute__((__unused__)) = {0};",
                      p->scop->variables[k].symbol->type.element, p->scop->variables[k].name, shared->lanes);

    c_printer inside = with_buffers(p, shared, leaves_results);
    inside.shared.count = 0;
    text_line(p->out, "const int hbl_lanes = (int)HBL_LESSER(%d, %s - hbl_strip);", shared->lanes, range.end);
    for (int k = 0; k < 2; k++) {
        text_open(p->out, "%s", k ? "else" : arena_format(a, "if (hbl_lanes == %d)", shared->lanes));
        print_strip(&(strip){&inside, shared, has, k ? "hbl_lanes" : arena_format(a, "%d", shared->lanes)},
                    shared->loop->node->children[3]);
        text_close(p->out);
    }
    text_close(p->out);
}

static void print_shared(const c_printer *p, const shared_loop *shared, const bool *has, bool leaves_results)
{
    if (shared->has_threads)
        print_directive(p, shared);
    if (shared->lanes) {
        print_strips(p, shared, has, leaves_results);
        return;
    }
    text_open(p->out, "%s", c_print_header(p, shared->loop->node));
    const c_printer inside = with_buffers(p, shared, leaves_results);
    print(&inside, shared->loop->node->children[3], has, false);
    text_close(p->out);
}

/* gcc leaves a short loop rolled, so that counting takes a good part of its time. */
static bool is_worth_unrolling(const c_printer *p, const c_node *loop)
{
    enum { MAX_NODES = 40 };
    const c_node *test = loop->children[1];
    return p->shared.count && p->shared.loops->sum && !c_node_has_loop(loop->children[3]) && c_node_compares(test) &&
           !test->children[0]->count && !test->children[1]->count && c_node_size(loop) <= MAX_NODES;
}

static void print(const c_printer *p, const c_node *n, const bool *has, bool is_whole)
{
    if (!is_whole && !is_wanted(p->scop, n, has))
        return;
    is_whole = is_whole || statement_at(p->scop, n) >= 0;
    if (n->kind == C_FOR && n->is_postfix) {
        text_open(p->out, "do");
        print(p, n->children[3], has, is_whole);
        text_close(p->out);
        text_line(p->out, "while (%s);", expression(p, n->children[1]));
    } else if (n->kind == C_FOR) {
        const shared_loop *shared = NULL;
        for (int k = 0; k < p->shared.count; k++)
            shared = p->shared.loops[k].loop->node == n ? &p->shared.loops[k] : shared;
        if (shared && shared->sum) {
            print_long_sum(p, shared);
            return;
        }
        if (shared && *is_last_pass(p, shared)) {
            for (int k = 0; k < 2; k++) {
                text_open(p->out, "%s", k ? "else" : arena_format(p->out->arena, "if (%s)", is_last_pass(p, shared)));
                print_shared(p, shared, has, !k);
                text_close(p->out);
            }
            return;
        }
        if (shared) {
            print_shared(p, shared, has, false);
            return;
        }
        if (is_worth_unrolling(p, n))
            text_add(p->out, "#if __GNUC__ >= 8 && !defined __clang__\n#pragma GCC unroll 4\n#endif\n");
        text_open(p->out, "%s", c_print_header(p, n));
        print(p, n->children[3], has, is_whole);
        text_close(p->out);
    } else if (n->kind == C_IF) {
        for (int k = 1; k < n->count; k++) {
            text_open(p->out, "%s",
                      k == 1 ? arena_format(p->out->arena, "if (%s)", expression(p, n->children[0])) : "else");
            print(p, n->children[k], has, is_whole);
            text_close(p->out);
        }
    } else if (n->kind == C_BLOCK || c_is(n, C_BINARY, ",")) {
        for (int k = 0; k < n->count; k++)
            print(p, n->children[k], has, is_whole);
    } else {
        text_line(p->out, "%s;", expression(p, n));
    }
}

void c_print_statements(const c_printer *p, const c_node *n, const bool *has)
{
    print(p, n, has, false);
}

void c_print_whole(const c_printer *p, const c_node *n)
{
    print(p, n, NULL, true);
}

const char *c_print_brief(const scop *s, const c_node *statement)
{
    text lines = {.arena = s->arena}, line = lines;
    print(&(c_printer){.scop = s, .out = &lines, .stands_alone = true}, statement, NULL, true);
    char *rest = arena_format(s->arena, "%s", text_string(&lines));
    for (const char *word; (word = strtok_r(rest, " \n", &rest));)
        text_add(&line, "%s%s", line.length ? " " : "", word);
    return text_string(&line);
}

const char *c_print_extents(const c_printer *p, const c_variable *v, int first_axis)
{
    text extents = {.arena = p->out->arena};
    for (int axis = first_axis; axis < v->symbol->type.rank; axis++)
        text_add(&extents, "[%" PRId64 "]", v->extents[axis] ? v->extents[axis] : 1);
    return text_string(&extents);
}

bool c_items_mention(const scop *s, int first_item, int end_item, const c_variable *v)
{
    for (int k = first_item; k < end_item; k++)
        if (c_node_mentions(s->items[k].node, v->symbol))
            return true;
    return false;
}
