#include "exec/constants.h"

#include "base/text.h"
#include "exec/buffer.h"
#include "exec/executor.h"
#include "lang/print.h"
#include "loopnest/flow.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RECIPE_BYTES = 1 << 16 }; /* a recipe holds those of its operands, and could otherwise grow exponentially */

typedef struct derived_value {
    char *recipe; /* NULL unless others can find it */
    void *data;
    int holders;
    bool is_finite; /* known only if the array meets zeros, which its recipe says */
} derived_value;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_recipe;

static int compare(const void *left, const void *right)
{
    return strcmp(((const derived_value *)left)->recipe, ((const derived_value *)right)->recipe);
}

static void describe_array(text *t, const array *of)
{
    text_add(t, " %s %d %d %a", dtype_name(of->type), of->meets_zeros, of->padded, of->pad);
    for (int axis = 0; axis < of->rank; axis++)
        text_add(t, ",%" PRId64, of->shape[axis]);
}

static bool add_operand(text *t, const char *const *recipes, const value *v)
{
    if (!recipes[v->id] || t->length + strlen(recipes[v->id]) > MAX_RECIPE_BYTES)
        return false;
    text_add(t, " (%s)", recipes[v->id]);
    return true;
}

/* Equal texts mean equal contents. NULL if an operand has none. */
static const char *recipe_of(arena *a, const nest *n, const char *const *recipes)
{
    text t = {.arena = a};
    text_add(&t, "%s;", print_nest(a, n));
    for (int l = 0; l < n->loop_count; l++)
        text_add(&t, " %s=%" PRId64, n->loops[l].name, n->loops[l].extent);
    describe_array(&t, n->references[0].value->array);

    for (int r = 1; r < n->reference_count; r++)
        if (!add_operand(&t, recipes, n->references[r].value))
            return NULL;
    return !n->base || add_operand(&t, recipes, n->base) ? text_string(&t) : NULL;
}

static const char *const *recipes_of(arena *a, const program *p, const void *const *inputs)
{
    const char **recipes = ARENA_NEW(a, const char *, p->value_count);
    for (int i = 0; i < p->input_count; i++) {
        text t = {.arena = a};
        text_add(&t, "%p", inputs[i]);
        describe_array(&t, p->inputs[i].value->array);
        recipes[p->inputs[i].value->id] = text_string(&t);
    }
    for (const statement *s = p->body.statements; s != p->body.statements + p->body.count; s++)
        if (s->kind == STATEMENT_NEST)
            recipes[s->nest->references[0].value->id] = recipe_of(a, s->nest, recipes);
    return recipes;
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void give_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(take_lock, give_lock, give_lock);
}

static derived_value *hold_existing(const char *recipe)
{
    take_lock();
    derived_value *const *found = tfind(&(derived_value){.recipe = (char *)recipe}, &by_recipe, compare);
    derived_value *held = found ? *found : NULL;
    if (held)
        held->holders++;
    give_lock();
    return held;
}

/* It stays private if another thread was first, or memory is short. */
static void publish(derived_value *v, const char *recipe)
{
    take_lock();
    v->recipe = strdup(recipe);
    derived_value *const *found = v->recipe ? tsearch(v, &by_recipe, compare) : NULL;
    if (!found || *found != v) {
        free(v->recipe);
        v->recipe = NULL;
    }
    give_lock();
}

static bool allocate(derived_value **made, const array *of)
{
    *made = calloc(1, sizeof **made);
    if (*made)
        **made = (derived_value){.data = buffer_alloc(buffer_bytes(of)), .holders = 1};
    return *made && (*made)->data;
}

/* Tells the second stage's planner of the weights whose products with 0 may be left out. */
static void mark_finite(const constants *held, const stages *split)
{
    for (int k = 0; k < held->count; k++)
        if (held->values[k]->is_finite)
            ((array *)split->handed[k]->array)->is_finite = true; /* panels, which only this program has */
}

bool constants_derive(arena *a, arena *scratch, constants *held, const stages *split, const void *const *inputs,
                      const machine *m, const plan_options *options, hbltile_diag *diag)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    const char *const *recipes = recipes_of(scratch, split->first, inputs);
    *held = (constants){split->handed_count, ARENA_NEW(a, derived_value *, split->handed_count)};

    program missing = *split->first;
    missing.outputs = ARENA_NEW(scratch, const value *, held->count);
    missing.output_count = 0;
    void **outputs = ARENA_NEW(scratch, void *, held->count);
    derived_value **made = ARENA_NEW(scratch, derived_value *, held->count);
    for (int k = 0; k < held->count; k++) {
        const value *v = split->handed[k];
        held->values[k] = recipes[v->id] ? hold_existing(recipes[v->id]) : NULL;
        if (held->values[k])
            continue;
        if (!allocate(&held->values[k], v->array))
            arena_exhausted();
        made[missing.output_count] = held->values[k];
        outputs[missing.output_count] = held->values[k]->data;
        missing.outputs[missing.output_count++] = v;
    }

    missing.body = program_live_body(scratch, &missing);
    executor *e = missing.output_count ? executor_make(scratch, &missing, m, options, diag) : NULL;
    const bool done = !missing.output_count || (e && executor_run(e, inputs, outputs, diag));
    executor_free(e);
    for (int o = 0; done && o < missing.output_count; o++) {
        const array *of = missing.outputs[o]->array;
        made[o]->is_finite = of->meets_zeros && buffer_is_finite(of->type, made[o]->data, array_elements(of));
        if (recipes[missing.outputs[o]->id])
            publish(made[o], recipes[missing.outputs[o]->id]);
    }
    mark_finite(held, split);
    return done;
}

const void *constants_data(const constants *held, int number)
{
    return held->values[number]->data;
}

void constants_release(constants *held)
{
    for (int k = 0; k < held->count && held->values[k]; k++) {
        derived_value *v = held->values[k];
        take_lock();
        const bool is_last = --v->holders == 0;
        if (is_last && v->recipe)
            tdelete(v, &by_recipe, compare);
        give_lock();
        if (is_last) {
            free(v->recipe);
            free(v->data);
            free(v);
        }
    }
    *held = (constants){0};
}
