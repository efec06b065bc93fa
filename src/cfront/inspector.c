#include "cfront/inspector.h"

#include "cfront/replacement.h"
#include "cfront/simplify/walk.h"

#include <math.h>

/* The threads must bring the inspector and the loops together down to this share of the time. */
static const double MAX_TIME = 0.7;

typedef struct {
    const scop *scop;
    const shared_loop *shared;
    bool *is_needed; /* for each variable */
    bool grew, is_valid, is_in_shared_loop;
    const c_node *shared_copy; /* the shared loop in the slice */
} slicer;

static const c_node *need(slicer *w, const c_node *n)
{
    if (n->kind == C_NAME) {
        const c_variable *v = scop_variable(w->scop, n);
        w->grew |= !w->is_needed[v->symbol->number];
        w->is_needed[v->symbol->number] = true;
        w->is_valid &= v->role != C_DATA || !v->is_written || w->shared->is_private[v->symbol->number];
    }
    for (int k = 0; k < n->count; k++)
        need(w, n->children[k]);
    return n;
}

static const c_node *in_turn(arena *a, const c_node *first, const c_node *second)
{
    return first && second ? c_node_make(a, second, C_BINARY, ",", first, second, NULL) : first ? first : second;
}

/* An expression that notes each address that `n` reads in an array without known end; NULL if there is none. */
static const c_node *notes_of(slicer *w, const c_node *n)
{
    arena *a = w->scop->arena;
    const c_node *zero = c_node_long_number(a, n, 0), *notes = NULL;
    const bool branches = n->kind == C_CONDITIONAL || c_is(n, C_BINARY, "&&") || c_is(n, C_BINARY, "||");
    for (int k = 0; k < (branches ? 1 : n->count); k++) {
        w->is_valid &= !c_node_assigns(n->children[k]);
        notes = in_turn(a, notes, notes_of(w, n->children[k]));
    }
    if (branches) {
        const c_node *sides[2] = {NULL, NULL};
        for (int k = 1; k < n->count; k++) {
            w->is_valid &= !c_node_assigns(n->children[k]);
            sides[k == 2 || *n->text == '|'] = notes_of(w, n->children[k]);
        }
        if (sides[0] || sides[1])
            notes = in_turn(a, notes,
                            c_node_make(a, zero, C_CONDITIONAL, "", need(w, n->children[0]), sides[0] ? sides[0] : zero,
                                        sides[1] ? sides[1] : zero));
    }

    const c_node *array = !n->type.rank && (n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*")) ? c_array_of(n) : NULL;
    if (!array || !scop_variable(w->scop, array)->is_unbounded)
        return notes;
    return in_turn(
        a, notes,
        c_node_make(a, zero, C_CALL, "HBL_NOTE", c_node_long_number(a, n, array->symbol->number), need(w, n), NULL));
}

static const c_node *slice_of(slicer *w, const c_node *n);

static const c_node *slice_of_control(slicer *w, const c_node *n)
{
    arena *a = w->scop->arena;
    const int first = n->kind == C_FOR ? 3 : 1;
    c_node *copy = c_node_copy(a, n);
    bool is_needed = n->kind == C_FOR && w->is_needed[c_node_iterator(n)->number] &&
                     w->scop->variables[c_node_iterator(n)->number].role == C_DATA;
    const bool was_in_shared_loop = w->is_in_shared_loop;
    w->is_in_shared_loop |= n == w->shared->loop->node;
    for (int k = 0; k < n->count; k++) {
        const c_node *part = k < first ? notes_of(w, n->children[k]) : slice_of(w, n->children[k]);
        is_needed |= part != NULL;
        w->is_valid &= !part || k >= first || n != w->shared->loop->node; /* OpenMP takes only a plain header */
        copy->children[k] = k < first ? in_turn(a, part, n->children[k]) : part ? part : c_node_block(a, n);
    }
    w->is_in_shared_loop = was_in_shared_loop;
    if (!is_needed)
        return NULL;

    /* A loop over time that changes no address is inspected once. */
    if (n->kind == C_FOR && n == w->scop->items[0].node && n != w->shared->loop->node &&
        !c_node_mentions(copy->children[3], c_node_iterator(n)))
        return copy->children[3];
    for (int k = 0; k < first; k++)
        need(w, n->children[k]);
    w->shared_copy = n == w->shared->loop->node ? copy : w->shared_copy;
    return copy;
}

/* NULL if nothing of the statement is needed. */
static const c_node *slice_of(slicer *w, const c_node *n)
{
    arena *a = w->scop->arena;
    if (n->kind == C_FOR || n->kind == C_IF)
        return slice_of_control(w, n);
    if (n->kind == C_BREAK)
        return n;
    if (n->kind != C_BLOCK) {
        const bool is_needed = c_node_assigned(n) && w->is_needed[c_node_assigned(n)->number];
        w->is_valid &= !is_needed || w->is_in_shared_loop;
        return in_turn(a, notes_of(w, n), is_needed ? need(w, n) : NULL);
    }

    c_node *block = c_node_block(a, n);
    for (int k = 0; k < n->count; k++) {
        const c_node *part = slice_of(w, n->children[k]);
        if (part)
            c_node_append(a, block, part);
    }
    return block->count ? block : NULL;
}

static const c_node *slice(slicer *w, const scop *s, const shared_loop *shared)
{
    *w = (slicer){s, shared, ARENA_NEW(s->arena, bool, s->function->symbol_count), .grew = true, .is_valid = true};
    const c_node *found = NULL;
    while (w->grew) {
        w->grew = false;
        found = slice_of(w, s->items[0].node);
    }
    return w->is_valid && w->shared_copy ? found : NULL;
}

bool c_can_inspect(const scop *s, const shared_loop *shared)
{
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++)
        if (x->variable->symbol->type.has_row_pointers || (x->variable->is_unbounded && x->writes))
            return false;
    return s->item_count == 1 && slice(&(slicer){0}, s, shared);
}

