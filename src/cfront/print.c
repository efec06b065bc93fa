#include "cfront/print.h"

#include "cfront/scop/index.h"

#include <inttypes.h>
#include <string.h>

/* Skewed sums of indices up to this still fit an `int`. */
enum { MAX_NARROW_RANGE = 1 << 20 };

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

static void print_pragma(const c_printer *p, const char *words)
{
    text_add(p->out, "#ifdef _OPENMP\n#pragma omp %s\n#endif\n", words);
}

static void print_directive(const c_printer *p, const shared_loop *shared)
{
    text names = {.arena = p->out->arena};
    for (int k = 0; k < p->scop->function->symbol_count; k++)
        if (shared->is_private[k])
            text_add(&names, "%s%s", names.length ? ", " : " private(", c_print_variable(p, &p->scop->variables[k]));
    print_pragma(p, arena_format(names.arena, "parallel for%s%s", text_string(&names), names.length ? ")" : ""));
}

static void print_indices(const c_printer *p, const c_code *run);

/* The loop's terms go to a sum of their own, which vectors may take in any order. `run` is NULL in a loop as written.
 *   { double hbl_sum = 0; for (start; test; step) hbl_sum += term; start; if (test) target += hbl_sum; } */
static void print_sum(const c_printer *p, const c_statement *st, const char *const header[3], const c_code *run)
{
    const char *type = c_node_wider(st->target, st->term)->type.element, *target = operand(p, st->target);
    text_line(p->out, "{");
    p->out->depth++;
    text_line(p->out, "%s hbl_sum = 0;", type);
    print_pragma(p, "simd reduction(+ : hbl_sum)");
    text_open(p->out, "for (%s; %s; %s)", header[0], header[1], header[2]);
    if (run)
        print_indices(p, run);
    text_line(p->out, "hbl_sum += %s;", operand(p, st->term));
    text_close(p->out);

    text_line(p->out, "%s;", header[0]);
    text_open(p->out, "if (%s)", header[1]);
    if (run)
        print_indices(p, run);
    text_line(p->out, "%s += hbl_sum;", target);
    text_close(p->out);
    text_close(p->out);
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
            const char *const header[] = {expression(p, n->children[0]), expression(p, n->children[1]),
                                          expression(p, n->children[2])};
            print_sum(p, shared->sum, header, NULL);
            return;
        }
        if (shared)
            print_directive(p, shared);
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

/* The statements go on naming their old indices. */
static void print_indices(const c_printer *p, const c_code *run)
{
    const c_statement *st = &p->scop->statements[run->unit->first];
    for (int l = 0; l < st->depth; l++) {
        const c_loop *own = st->loops[l];
        const char *type = own->iterator->symbol->type.element, *value = run->counters[l];
        if (own->step != 1 && own->step != -1)
            value = arena_format(p->out->arena, "(%s)%s + %" PRId64 "L * (%s)", type, operand(p, own->start), own->step,
                                 value);
        text_line(p->out, "const %s %s __attribute__((unused)) = %s;", type, c_print_variable(p, own->iterator), value);
    }
}

static void print_run(const c_printer *p, const c_code *run)
{
    const scop *s = p->scop;
    text_line(p->out, "{");
    p->out->depth++;
    print_indices(p, run);
    for (int k = 0; k < s->function->symbol_count; k++)
        if (run->unit->is_private[k])
            text_line(p->out, "%s %s __attribute__((unused));", s->variables[k].symbol->type.element,
                      c_print_variable(p, &s->variables[k]));
    for (int k = run->unit->first; k < run->unit->end; k++)
        print(p, s->statements[k].node, NULL, true);
    text_close(p->out);
}

/* Compilers put a loop in vectors more readily if its index is as wide as those that it stands for. */
static const char *index_type(const scop *s)
{
    for (int k = 0; k < s->loop_count; k++) {
        const affine counter = affine_of_loop(s->loops[k]->depth);
        interval range;
        if (isl_set_is_empty(s->loops[k]->domain) != isl_bool_true &&
            (!set_range(s->loops[k]->domain, &counter, &range) || range.low < -MAX_NARROW_RANGE ||
             range.high > MAX_NARROW_RANGE))
            return "long";
    }
    return "int";
}

static void print_code(const c_printer *p, const c_code *code, const char *type)
{
    if (code->kind == C_CODE_RUN) {
        print_run(p, code);
        return;
    }
    if (code->kind == C_CODE_LOOP) {
        const char *const header[] = {arena_format(p->out->arena, "%s %s", type, code->start), code->test, code->step};
        if (code->mode == C_SUMMED_IN_VECTORS) {
            print_sum(p, &p->scop->statements[code->parts->unit->first], header, code->parts);
            return;
        }
        if (code->mode != C_IN_ORDER)
            print_pragma(p, code->mode == C_ON_THREADS ? "parallel for schedule(dynamic)" : "simd");
        text_open(p->out, "for (%s; %s; %s)", header[0], header[1], header[2]);
    }
    for (int k = 0; k < code->count; k++) {
        if (code->kind == C_CODE_IF)
            text_open(p->out, "%s", k ? "else" : arena_format(p->out->arena, "if (%s)", code->test));
        print_code(p, &code->parts[k], type);
        if (code->kind == C_CODE_IF)
            text_close(p->out);
    }
    if (code->kind == C_CODE_LOOP)
        text_close(p->out);
}

void c_print_tiles(const c_printer *p, const c_code *code)
{
    print_code(p, code, index_type(p->scop));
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
