/* Axes that one index subscripts alone in a statement have the same extent. The search follows such links, nearest
 * first, until it meets a size or a known shape. */
#include "lang/lower/later_extent.h"

enum { MAX_VISITS = 1 << 24 }; /* of nodes, over all searches of a program, which would else take quadratic time */

typedef struct {
    const symbol *name;
    int axis;
} array_axis;

typedef struct {
    scope *scope;
    const clause *clause; /* being searched */
    int count;
    array_axis *queue;
    table seen;
    int64_t extent;
} search;

static void reach_axis(search *f, const node *element, int axis)
{
    const array_meaning *m = scope_array(f->scope, element->name);
    if (m->array || m->given) {
        if ((m->array ? m->array->rank : m->given->rank) == element->count)
            f->extent = (m->array ? m->array->shape : m->given->shape)[axis];
        return;
    }
    const int key[] = {element->name->id, axis};
    void **seen = table_slot(&f->seen, key, sizeof key);
    if (!*seen)
        *ARENA_PUSH(f->seen.arena, f->queue, f->count) = (array_axis){element->name, axis};
    *seen = f;
}

static bool goes_on(const search *f, const node *n)
{
    return n && f->extent < 0 && f->scope->lookahead_visits++ < MAX_VISITS;
}

static void follow_index(search *f, const node *n, const symbol *index)
{
    for (int k = 0; goes_on(f, n) && k < n->count; k++)
        if (n->kind == NODE_ELEMENT && n->children[k]->kind == NODE_NAME && n->children[k]->name == index)
            reach_axis(f, n, k);
        else
            follow_index(f, n->children[k], index);
}

static void follow_axis(search *f, const node *n, array_axis wanted)
{
    for (int k = 0; goes_on(f, n) && k < n->count; k++) {
        const node *child = n->children[k];
        if (n->kind != NODE_ELEMENT || n->name != wanted.name || k != wanted.axis || child->kind != NODE_NAME) {
            follow_axis(f, child, wanted);
            continue;
        }
        const index_meaning *index = &f->scope->indices[child->name->id];
        if (index->kind == DEFINED_SIZE) {
            f->extent = index->number.integer;
        } else if (!child->name->definitions) {
            follow_index(f, f->clause->left, child->name);
            follow_index(f, f->clause->right, child->name);
        }
    }
}

int64_t later_extent(scope *s, const symbol *name, int axis)
{
    search f = {.scope = s, .seen.arena = s->arena, .extent = -1};
    *ARENA_PUSH(s->arena, f.queue, f.count) = (array_axis){name, axis};
    const clause *end = s->syntax->clauses + s->syntax->clause_count;
    for (int next = 0; next < f.count; next++)
        for (f.clause = s->statement + 1; f.clause < end && goes_on(&f, s->statement->left); f.clause++)
            if (f.clause->kind == CLAUSE_ASSIGNMENT) {
                follow_axis(&f, f.clause->left, f.queue[next]);
                follow_axis(&f, f.clause->right, f.queue[next]);
            }
    return f.extent;
}
