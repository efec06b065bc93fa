#include "loopnest/copier.h"

#include "loopnest/call.h"

static const value *new_version(void *context, const value *model)
{
    return builder_new_version(context, model);
}

copier copier_start(builder *b)
{
    return (copier){b->arena, {.arena = b->arena}, .new_value = new_version, .context = b};
}

const value *copier_image(const copier *c, const value *v)
{
    const value *image = table_find(&c->images, &v, sizeof v);
    return image ? image : v;
}

void copier_bind(copier *c, const value *v, const value *image)
{
    *table_slot(&c->images, &v, sizeof v) = (void *)image;
}

const value *copier_renew(copier *c, const value *v)
{
    if (v)
        copier_bind(c, v, c->new_value(c->context, v));
    return copier_image(c, v);
}

nest *copier_nest(copier *c, const nest *n)
{
    nest *copy = ARENA_COPY(c->arena, n, 1);
    copy->references = ARENA_COPY(c->arena, n->references, n->reference_count);
    copy->base = copier_image(c, n->base);
    copier_renew(c, n->references[0].value);
    for (int r = 0; r < n->reference_count; r++)
        copy->references[r].value = copier_image(c, n->references[r].value);
    return copy;
}

static void mirror_index(const copier *c, call *copy, int argument)
{
    const int rank = copy->arguments[0].value->array->rank, l = argument - (copy->kind == CALL_READ_WINDOW ? 1 : 2);
    affine *corner = ARENA_COPY(c->arena, copy->corner, rank);
    for (int axis = 0; axis < rank; axis++) {
        corner[axis].constant += corner[axis].coefficient[l] * c->last_pass;
        corner[axis].coefficient[l] = -corner[axis].coefficient[l];
    }
    copy->corner = corner;
    copy->arguments[argument].value = c->mirror;
}

static call *copy_call(copier *c, const call *original)
{
    call *copy = ARENA_COPY(c->arena, original, 1);
    copy->arguments = ARENA_COPY(c->arena, original->arguments, original->argument_count);
    copy->results = ARENA_COPY(c->arena, original->results, original->result_count);
    for (int k = 0; k < copy->argument_count; k++)
        if (call_moves_window(copy) && copy->arguments[k].value == c->mirrored)
            mirror_index(c, copy, k);
        else
            copy->arguments[k].value = copier_image(c, copy->arguments[k].value);
    for (int k = 0; k < copy->result_count; k++)
        copy->results[k].value = copier_renew(c, copy->results[k].value);
    return copy;
}

repetition *copier_enter(copier *c, const repetition *r)
{
    repetition *copy = ARENA_COPY(c->arena, r, 1);
    copy->body = (block){0};
    copy->carried = NULL;
    copy->carried_count = 0;
    for (int k = 0; k < r->carried_count; k++) {
        carried_value *own = ARENA_PUSH(c->arena, copy->carried, copy->carried_count);
        *own = r->carried[k];
        own->initial = copier_image(c, own->initial);
        own->inside = copier_renew(c, own->inside);
    }
    copy->index = copier_renew(c, r->index);
    copy->until = r->until ? copier_nest(c, r->until) : NULL;
    if (r->fixpoint) {
        convergence *goal = ARENA_COPY(c->arena, r->fixpoint, 1);
        goal->given = copier_image(c, goal->given);
        copy->fixpoint = goal;
    }
    copy->reverses = copier_image(c, r->reverses);
    copy->restored = NULL;
    copy->restored_count = 0;
    for (const restored_value *each = r->restored; each < r->restored + r->restored_count; each++)
        *ARENA_PUSH(c->arena, copy->restored, copy->restored_count) =
            (restored_value){copier_image(c, each->was), copier_renew(c, each->value)};
    return copy;
}

void copier_leave(copier *c, const repetition *r, repetition *copy)
{
    for (int k = 0; k < r->carried_count; k++) {
        copy->carried[k].next = copier_image(c, r->carried[k].next);
        copy->carried[k].final = copier_renew(c, r->carried[k].final);
    }
    copy->record = copier_renew(c, r->record);
}

static repetition *copy_repetition(copier *c, const repetition *r)
{
    repetition *copy = copier_enter(c, r);
    for (int k = 0; k < r->body.count; k++) {
        const statement made = copier_statement(c, &r->body.statements[k]);
        block_append(c->arena, &copy->body, made);
    }
    copier_leave(c, r, copy);
    return copy;
}

static derivative *copy_derivative(copier *c, const derivative *d)
{
    derivative *copy = ARENA_COPY(c->arena, d, 1);
    copy->of = copier_image(c, d->of);
    copy->by = copier_image(c, d->by);
    copy->second_by = copier_image(c, d->second_by);
    copy->seed = copier_image(c, d->seed);
    copy->result = copier_renew(c, d->result);
    return copy;
}

statement copier_statement(copier *c, const statement *s)
{
    if (s->kind == STATEMENT_NEST)
        return (statement){.kind = s->kind, .nest = copier_nest(c, s->nest)};
    if (s->kind == STATEMENT_CALL)
        return (statement){.kind = s->kind, .call = copy_call(c, s->call)};
    if (s->kind == STATEMENT_DERIVATIVE)
        return (statement){.kind = s->kind, .derivative = copy_derivative(c, s->derivative)};
    if (s->kind == STATEMENT_DETACH)
        return (statement){.kind = s->kind, .detached = copier_image(c, s->detached)};
    return (statement){.kind = s->kind, .repetition = copy_repetition(c, s->repetition)};
}