static void print_slice(const c_printer *p, const slicer *w, const c_node *n, const char *pragma)
{
    if (n == w->shared_copy)
        text_add(p->out, "#ifdef _OPENMP\n#pragma omp parallel for%s\n#endif\n", pragma);
    if (n == w->shared_copy || !c_node_has_loop(n)) {
        c_print_whole(p, n);
        return;
    }
    const int first = n->kind == C_FOR ? 3 : n->kind == C_IF;
    for (int k = first; k < n->count; k++) {
        text_open(p->out, "%s",
                  n->kind == C_FOR     ? c_print_header(p, n)
                  : n->kind == C_BLOCK ? ""
                  : k == 2             ? "else"
                                       : arena_format(p->out->arena, "if (%s)", c_print_operand(p, n->children[0])));
        print_slice(p, w, n->children[k], pragma);
        text_close(p->out);
    }
}

/*   HBL_MAX_THREADS >= 3 && __extension__({
 *       __UINTPTR_TYPE__ hbl_low4L = -1, hbl_high4L = 0;
 *       #pragma omp parallel for reduction(min : hbl_low4L) reduction(max : hbl_high4L) private(k)
 *       for (i = 0; i < n; i++) for (k = start[i]; k < start[i + 1]; k++) HBL_NOTE(4L, x[column[k]]);
 *       1 && hbl_apart(hbl_low4L, hbl_high4L - hbl_low4L + 8, y, 8000); }) */
const char *c_inspection(const c_printer *p, const shared_loop *shared, const char *const *ranges, int count)
{
    const scop *s = p->scop;
    slicer w;
    const c_node *loops = slice(&w, s, shared);
    text code = {.arena = s->arena, .depth = p->out->depth + 2}, test = {.arena = s->arena}, pragma = test;
    const c_printer own = {.scop = s, .out = &code};
    c_declare_inner(&own, 0, 1);
    for (int k = 0; k < s->function->symbol_count; k++) {
        const c_variable *v = &s->variables[k];
        if (shared->is_private[k])
            text_add(&pragma, " private(%s)", c_print_variable(p, v));
        if (!v->is_unbounded)
            continue;
        text_line(&code, "__UINTPTR_TYPE__ hbl_low%dL = ~(__UINTPTR_TYPE__)0, hbl_high%dL = 0;", k, k);
        text_add(&pragma, " reduction(min : hbl_low%dL) reduction(max : hbl_high%dL)", k, k);
        for (int r = 0; r < count; r++)
            text_add(&test, " && hbl_apart(hbl_low%dL, hbl_high%dL - hbl_low%dL + %d, %s)", k, k, k,
                     v->symbol->type.bytes, ranges[r]);
    }
    print_slice(&own, &w, loops, text_string(&pragma));

    const double share = fmin((double)c_node_size(loops) / c_node_size(s->items[0].node), 1);
    return arena_format(s->arena, "!HBL_IN_TEAM && HBL_MAX_THREADS >= %.0f && __extension__({\n%s%*s1%s; })",
                        ceil((1 + share) / MAX_TIME), text_string(&code), 4 * code.depth, "", text_string(&test));
}
